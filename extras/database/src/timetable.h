/* The slots of a schedule, from an interval or a cron line. Times are milliseconds since the epoch,
 * from 0 to TIMETABLE_END_MS. A timetable never changes, so any thread may use it. */
#ifndef DATABASE_TIMETABLE_H
#define DATABASE_TIMETABLE_H

#include "cron.h"

#include <warren/schedule.h>

/* The end of the year 9999. */
#define TIMETABLE_END_MS INT64_C(253402300799999)

struct timetable {
    int64_t every_ms; /* Or 0 for a cron line. */
    struct cron cron;
    struct time_zone *zone;
    char *text; /* As the table holds it: "every 500 ms" or "0 3 * * * Europe/Oslo". */
};

/* Destroy it even if this fails. */
bool timetable_init(struct timetable *timetable, const warren_schedule_options *options,
                    warren_error *error);

/* The same from another timetable's `text`. */
bool timetable_parse(struct timetable *timetable, const char *text);

void timetable_destroy(struct timetable *timetable);

/* The first slot that is later than `after_ms`. */
int64_t timetable_next(const struct timetable *timetable, int64_t after_ms);

/* The last slot that is no later than `until_ms`. The search starts at one such slot. */
int64_t timetable_latest(const struct timetable *timetable, int64_t slot_ms, int64_t until_ms);

#endif
