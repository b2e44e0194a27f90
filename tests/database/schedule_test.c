/* Which slots a schedule runs: with several workers, after missed slots and when clocks change. */
#include "core/container.h"
#include "database/schedule_workers.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static struct tally go_on;

static void assert_one_effect_for_each_slot(void) {
    ck_assert_int_eq(effects("count(*) - count(DISTINCT slot)"), 0);
    ck_assert_int_eq(effects("max(slot) - min(slot)"), (effects("count(*)") - 1) * OFTEN_MS);
    ck_assert_int_eq(effects("max(slot % 10)"), 0);
}

static bool fail_twice(int64_t slot_ms, void *state, warren_error *failure) {
    return record(slot_ms, state, failure) && tally_count(&calls) > 2;
}

static bool record_and_wait(int64_t slot_ms, void *state, warren_error *failure) {
    const bool is_done = record(slot_ms, state, failure);
    tally_await(&go_on, 1);
    return is_done;
}

/* ---- Slots ---- */

START_TEST(each_slot_has_one_effect_among_several_workers) {
    open_workers(_i, MOST_WORKERS);
    const int64_t opened_ms = now_ms();
    for (int i = 0; i < MOST_WORKERS; i++)
        start(&workers[i], record, each_slot);
    for (int i = 0; i < MOST_WORKERS; i++) {
        tally_await(&calls, tally_count(&calls) + 5);
        warren_schedule_close(workers[i].schedule);
    }
    assert_one_effect_for_each_slot();
    ck_assert_int_eq(effects("count(*)"), tally_count(&calls));
    ck_assert_int_eq(effects("max(slot)"), column("done_until"));
    ck_assert_int_le(effects("max(slot)"), now_ms());
    ck_assert_int_gt(effects("min(slot)"), opened_ms - OFTEN_MS);
    close_all();
}
END_TEST

/* The query for the server's clock calls floor, which here holds its answer back. */
START_TEST(a_late_answer_of_the_servers_clock_runs_no_slot_from_before_the_open) {
    open_workers(ON_POSTGRES, 0);
    store_run(observer, "CREATE SEQUENCE delays; CREATE FUNCTION floor(numeric) RETURNS numeric "
                        "LANGUAGE sql AS 'SELECT nextval(''delays''), pg_sleep(0.1); "
                        "SELECT pg_catalog.floor($1)'");
    const struct store store = store_open(ON_POSTGRES);
    store_run(store, "SET search_path = %s, pg_catalog", test_space());
    attach(&workers[0], store);
    const int64_t opened_ms = now_ms();
    start(&workers[0], record, each_slot);
    tally_await(&calls, 1);
    stop_workers();
    ck_assert_int_gt(store_integer(observer, "SELECT nextval('delays')"), 1);
    ck_assert_int_gt(effects("min(slot)"), opened_ms - OFTEN_MS);
    close_all();
}
END_TEST

static bool die_in_the_third(int64_t slot_ms, void *state, warren_error *failure) {
    if (record(slot_ms, state, failure) && tally_count(&calls) == 3)
        raise(SIGKILL);
    return true;
}

START_TEST(a_slot_whose_worker_is_killed_has_its_effect_on_another) {
    store_address(_i);
    const pid_t child = fork();
    if (!child) {
        create_effects(_i);
        attach(&workers[0], store_open(_i));
        start(&workers[0], die_in_the_third, each_slot);
        sleep(PATIENCE_MS / 1000);
        _exit(1);
    }
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    observer = store_open(_i);
    ck_assert_int_eq(effects("count(*)"), 2);
    attach(&workers[0], store_open(_i));
    start(&workers[0], record, each_slot);
    tally_await(&calls, 3);
    warren_process_close(workers[0].process);
    assert_one_effect_for_each_slot();
    close_all();
}
END_TEST

static bool publish_and_fail_twice(int64_t slot_ms, void *state, warren_error *failure) {
    ck_assert(warren_process_is_current(((struct worker *)state)->process));
    return warren_outbox_publish(warren_database_current(), "report", NULL, NULL, failure) &&
           fail_twice(slot_ms, state, failure);
}

