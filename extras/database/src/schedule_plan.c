/* The rules for missed slots and for retries. No state. */
#include "schedule_plan.h"

#include "clock.h"
#include "errors.h"

#include <sys/param.h>

enum {
    DEFAULT_GRACE_MS = 60 * MS_PER_SECOND,
    DEFAULT_ATTEMPTS = 4,
    DEFAULT_RETRY_DELAY_MS = MS_PER_SECOND,
    MOST_DOUBLED_DELAY_MS = 5 * 60 * MS_PER_SECOND,
};

bool schedule_rules_init(struct schedule_rules *rules, const warren_schedule_options *options,
                         warren_error *error) {
    *rules = (struct schedule_rules){
        .missed = options->missed,
        .grace_ms = options->grace_ms ? options->grace_ms : DEFAULT_GRACE_MS,
        .attempts = options->attempts ? options->attempts : DEFAULT_ATTEMPTS,
        .retry_delay_ms =
            options->retry_delay_ms ? options->retry_delay_ms : DEFAULT_RETRY_DELAY_MS,
    };
    if ((unsigned)options->missed > WARREN_MISSED_SKIP)
        return fail(error, INVALID_ARGUMENT, "the option missed has the unknown value %d",
                    (int)options->missed);
    if (options->grace_ms && options->missed != WARREN_MISSED_SKIP)
        return fail(error, INVALID_ARGUMENT, "grace_ms goes only with WARREN_MISSED_SKIP");
    return options_are_known(options, error) && timetable_init(&rules->timetable, options, error);
}

static int64_t longest_delay(const struct schedule_rules *rules) {
    return MAX(rules->retry_delay_ms, MOST_DOUBLED_DELAY_MS);
}

static int64_t delay_after(const struct schedule_rules *rules, int64_t attempt) {
    int64_t delay_ms = rules->retry_delay_ms;
    for (; attempt > 1 && delay_ms < longest_delay(rules); attempt--)
        delay_ms *= 2;
    return MIN(delay_ms, longest_delay(rules));
}

struct schedule_plan schedule_plan(const struct schedule_rules *rules,
                                   const struct schedule_row *row, int64_t now_ms) {
    const int64_t first_ms = timetable_next(&rules->timetable, row->done_until_ms);
    if (first_ms > now_ms)
        return (struct schedule_plan){PLAN_WAIT, first_ms};

    /* A retry that is further off than any delay was set by a clock that has since gone back. */
    const bool has_failed = first_ms == row->failed_slot_ms;
    const int64_t until_retry_ms = row->retry_at_ms - now_ms;
    if (has_failed && until_retry_ms > 0 && until_retry_ms <= longest_delay(rules))
        return (struct schedule_plan){PLAN_WAIT, row->retry_at_ms};

    /* A failed slot keeps its turn, unless no worker was there to try it again in time. */
    const bool keeps_turn = rules->missed == WARREN_MISSED_RUN_EACH ||
                            (has_failed && -until_retry_ms <= rules->grace_ms);
    const int64_t slot_ms =
        keeps_turn ? first_ms : timetable_latest(&rules->timetable, first_ms, now_ms);
    if (!keeps_turn && rules->missed == WARREN_MISSED_SKIP && now_ms - slot_ms > rules->grace_ms)
        return (struct schedule_plan){PLAN_SKIP, slot_ms, first_ms};
    return (struct schedule_plan){
        .action = PLAN_RUN,
        .time_ms = slot_ms,
        .first_missed_ms = slot_ms == first_ms ? 0 : first_ms,
        .attempt = slot_ms == row->failed_slot_ms ? row->attempts + 1 : 1,
    };
}

struct schedule_row schedule_row_after_failure(const struct schedule_rules *rules,
                                               const struct schedule_plan *plan, int64_t now_ms) {
    const bool is_last = plan->attempt >= rules->attempts;
    return (struct schedule_row){
        .done_until_ms = is_last ? plan->time_ms : plan->time_ms - 1,
        .failed_slot_ms = plan->time_ms,
        .attempts = plan->attempt,
        .retry_at_ms = is_last ? 0 : now_ms + delay_after(rules, plan->attempt),
    };
}
