/* Schedules whose job or database fails. */
#include "database/schedule_workers.h"
#include "support/proxy.h"

static warren_error error;

static bool record_and_fail(int64_t slot_ms, void *state, warren_error *failure) {
    record(slot_ms, state, failure);
    return warren_error_set(failure, 500, NULL, "out of ink \xff");
}

START_TEST(workers_share_the_attempts_and_then_pass_the_slot) {
    open_workers(_i, MOST_WORKERS);
    const warren_schedule_options options = miss_three_slots(WARREN_MISSED_RUN_EACH);
    for (int i = 0; i < MOST_WORKERS; i++)
        start(&workers[i], record_and_fail, options);
    assert_eventually(rig_logged("gives up its slot") == 3);
    stop_workers();
    ck_assert_int_eq(tally_count(&calls), 12);
    ck_assert_int_eq(rig_logged("after attempt 4 of 4: out of ink"), 3);
    ck_assert_int_eq(effects("count(*)"), 0);
    ck_assert_int_eq(column("failed_slot"), latest_yearly_slot());
    ck_assert_int_eq(column("done_until"), latest_yearly_slot());
    ck_assert_str_eq(store_text(observer, "SELECT substr(error, 1, 12) FROM warren_schedules"),
                     "out of ink ?");
    close_all();
}
END_TEST

static const char *faulty_statement;

static bool run_faulty_statement(int64_t slot_ms, void *state, warren_error *failure) {
    record(slot_ms, state, failure);
    store_try(store_current(), "%s", faulty_statement);
    return true;
}

START_TEST(a_job_whose_transaction_cannot_commit_has_failed) {
    static const struct {
        int engine;
        const char *statement;
        const char *logged;
        long calls;
        long effects;
    } cases[] = {
        {ON_POSTGRES, "SELECT 1 / 0", "attempt 4 of 4: division by zero", 4, 0},
        {ON_POSTGRES, "INSERT INTO late VALUES (1, 2)", "attempt 4 of 4: insert or update", 4, 0},
        {ON_SQLITE, "INSERT INTO late VALUES (1, 2)", "attempt 4 of 4: FOREIGN KEY", 4, 0},
        {ON_POSTGRES, "ROLLBACK", "attempt 4 of 4: a COMMIT", 4, 0},
        {ON_SQLITE, "ROLLBACK", "attempt 4 of 4: a COMMIT", 4, 0},
        {ON_POSTGRES, "COMMIT", "attempt 4 of 4: a COMMIT", 4, 0},
        {ON_SQLITE, "COMMIT", "attempt 4 of 4: a COMMIT", 4, 0},
    };
    open_workers(cases[_i].engine, 1);
    store_run(observer, "CREATE TABLE late (id INT PRIMARY KEY, "
                        "other INT REFERENCES late (id) DEFERRABLE INITIALLY DEFERRED)");
    if (cases[_i].engine == ON_SQLITE)
        store_run(workers[0].store, "PRAGMA foreign_keys = ON");
    faulty_statement = cases[_i].statement;
    start(&workers[0], run_faulty_statement, miss_three_slots(WARREN_MISSED_RUN_LATEST));
    assert_eventually(rig_logged(cases[_i].logged));
    await_latest_slot();
    ck_assert_int_eq(tally_count(&calls), cases[_i].calls);
    ck_assert_int_eq(effects("count(*)"), cases[_i].effects);
    close_all();
}
END_TEST

static struct proxy *proxy;

static bool lose_the_connection_once(int64_t slot_ms, void *state, warren_error *failure) {
    if (tally_count(&calls) == 0) {
        proxy_refuse(proxy, true);
        proxy_cut(proxy);
    }
    return record(slot_ms, state, failure);
}

/* The one attempt is still there afterwards. */
static void run_through_an_outage(warren_schedule_job *job, const char *logged) {
    warren_schedule_options options = miss_three_slots(WARREN_MISSED_RUN_EACH);
    options.attempts = 1;
    start(&workers[0], job, options);
    assert_eventually(rig_logged(logged) >= 3);
    ck_assert_int_eq(effects("count(*)"), 0);
}

static void assert_that_work_resumes(void) {
    await_latest_slot();
    ck_assert_int_eq(effects("count(*)"), 3);
    close_all();
    ck_assert_int_eq(rig_logged("gives up"), 0);
}

START_TEST(a_database_that_is_away_uses_no_attempt) {
    open_workers(ON_POSTGRES, 0);
    attach(&workers[0], store_open_through_proxy(&proxy));
    run_through_an_outage(lose_the_connection_once, "\"it's\" waits: the database is away");
    proxy_refuse(proxy, false);
    assert_that_work_resumes();
    proxy_close(proxy);
}
END_TEST

static bool record_much(int64_t slot_ms, void *state, warren_error *failure) {
    return record(slot_ms, state, failure) &&
           store_try(store_current(), "INSERT INTO large VALUES (zeroblob(100000))");
}

static void make_room(void *unused) {
    store_run(workers[0].store, "PRAGMA max_page_count = 100000");
}

START_TEST(a_database_that_is_full_uses_no_attempt) {
    open_workers(ON_SQLITE, 1);
    store_run(workers[0].store, "CREATE TABLE large (data BLOB); PRAGMA max_page_count = 1");
    run_through_an_outage(record_much, "\"it's\" waits: the database is full");
    assert_ok(warren_process_post(workers[0].process, make_room, NULL, &error), &error);
    assert_that_work_resumes();
}
END_TEST

START_TEST(a_damaged_row_is_logged_until_it_is_mended) {
    open_workers(_i, 1);
    insert_row("every 10 ms", INT64_MAX);
    start(&workers[0], record, each_slot);
    assert_eventually(rig_logged("has a value that is not a time"));
    store_run(observer, "DELETE FROM warren_schedules");
    tally_await(&calls, 1);
    close_all();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("schedule failure");
    TCase *tests = test_case(suite, "schedule failure");
    add_on_both_databases(tests, workers_share_the_attempts_and_then_pass_the_slot);
    tcase_add_loop_test(tests, a_job_whose_transaction_cannot_commit_has_failed, 0, 7);
    tcase_add_test(tests, a_database_that_is_away_uses_no_attempt);
    tcase_add_test(tests, a_database_that_is_full_uses_no_attempt);
    add_on_both_databases(tests, a_damaged_row_is_logged_until_it_is_mended);
    return suite;
}
