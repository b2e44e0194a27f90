/* Ways of using SQLite that must not harm a transaction of Warren's, or be harmed by it. */
#include "database/bank.h"

#include <string.h>

static warren_error error;
static sqlite3_stmt *statement;

/* Many programs reset a statement only before its next use. */
static void step_once(warren_delivery *delivery, void *state) {
    ck_assert(bank_deposit(warren_delivery_message(delivery)));
    sqlite3_reset(statement);
    ck_assert_int_eq(sqlite3_step(statement), SQLITE_ROW);
}

START_TEST(a_statement_that_is_left_in_mid_result_holds_nothing_up) {
    static const char *const texts[] = {
        "SELECT amount FROM deposits",
        "INSERT INTO notes VALUES ('a'), ('b') RETURNING text",
        "SELECT text FROM words WHERE words MATCH 'tea'",
    };
    bank_open(ON_SQLITE, ON_MEMORY);
    store_run(bank.own, "CREATE TABLE notes (text); CREATE VIRTUAL TABLE words USING fts5(text); "
                        "INSERT INTO words VALUES ('green tea'), ('black tea')");
    warren_process *worker = bank_worker();
    ck_assert_int_eq(sqlite3_prepare_v2(bank.stores[0].sqlite, texts[_i], -1, &statement, NULL),
                     SQLITE_OK);
    bank_subscriber(worker, step_once, (warren_subscriber_options){0});
    bank_publish(1, "a", NULL);
    assert_eventually(bank_total() == 1);
    store_run(bank.own, "INSERT INTO deposits VALUES (10)");
    bank_publish(100, "b", NULL);
    assert_eventually(bank_total() == 111);
    ck_assert_int_eq(tally_count(&bank.runs), 2);
    warren_process_close(worker);
    sqlite3_finalize(statement);
    bank_close();
}
END_TEST

static void go_on_regardless(warren_delivery *delivery, void *state) {
    ck_assert(!store_try(store_current(), "INSERT OR ROLLBACK INTO deposits VALUES (-1)"));
    store_try(store_current(), "INSERT INTO deposits VALUES (1)");
}

START_TEST(nothing_commits_after_sqlite_has_rolled_back_by_itself) {
    bank_open(ON_SQLITE, ON_MEMORY);
    bank_subscriber(bank_worker(), go_on_regardless,
                    (warren_subscriber_options){.retry = {.attempts = 2, .delay_ms = 1}});
    bank_publish(1, "a", NULL);
    ck_assert_ptr_nonnull(strstr(bank_await_dead("deposits", 1), "was not committed"));
    ck_assert_int_eq(bank_total(), 0);
    bank_close();
}
END_TEST

START_TEST(the_outbox_leaves_the_last_rowid_as_it_was) {
    bank_open(ON_SQLITE, ON_MEMORY);
    warren_database *database = store_attach(bank.own, bank.clerk, NULL);
    store_run(bank.own, "INSERT INTO deposits (rowid, amount) VALUES (777, 1)");
    assert_ok(warren_outbox_publish(database, "made", NULL, NULL, &error), &error);
    ck_assert_int_eq(sqlite3_last_insert_rowid(bank.own.sqlite), 777);
    bank_close();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("sqlite");
    TCase *tests = test_case(suite, "sqlite");
    tcase_add_loop_test(tests, a_statement_that_is_left_in_mid_result_holds_nothing_up, 0, 3);
    tcase_add_test(tests, nothing_commits_after_sqlite_has_rolled_back_by_itself);
    tcase_add_test(tests, the_outbox_leaves_the_last_rowid_as_it_was);
    return suite;
}