START_TEST(only_the_attempt_that_commits_has_effects_and_messages) {
    open_workers(_i, 1);
    start(&workers[0], publish_and_fail_twice, miss_three_slots(WARREN_MISSED_RUN_LATEST));
    await_latest_slot();
    ck_assert_int_eq(tally_count(&calls), 3);
    ck_assert_int_eq(effects("count(*)"), 1);
    ck_assert_int_eq(store_integer(observer, "SELECT count(*) FROM warren_outbox"), 1);
    ck_assert_int_eq(column("sum(attempts) + count(error)"), 0);
    assert_eventually(rig_logged("after attempt 2 of 4: the job returned false") == 1);
    close_all();
}
END_TEST

START_TEST(a_worker_does_not_wait_for_the_job_of_another) {
    open_workers(ON_POSTGRES, 2);
    const warren_schedule_options options = miss_three_slots(WARREN_MISSED_RUN_LATEST);
    start(&workers[0], record_and_wait, options);
    tally_await(&calls, 1);
    start(&workers[1], record, options);
    ck_assert(!tally_reaches(&calls, 2, GLANCE_MS));
    rig_catch_up(workers[1].process);
    tally_add(&go_on);
    await_latest_slot();
    close_all();
    ck_assert_int_eq(tally_count(&calls), 1);
}
END_TEST

/* ---- Missed slots ---- */

START_TEST(by_default_missed_slots_run_once_for_the_latest) {
    open_workers(_i, 1);
    start(&workers[0], record, miss_three_slots(WARREN_MISSED_RUN_LATEST));
    await_latest_slot();
    ck_assert_int_eq(effects("min(slot)"), latest_yearly_slot());
    assert_eventually(rig_logged("the schedule \"it's\" missed its slots from 20") == 1);
    close_all();
}
END_TEST

START_TEST(missed_slots_can_be_skipped) {
    open_workers(_i, 1);
    warren_schedule_options options = miss_three_slots(WARREN_MISSED_SKIP);
    options.grace_ms = 1;
    start(&workers[0], record, options);
    await_latest_slot();
    assert_eventually(rig_logged("missed its slots") == 1);
    close_all();
    ck_assert_int_eq(tally_count(&calls), 0);
}
END_TEST

START_TEST(other_callbacks_run_between_missed_slots) {
    open_workers(_i, 1);
    insert_row("every 10 ms", 0);
    start(&workers[0], record, each_slot);
    tally_await(&calls, 3);
    rig_catch_up(workers[0].process);
    stop_workers();
    ck_assert_int_eq(effects("min(slot)"), OFTEN_MS);
    assert_one_effect_for_each_slot();
    close_all();
}
END_TEST

START_TEST(a_new_schedule_and_a_changed_one_have_no_missed_slots) {
    open_workers(_i, 1);
    const int64_t opened_ms = now_ms();
    start(&workers[0], record,
          (warren_schedule_options){.every_ms = YEAR_MS, .missed = WARREN_MISSED_RUN_EACH});
    assert_eventually(column("done_until") > opened_ms - DAY_MS);
    warren_schedule_close(workers[0].schedule);

    store_run(observer, "UPDATE warren_schedules SET done_until = 0");
    start(&workers[0], record,
          (warren_schedule_options){.cron = "0 3  29 FEB *\n", .time_zone = "Europe/Oslo"});
    assert_eventually(rig_logged("has changed to \"0 3 29 feb * Europe/Oslo\""));
    ck_assert_int_gt(column("done_until"), opened_ms - DAY_MS);
    ck_assert(!tally_reaches(&calls, 1, GLANCE_MS));
    close_all();
}
END_TEST

START_TEST(a_change_warns_only_if_it_discards_a_due_slot_or_a_retry) {
    static const char *const cases[][2] = {
        {"timetable = 'every 1000 ms', done_until = 0", "due from 1970-01-01T00:00:01Z on"},
        {"timetable = '0 3 * * * Europe/Oslo', done_until = 0", "due from 1970-01-01T02:00:00Z on"},
        {"timetable = 'every 5 ms', failed_slot = 5000, retry_at = 1",
         "not retry its slot at 1970-01-01T00:00:05Z"},
        {"timetable = '0 3 29 feb * UTC'", NULL},
    };
    open_workers(_i, 1);
    insert_row("", now_ms());
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        store_run(observer, "UPDATE warren_schedules SET %s", cases[i][0]);
        start(&workers[0], record, (warren_schedule_options){.every_ms = YEAR_MS});
        assert_eventually(rig_logged("has changed to") == (long)i + 1);
        warren_schedule_close(workers[0].schedule);
        assert_eventually(!cases[i][1] || rig_logged(cases[i][1]));
    }
    stop_workers();
    ck_assert_int_eq(rig_logged("has changed, so"), 3);
    close_all();
}
END_TEST

