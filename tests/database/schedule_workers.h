/* What the tests of schedules share: workers whose jobs record their slots in a table. Whatever
 * goes wrong fails the test. */
#ifndef DATABASE_SCHEDULE_WORKERS_H
#define DATABASE_SCHEDULE_WORKERS_H

#include "database/store.h"

enum { OFTEN_MS = 10, MOST_WORKERS = 3 };

#define DAY_MS INT64_C(86400000)
#define YEAR_MS (365 * DAY_MS)

struct worker {
    warren_process *process;
    struct store store;
    warren_database *database;
    warren_schedule *_Atomic schedule;
};

extern struct store observer; /* The test's own connection. */
extern struct worker workers[MOST_WORKERS];
extern struct tally calls;
extern const warren_schedule_options each_slot;

int64_t now_ms(void);

/* Opens the observer, and creates the table of effects. */
void create_effects(int engine);

void attach(struct worker *worker, struct store store);
void open_workers(int engine, int count);
void start(struct worker *worker, warren_schedule_job *job, warren_schedule_options options);
void stop_workers(void);
void close_all(void);

/* As an earlier worker would have left it. */
void insert_row(const char *timetable, int64_t done_until_ms);

/* The value of an SQL expression over the effects, and over the schedule's row. */
long effects(const char *expression);
long column(const char *name);

/* A yearly slot is so rare that none comes during a test. */
int64_t latest_yearly_slot(void);

/* Leaves three slots missed, and returns options with the same interval. */
warren_schedule_options miss_three_slots(warren_missed_slots missed);

void await_latest_slot(void);

/* Adds its slot to the effects, and counts the call. */
warren_schedule_job record;

#endif
