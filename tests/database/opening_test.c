/* Opening and closing a database, and its tables as a stored format. */
#include "core/clock.h"
#include "database/bank.h"

#include <string.h>

static warren_error error;

static void open_and_close(int index, void *engine) {
    const struct store store = store_open(*(int *)engine);
    warren_process *process = rig_idle_process(NULL, "worker");
    store_attach(store, process, NULL);
    warren_process_close(process);
    store_close(store);
}

START_TEST(workers_that_start_together_create_the_tables_once) {
    int engine = _i;
    const struct store store = store_open(engine);
    run_on_threads(4, open_and_close, &engine);
    ck_assert_int_eq(
        store_integer(store, "SELECT version FROM warren_schema WHERE name = 'warren_inbox'"), 1);
    store_close(store);
}
END_TEST

START_TEST(a_table_of_a_later_version_or_of_another_owner_is_refused) {
    bank_open(_i, ON_MEMORY);
    warren_database_close(store_attach(bank.own, bank.clerk, NULL));
    store_run(bank.own, "UPDATE warren_schema SET version = 2 WHERE name = 'warren_outbox'");
    ck_assert_ptr_null(store_try_attach(bank.own, bank.clerk, NULL, &error));
    assert_error(&error, WARREN_CONFLICT, "warren_outbox has version 2");
    store_run(bank.own, "DELETE FROM warren_schema WHERE name = 'warren_outbox'");
    ck_assert_ptr_null(store_try_attach(bank.own, bank.clerk, NULL, &error));
    assert_error(&error, WARREN_CONFLICT, "warren_outbox is not Warren's");
    bank_close();
}
END_TEST

static void deposit(warren_request *request, void *state) {
    bank_deposit(warren_request_message(request));
    warren_reply(request, NULL);
}

static const warren_operation operations[] = {{"deposit", NULL, deposit, .transactional = true},
                                              {0}};

/* The digest was made by sha256sum from "stored.rpc.bank\0a\0deposit\0\0". */
START_TEST(a_row_of_the_inbox_in_format_1_answers_its_request) {
    static const char digest[] = "1225924068839a5b09532b49aa5bdd17d1c97f36cf03d34044681f66d4e4feb7";
    const struct store store = store_open(_i);
    warren_node *node = rig_node(ON_MEMORY, &(warren_node_options){.space = "stored"});
    warren_process *worker = rig_process(node, "worker");
    store_attach(store, worker, NULL);
    store_run(store,
              "INSERT INTO warren_inbox (digest, receiver, message_id, expires_at, reply_body, "
              "reply_properties, reply_headers) VALUES (%s%s', '', '', 99999999999999, 'kept', "
              "'{\"content_type\":\"text/plain\"}', '{\"n\":7}')",
              _i == ON_SQLITE ? "x'" : "'\\x", digest);
    rig_server(worker, "bank", operations, NULL);
    warren_message *reply = warren_call(rig_client(warren_basic(node), "bank"), "deposit",
                                        bank_message(1, "a", NULL), NULL, &error);
    assert_ok(reply, &error);
    int64_t number = 0;
    ck_assert_str_eq(warren_message_data(reply), "kept");
    ck_assert_str_eq(warren_message_content_type(reply), "text/plain");
    ck_assert(warren_message_header_integer(reply, "n", &number) && number == 7);
    warren_message_release(reply);
    warren_node_close(node);
    store_close(store);
}
END_TEST

START_TEST(a_role_that_may_not_create_tables_uses_those_that_exist) {
    bank_open(ON_POSTGRES, ON_MEMORY);
    const char *name = test_space();
    const struct store store = store_open(ON_POSTGRES);
    store_run(bank.own, "CREATE ROLE %s; GRANT USAGE ON SCHEMA %s TO %s", name, name, name);
    store_run(store, "SET ROLE %s", name);
    ck_assert_ptr_null(store_try_attach(store, bank.clerk, NULL, &error));
    assert_error(&error, WARREN_FAILED, "permission denied");
    warren_database_close(store_attach(bank.own, bank.clerk, NULL));
    store_run(bank.own, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %s TO %s",
              name, name);
    rig_server(bank_worker_on(store, NULL), "bank", operations, NULL);
    warren_message_release(
        warren_call(bank.client, "deposit", bank_message(1, "a", NULL), NULL, &error));
    ck_assert_int_eq(bank_total(), 1);
    bank_close();
}
END_TEST

START_TEST(text_that_the_connection_would_misread_is_refused) {
    bank_open(ON_POSTGRES, ON_MEMORY);
    PQsetClientEncoding(bank.own.postgres, "LATIN1");
    warren_subscriber *reader = warren_subscriber_open(bank.clerk, "#", NULL, NULL, &error);
    warren_database *database = store_attach(bank.own, bank.clerk, NULL);
    ck_assert(!warren_outbox_publish(database, "blåbær", NULL, NULL, &error));
    assert_error(&error, WARREN_INVALID, "client_encoding UTF8");
    assert_ok(
        warren_outbox_publish(database, "berry", warren_message_from_text("blåbær"), NULL, &error),
        &error);
    warren_delivery *delivery = warren_pull(reader, PATIENCE_MS, &error);
    ck_assert_str_eq(warren_message_data(warren_delivery_message(delivery)), "blåbær");
    warren_ack(delivery);
    bank_close();
}
END_TEST

