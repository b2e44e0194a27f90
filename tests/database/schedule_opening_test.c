/* Opening and closing a schedule. */
#include "core/container.h"
#include "database/schedule_workers.h"

#include <warren/extension.h>

static warren_error error;

static struct tally go_on;

START_TEST(wrong_arguments_are_refused) {
    static const struct {
        const char *name;
        warren_schedule_options options;
        warren_error_kind kind;
        const char *words;
    } cases[] = {
        {NULL, {1}, WARREN_INVALID, "name is NULL or empty"},
        {"\xff", {1}, WARREN_INVALID, "name is not UTF-8"},
        {"a", {0}, WARREN_INVALID, "needs one of every_ms and cron"},
        {"a", {1, "@daily"}, WARREN_INVALID, "not both"},
        {"a", {UINT64_MAX}, WARREN_TOO_LARGE, "366 days"},
        {"a", {1, .time_zone = "UTC"}, WARREN_INVALID, "time_zone goes with cron"},
        {"a", {.cron = "0 25 * * *"}, WARREN_INVALID, "hour"},
        {"a", {.cron = "@daily", .time_zone = "Mars/Gale"}, WARREN_INVALID, "Mars/Gale"},
        {"a", {1, .missed = WARREN_MISSED_SKIP + 1}, WARREN_INVALID, "unknown value"},
        {"a", {1, .grace_ms = 1}, WARREN_INVALID, "only with WARREN_MISSED_SKIP"},
        {"a", {1, .reserved = {1}}, WARREN_INVALID, "does not know"},
    };
    open_workers(ON_SQLITE, 1);
    warren_database *database = workers[0].database;
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        ck_assert(
            !warren_schedule_open(database, cases[i].name, record, &cases[i].options, &error));
        ck_assert_msg(test_error_is(&error, cases[i].kind, cases[i].words), "%s", error.message);
    }
    ck_assert(!warren_schedule_open(database, "a", record, NULL, &error));
    assert_error(&error, WARREN_INVALID, "needs one of");
    ck_assert(!warren_schedule_open(database, "a", NULL, &each_slot, &error));
    ck_assert(!warren_schedule_open(NULL, "a", record, &each_slot, &error));
    assert_error(&error, WARREN_INVALID, "the job is NULL");
    warren_schedule_close(NULL);
    close_all();
}
END_TEST

enum closing { OF_SCHEDULE, OF_PROCESS, OF_NODE, OF_DATABASE, CLOSING_COUNT };

static enum closing closing;

static void close_something(void) {
    if (closing == OF_SCHEDULE)
        warren_schedule_close(workers[0].schedule);
    else if (closing == OF_DATABASE)
        warren_database_close(workers[0].database);
    else if (closing == OF_PROCESS)
        warren_process_close(workers[0].process);
    else
        stop_workers();
}

static bool close_from_the_job(int64_t slot_ms, void *state, warren_error *failure) {
    tally_await(&go_on, 1);
    close_something();
    return record(slot_ms, state, failure);
}

START_TEST(a_job_may_close_its_schedule_process_or_node_and_still_commits) {
    open_workers(ON_POSTGRES, 1);
    closing = (enum closing)_i;
    start(&workers[0], close_from_the_job, each_slot);
    /* A process that closes itself is done with its connection only when it frees its handles. */
    static struct tally freed;
    const warren_extension_options options = {.state = &freed, .destroy = add_to_tally};
    assert_ok(warren_extension_open(workers[0].process, &options, &error), &error);
    tally_add(&go_on);
    assert_eventually(effects("count(*)"));
    ck_assert(!tally_reaches(&calls, 2, GLANCE_MS));
    if (closing == OF_SCHEDULE || closing == OF_DATABASE)
        stop_workers();
    tally_await(&freed, 1);
    close_all();
}
END_TEST

static bool record_slowly(int64_t slot_ms, void *state, warren_error *failure) {
    const bool is_done = record(slot_ms, state, failure);
    ck_assert_msg(!tally_reaches(&go_on, 1, GLANCE_MS), "the close did not wait");
    return is_done;
}

START_TEST(a_close_waits_for_the_running_job_and_starts_no_other) {
    open_workers(ON_SQLITE, 1);
    closing = (enum closing)_i;
    start(&workers[0], record_slowly, each_slot);
    tally_await(&calls, 1);
    close_something();
    tally_add(&go_on);
    const long count = tally_count(&calls);
    ck_assert_int_eq(effects("count(*)"), count);
    ck_assert(!tally_reaches(&calls, count + 1, GLANCE_MS));
    close_all();
}
END_TEST

static void close_database(void *unused) {
    warren_database_close(workers[0].database);
}

START_TEST(a_schedule_stops_with_its_database_and_may_be_closed_after_it) {
    open_workers(_i, 1);
    start(&workers[0], record, each_slot);
    tally_await(&calls, 1);
    assert_ok(warren_process_post(workers[0].process, close_database, NULL, &error), &error);
    rig_catch_up(workers[0].process);
    ck_assert(!tally_reaches(&calls, tally_count(&calls) + 1, GLANCE_MS));
    warren_schedule_close(workers[0].schedule);
    close_all();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("schedule opening");
    TCase *tests = test_case(suite, "schedule opening");
    tcase_add_test(tests, wrong_arguments_are_refused);
    tcase_add_loop_test(tests, a_job_may_close_its_schedule_process_or_node_and_still_commits, 0,
                        CLOSING_COUNT);
    tcase_add_loop_test(tests, a_close_waits_for_the_running_job_and_starts_no_other, 0,
                        CLOSING_COUNT);
    add_on_both_databases(tests, a_schedule_stops_with_its_database_and_may_be_closed_after_it);
    return suite;
}
