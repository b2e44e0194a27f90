/* Decides what a schedule does next, from its row and the time. No state. */
#ifndef DATABASE_SCHEDULE_PLAN_H
#define DATABASE_SCHEDULE_PLAN_H

#include "schedule_table.h"
#include "timetable.h"

/* A schedule's options, with the defaults filled in. */
struct schedule_rules {
    struct timetable timetable;
    warren_missed_slots missed;
    int64_t grace_ms;
    int64_t attempts;
    int64_t retry_delay_ms;
};

struct schedule_plan {
    enum { PLAN_WAIT, PLAN_RUN, PLAN_SKIP } action;
    /* The end of the wait, the slot to run, or the last slot to skip. */
    int64_t time_ms;
    int64_t first_missed_ms; /* The first slot that this leaves out, or 0. */
    int64_t attempt;         /* Of the slot to run, from 1. */
};

/* Destroy the timetable even if this fails. */
bool schedule_rules_init(struct schedule_rules *rules, const warren_schedule_options *options,
                         warren_error *error);

struct schedule_plan schedule_plan(const struct schedule_rules *rules,
                                   const struct schedule_row *row, int64_t now_ms);

/* The row that records the failure of a plan to run. Its `retry_at_ms` is 0 if that was the last
 * attempt. */
struct schedule_row schedule_row_after_failure(const struct schedule_rules *rules,
                                               const struct schedule_plan *plan, int64_t now_ms);

#endif