START_TEST(an_old_and_a_new_timetable_share_no_slot_and_the_old_one_can_go_on) {
    open_workers(_i, 2);
    start(&workers[0], record, each_slot);
    tally_await(&calls, 1);
    start(&workers[1], record, (warren_schedule_options){.every_ms = 15});
    assert_eventually(effects("max(slot % 10)") == 5);
    warren_schedule_close(workers[1].schedule);
    tally_await(&calls, tally_count(&calls) + 2);
    stop_workers();
    ck_assert_int_eq(effects("count(*) - count(DISTINCT slot)"), 0);
    ck_assert_str_eq(store_text(observer, "SELECT timetable FROM warren_schedules"), "every 10 ms");
    close_all();
}
END_TEST

/* ---- Clocks ---- */

/* Replaces the system clock with one that a test can set. */
static _Atomic(int64_t) clock_shift_s;

int clock_gettime(clockid_t clock, struct timespec *time) { /* NOLINT(*-parameter-name) */
    const int status = (int)syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME)
        time->tv_sec += clock_shift_s;
    return status;
}

START_TEST(a_clock_set_forward_is_noticed_and_one_set_back_repeats_no_slot) {
    open_workers(ON_SQLITE, 1);
    start(&workers[0], record, (warren_schedule_options){.cron = "@yearly"});
    assert_eventually(column("count(*)"));
    ck_assert(!tally_reaches(&calls, 1, GLANCE_MS));
    clock_shift_s = 366 * DAY_MS / 1000;
    tally_await(&calls, 1);
    warren_schedule_close(workers[0].schedule);

    clock_shift_s = -DAY_MS / 1000;
    start(&workers[0], record, (warren_schedule_options){.cron = "@yearly"});
    assert_eventually(rig_logged("-01-01T00:00:00Z, but the time is"));
    warren_schedule_close(workers[0].schedule);

    clock_shift_s = 366 * DAY_MS / 1000;
    start(&workers[0], record, (warren_schedule_options){.cron = "@yearly"});
    ck_assert(!tally_reaches(&calls, 2, GLANCE_MS));
    clock_shift_s = 0;
    close_all();
}
END_TEST

START_TEST(on_postgres_a_worker_with_a_wrong_clock_follows_the_servers) {
    open_workers(ON_POSTGRES, 1);
    clock_shift_s = YEAR_MS / 1000;
    start(&workers[0], record, (warren_schedule_options){.every_ms = OFTEN_MS});
    tally_await(&calls, 2);
    clock_shift_s = 0;
    stop_workers();
    ck_assert_int_le(column("done_until"), now_ms());
    close_all();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("schedule");
    TCase *tests = test_case(suite, "schedule");
    add_on_both_databases(tests, each_slot_has_one_effect_among_several_workers);
    tcase_add_test(tests, a_late_answer_of_the_servers_clock_runs_no_slot_from_before_the_open);
    add_on_both_databases(tests, a_slot_whose_worker_is_killed_has_its_effect_on_another);
    add_on_both_databases(tests, only_the_attempt_that_commits_has_effects_and_messages);
    tcase_add_test(tests, a_worker_does_not_wait_for_the_job_of_another);
    add_on_both_databases(tests, by_default_missed_slots_run_once_for_the_latest);
    add_on_both_databases(tests, missed_slots_can_be_skipped);
    add_on_both_databases(tests, other_callbacks_run_between_missed_slots);
    add_on_both_databases(tests, a_new_schedule_and_a_changed_one_have_no_missed_slots);
    add_on_both_databases(tests, a_change_warns_only_if_it_discards_a_due_slot_or_a_retry);
    add_on_both_databases(tests,
                          an_old_and_a_new_timetable_share_no_slot_and_the_old_one_can_go_on);
    tcase_add_test(tests, a_clock_set_forward_is_noticed_and_one_set_back_repeats_no_slot);
    tcase_add_test(tests, on_postgres_a_worker_with_a_wrong_clock_follows_the_servers);
    return suite;
}