START_TEST(a_connection_or_a_process_that_will_not_do_is_refused) {
    bank_open(_i, ON_MEMORY);
    store_run(bank.own, "BEGIN");
    ck_assert_ptr_null(store_try_attach(bank.own, bank.clerk, NULL, &error));
    assert_error(&error, WARREN_WRONG_STATE, "open transaction");
    store_run(bank.own, "COMMIT");
    ck_assert_ptr_null(store_try_attach(bank.own, warren_basic(bank.node), NULL, &error));
    assert_error(&error, WARREN_INVALID, "not warren_basic");
    ck_assert_ptr_null(store_try_attach(bank.own, bank_worker(), NULL, &error));
    assert_error(&error, WARREN_WRONG_STATE, "has a database already");
    ck_assert_ptr_null(store_try_attach(bank.stores[0], bank.clerk, NULL, &error));
    ck_assert_ptr_null(store_try_attach(bank.own, NULL, NULL, &error));
    ck_assert_ptr_null(warren_rpc_server_open(bank.clerk, "bank", operations, NULL, &error));
    assert_error(&error, WARREN_WRONG_STATE, "another process's database is using the connection");
    ck_assert_ptr_null(store_try_attach(bank.own, bank.clerk,
                                        &(warren_database_options){.reserved = {1}}, &error));
    assert_error(&error, WARREN_INVALID, "does not know");
    bank_close();
}
END_TEST

START_TEST(a_connection_that_failed_gives_its_cause) {
    bank_open(ON_SQLITE, ON_MEMORY);
    struct store store = {0};
    sqlite3_open("/dev/null/shop.db", &store.sqlite);
    ck_assert_ptr_null(store_try_attach(store, bank.clerk, NULL, &error));
    assert_error(&error, WARREN_UNREACHABLE, "unable to open database file");
    store_close(store);

    sqlite3_open(":memory:", &store.sqlite);
    ck_assert_ptr_null(store_try_attach(store, bank.clerk, NULL, &error));
    assert_error(&error, WARREN_INVALID, "set without_relay");
    store_close(store);

    store = (struct store){.postgres = PQconnectdbParams(
                               (const char *[]){"dbname", "user", NULL},
                               (const char *[]){store_address(ON_POSTGRES), "nobody"}, true)};
    ck_assert_ptr_null(store_try_attach(store, bank.clerk, NULL, &error));
    assert_error(&error, WARREN_UNREACHABLE, "role \"nobody\" does not exist");
    store_close(store);
    bank_close();
}
END_TEST

static void close_database_and_reply(warren_request *request, void *state) {
    warren_database_close(warren_database_current());
    deposit(request, state);
}

START_TEST(a_handler_that_closes_its_database_still_commits) {
    bank_open(_i, ON_MEMORY);
    rig_server(bank_worker(), "bank",
               (warren_operation[]){
                   {"deposit", NULL, close_database_and_reply, .transactional = true}, {0}},
               NULL);
    warren_message *reply =
        warren_call(bank.client, "deposit", bank_message(1, "a", NULL), NULL, &error);
    assert_ok(reply, &error);
    warren_message_release(reply);
    ck_assert_int_eq(bank_total(), 1);
    bank_close();
}
END_TEST

/* Returns whether the close ended before its limit of a second for sending. */
static bool commit_and_close(void) {
    enum { WITHIN_LIMIT_MS = 900 };
    warren_process *process = rig_idle_process(bank.node, "brief");
    assert_ok(
        warren_outbox_publish(store_attach(bank.own, process, NULL), "bye", NULL, NULL, &error),
        &error);
    const instant limit = clock_after_ms(WITHIN_LIMIT_MS);
    warren_process_close(process);
    return clock_now() < limit;
}

START_TEST(a_close_sends_what_was_committed) {
    bank_open(_i, ON_MEMORY);
    warren_subscriber *reader = warren_subscriber_open(bank.clerk, "#", NULL, NULL, &error);
    int unread = 1;
    for (; !commit_and_close(); unread++)
        ck_assert_int_lt(unread, 5);
    for (; unread; unread--) {
        warren_delivery *delivery = warren_pull(reader, PATIENCE_MS, &error);
        assert_ok(delivery, &error);
        warren_ack(delivery);
    }
    bank_close();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("opening");
    TCase *tests = test_case(suite, "opening");
    add_on_both_databases(tests, workers_that_start_together_create_the_tables_once);
    add_on_both_databases(tests, a_table_of_a_later_version_or_of_another_owner_is_refused);
    add_on_both_databases(tests, a_row_of_the_inbox_in_format_1_answers_its_request);
    add_on_both_databases(tests, a_connection_or_a_process_that_will_not_do_is_refused);
    add_on_both_databases(tests, a_handler_that_closes_its_database_still_commits);
    add_on_both_databases(tests, a_close_sends_what_was_committed);
    tcase_add_test(tests, a_role_that_may_not_create_tables_uses_those_that_exist);
    tcase_add_test(tests, text_that_the_connection_would_misread_is_refused);
    tcase_add_test(tests, a_connection_that_failed_gives_its_cause);
    return suite;
}
