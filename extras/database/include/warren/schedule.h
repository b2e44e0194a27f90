/* Schedules: a job that runs at an interval or on a cron line. A slot is a time at which the job is
 * due. Workers that open the same name in the same database share the slots, and each slot commits
 * once among them. docs/schedules.md has the rules. */
#ifndef WARREN_SCHEDULE_H
#define WARREN_SCHEDULE_H

#include <warren/database.h>

WARREN_BEGIN_API

/* One worker's part in a schedule. */
typedef struct warren_schedule warren_schedule;

/* Does the work of the slot at `slot_ms`, since the epoch. It runs on the control thread, in a
 * transaction of warren_database_current() that it must not end. Returning true commits that.
 * Returning false rolls it back, and the slot is tried again. */
typedef bool warren_schedule_job(int64_t slot_ms, void *state, warren_error *error);

/* What to do about slots that came while no worker could run them. */
typedef enum warren_missed_slots {
    WARREN_MISSED_RUN_LATEST, /* Run the job once, for the latest of them. */
    WARREN_MISSED_RUN_EACH,   /* Run it for each of them, oldest first. */
    WARREN_MISSED_SKIP,       /* Run it for the latest only if that is within `grace_ms`. */
} warren_missed_slots;

/* Set either `every_ms` or `cron`. */
typedef struct warren_schedule_options {
    /* The slots are the multiples of this since the epoch. At most 366 days. */
    uint64_t every_ms;
    /* Minute, hour, day of the month, month and day of the week, as in "30 2 * * mon-fri". Or a
     * name such as "@daily". */
    const char *cron;
    /* The IANA name of the cron line's time zone, such as "Europe/Oslo". Default: UTC. */
    const char *time_zone;
    warren_missed_slots missed; /* Default: WARREN_MISSED_RUN_LATEST. */
    /* How late a slot may start under WARREN_MISSED_SKIP. Default 1 minute. */
    unsigned grace_ms;
    /* Total attempts at a slot among all workers, so 1 means no retry. Default 4. */
    unsigned attempts;
    /* The pause after the first failed attempt. It doubles after each later one, but not past 5
     * minutes. Default 1 s. */
    unsigned retry_delay_ms;
    void *state; /* Passed to the job. */
    WARREN_RESERVED;
} warren_schedule_options;

/* Returns a new schedule, which closes with the database's process. Any thread may call this, since
 * it does not use the connection. A name that is new to the database starts with the next slot. */
warren_schedule *warren_schedule_open(warren_database *database, const char *name,
                                      warren_schedule_job *job,
                                      const warren_schedule_options *options, warren_error *error);

/* Waits for a running job, within the close timeout, and frees the schedule. The job itself may
 * call this, and its slot still commits. Other workers continue, and the schedule's row stays. */
void warren_schedule_close(warren_schedule *schedule);

WARREN_END_API

#endif
