/* What a schedule does next, given its rules, its row and the time. It needs no database. */
#include "core/container.h"
#include "database/store.h"
#include "schedule_plan.h"

static warren_error error;

START_TEST(the_plan_follows_the_rules_for_missed_and_failed_slots) {
    enum { LATEST = WARREN_MISSED_RUN_LATEST, EACH, SKIP };
    /* The interval is 100 s, and the grace 60 s. Times are in seconds. */
    static const struct {
        int missed;
        int done_until, failed_slot, retry_at, now;
        int action, time, attempt;
    } cases[] = {
        {LATEST, 100, 0, 0, 199, PLAN_WAIT, 200},
        {LATEST, 100, 0, 0, 200, PLAN_RUN, 200, 1},
        {LATEST, 100, 0, 0, 599, PLAN_RUN, 500, 1},
        {LATEST, 500, 0, 0, 300, PLAN_WAIT, 600},
        {EACH, 100, 0, 0, 599, PLAN_RUN, 200, 1},
        {SKIP, 100, 0, 0, 560, PLAN_RUN, 500, 1},
        {SKIP, 100, 0, 0, 561, PLAN_SKIP, 500},
        /* A retry holds later slots up, and is not late until its own time has passed. */
        {LATEST, 199, 200, 350, 349, PLAN_WAIT, 350},
        {LATEST, 199, 200, 350, 410, PLAN_RUN, 200, 3},
        {SKIP, 199, 200, 370, 370, PLAN_RUN, 200, 3},
        {LATEST, 199, 200, 350, 411, PLAN_RUN, 400, 1},
        {LATEST, 199, 200, 201, 299, PLAN_RUN, 200, 3},
        {SKIP, 199, 200, 201, 299, PLAN_SKIP, 200},
        {EACH, 199, 200, 9000, 250, PLAN_RUN, 200, 3},
        /* The slot before was given up. */
        {LATEST, 200, 200, 0, 300, PLAN_RUN, 300, 1},
    };
    const int64_t second = 1000;
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        struct schedule_rules rules;
        const warren_schedule_options options = {.every_ms = 100000,
                                                 .missed = (warren_missed_slots)cases[i].missed};
        assert_ok(schedule_rules_init(&rules, &options, &error), &error);
        const struct schedule_row row = {cases[i].done_until * second,
                                         cases[i].failed_slot * second,
                                         cases[i].failed_slot ? 2 : 0, cases[i].retry_at * second};
        const struct schedule_plan plan = schedule_plan(&rules, &row, cases[i].now * second);
        ck_assert_msg((int)plan.action == cases[i].action &&
                          plan.time_ms == cases[i].time * second &&
                          plan.attempt == cases[i].attempt,
                      "case %zu", i);
        timetable_destroy(&rules.timetable);
    }
}
END_TEST

START_TEST(the_pause_doubles_up_to_five_minutes) {
    static const int64_t pauses_ms[][2] = {{1, 1000}, {2, 2000}, {9, 256000}, {99, 300000}};
    struct schedule_rules rules;
    const warren_schedule_options options = {.every_ms = 1, .attempts = 100};
    assert_ok(schedule_rules_init(&rules, &options, &error), &error);
    for (size_t i = 0; i < LENGTH_OF(pauses_ms); i++) {
        const struct schedule_plan plan = {PLAN_RUN, 1, .attempt = pauses_ms[i][0]};
        ck_assert_int_eq(schedule_row_after_failure(&rules, &plan, 0).retry_at_ms, pauses_ms[i][1]);
    }
    timetable_destroy(&rules.timetable);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("schedule plan");
    TCase *tests = test_case(suite, "schedule plan");
    tcase_add_test(tests, the_plan_follows_the_rules_for_missed_and_failed_slots);
    tcase_add_test(tests, the_pause_doubles_up_to_five_minutes);
    return suite;
}
