/* While the database is busy, away or full, messages wait in order and use up no attempt. */
#include "core/text.h"
#include "database/bank.h"
#include "support/proxy.h"

#include <string.h>

static warren_error error;
static struct proxy *proxy;

/* As a handler that knows nothing of outages would: any failure would be its last. */
static void deposit(warren_delivery *delivery, void *state) {
    warren_message *message = warren_delivery_message(delivery);
    if (!bank_deposit(message) ||
        (bank_is_told(message, "grow") &&
         !store_try(store_current(), "INSERT INTO files VALUES (zeroblob(1000000))")))
        warren_reject(delivery, "%s", store_error(store_current()));
}

static void serve_deposit(warren_request *request, void *state) {
    if (bank_deposit(warren_request_message(request)))
        warren_reply_json(request, json_integer(tally_count(&bank.runs)));
    else
        warren_reply_failure(request, 409, NULL, NULL, "%s", store_error(store_current()));
}

static void serve_ping(warren_request *request, void *state) {
    warren_reply(request, NULL);
}

static const warren_operation operations[] = {
    {"deposit", NULL, serve_deposit, .transactional = true}, {"ping", NULL, serve_ping}, {0}};

static const warren_subscriber_options one_attempt = {.retry.attempts = 1};

static void publish_three(void) {
    bank_publish(1, "a", NULL);
    bank_publish(2, "b", NULL);
    bank_publish(3, "c", NULL);
}

static void assert_three_in_order(void) {
    assert_eventually(bank_total() == 6);
    ck_assert_str_eq(store_text(bank.own, "SELECT %s FROM deposits",
                                bank.engine == ON_SQLITE ? "group_concat(amount)"
                                                         : "string_agg(amount::text, ',')"),
                     "1,2,3");
    ck_assert_int_le(rig_queue_length(bank.node, "dead.deposits"), 0);
}

/* Its statements give up at once on a lock. */
static warren_process *impatient_worker(void) {
    const struct store store = store_open(bank.engine);
    warren_process *worker =
        bank_worker_on(store, &(warren_database_options){.without_relay = true});
    store_run(store, bank.engine == ON_SQLITE ? "PRAGMA busy_timeout = 1" : "SET lock_timeout = 1");
    return worker;
}

static void lock_deposits(void) {
    store_run(bank.own, bank.engine == ON_SQLITE ? "BEGIN IMMEDIATE" : "BEGIN; LOCK deposits");
}

static void await_warning(const char *cause) {
    char words[NAME_SIZE];
    text_format(words, sizeof words, "\" wait: the database is %s", cause);
    assert_eventually(rig_logged(words) > 10);
}

START_TEST(messages_wait_for_a_lock_without_blocking_their_process) {
    bank_open(_i, ON_RABBITMQ);
    warren_process *worker = impatient_worker();
    /* A commit that notifies would wait for a lock that the other test programs take too. */
    if (_i == ON_POSTGRES)
        store_run(bank.own, "DROP TRIGGER warren_outbox_notify ON warren_outbox");
    bank_subscriber(worker, deposit, one_attempt);
    lock_deposits();
    publish_three();
    await_warning("busy");
    rig_catch_up(worker);
    store_run(bank.own, "COMMIT");
    assert_three_in_order();
    assert_eventually(rig_logged("no longer wait for the database") == 1);
    bank_close();
}
END_TEST

static uint64_t same_key(warren_message *message, void *state) {
    return 7;
}

START_TEST(a_pool_keeps_the_order_of_a_key_while_it_waits) {
    bank_open(_i, ON_MEMORY);
    warren_process *const workers[] = {impatient_worker(), impatient_worker(), NULL};
    bank_subscriber(bank.clerk, deposit,
                    (warren_subscriber_options){.dispatch = {.workers = workers, .key = same_key}});
    lock_deposits();
    publish_three();
    assert_eventually(rig_logged("wait: the database is busy") > 6);
    store_run(bank.own, "COMMIT");
    assert_three_in_order();
    bank_close();
}
END_TEST

START_TEST(a_close_or_a_pause_gives_a_waiting_message_back) {
    bank_open(ON_SQLITE, ON_RABBITMQ);
    warren_subscriber *subscriber = bank_subscriber(impatient_worker(), deposit, one_attempt);
    lock_deposits();
    publish_three();
    assert_eventually(rig_logged("wait: the database is busy"));
    if (_i == 0)
        warren_subscriber_close(subscriber);
    else
        warren_listener_pause(warren_subscriber_listener(subscriber));
    store_run(bank.own, "COMMIT");
    bank_subscriber(bank_worker(), deposit, one_attempt);
    assert_eventually(bank_total() == 6);
    bank_close();
}
END_TEST

static void pause_briefly(warren_subscriber *subscriber) {
    warren_listener_pause(warren_subscriber_listener(subscriber));
    warren_listener_resume(warren_subscriber_listener(subscriber));
}

START_TEST(a_pause_between_two_tries_keeps_the_order) {
    bank_open(ON_SQLITE, _i % TRANSPORT_COUNT);
    warren_process *const workers[] = {impatient_worker(), impatient_worker(), NULL};
    const warren_subscriber_options pool = {.dispatch = {.workers = workers, .key = same_key}};
    warren_subscriber *subscriber = _i < TRANSPORT_COUNT
                                        ? bank_subscriber(workers[0], deposit, one_attempt)
                                        : bank_subscriber(bank.clerk, deposit, pool);
    lock_deposits();
    publish_three();
    await_warning("busy");
    pause_briefly(subscriber);
    const long tries = rig_logged("wait: the database is busy");
    assert_eventually(rig_logged("wait: the database is busy") > tries + 3);
    store_run(bank.own, "COMMIT");
    assert_three_in_order();
    bank_close();
}
END_TEST

/* Returns once the handler's first try waits for the lock. */
static warren_subscriber *subscriber_in_a_long_try(int transport) {
    bank_open(ON_POSTGRES, transport);
    const struct store store = store_open(ON_POSTGRES);
    warren_process *worker =
        bank_worker_on(store, &(warren_database_options){.without_relay = true});
    store_run(store, "SET lock_timeout = 200");
    warren_subscriber *subscriber = bank_subscriber(worker, deposit, one_attempt);
    lock_deposits();
    publish_three();
    assert_eventually(tally_count(&bank.runs) > 0);
    return subscriber;
}

START_TEST(a_pause_during_a_try_keeps_the_order) {
    pause_briefly(subscriber_in_a_long_try(_i));
    assert_eventually(tally_count(&bank.runs) > 2);
    store_run(bank.own, "COMMIT");
    assert_three_in_order();
    bank_close();
}
END_TEST

START_TEST(a_lasting_pause_that_begins_during_a_try_gives_the_message_back) {
    warren_listener_pause(warren_subscriber_listener(subscriber_in_a_long_try(_i)));
    assert_eventually(rig_logged("wait: the database is busy"));
    store_run(bank.own, "COMMIT");
    bank_subscriber(bank_worker(), deposit, one_attempt);
    assert_eventually(bank_total() == 6);
    bank_close();
}
END_TEST

static void close_own_process(void *process) {
    warren_process_close(process);
}

START_TEST(a_process_that_closes_itself_gives_a_waiting_message_back) {
    bank_open(ON_SQLITE, ON_MEMORY);
    warren_process *worker = impatient_worker();
    bank_subscriber(worker, deposit, one_attempt);
    lock_deposits();
    publish_three();
    assert_eventually(rig_logged("wait: the database is busy"));
    warren_process_post(worker, close_own_process, worker, NULL);
    assert_eventually(rig_queue_length(bank.node, "q.deposits") == 3);
    store_run(bank.own, "COMMIT");
    warren_node_close(bank.node);
}
END_TEST

/* ---- Requests whose callers give up ---- */

static void call_until_the_deadline(void) {
    ck_assert_ptr_null(warren_call(bank.client, "deposit", bank_message(1, "a", NULL),
                                   &(warren_call_options){.timeout_ms = 100}, &error));
    ck_assert_int_eq(error.code, 408);
}

/* A server starts no other request while one waits for the database. */
static void await_the_end_of_the_wait(void) {
    warren_message *pong = warren_call(bank.client, "ping", NULL, NULL, &error);
    assert_ok(pong, &error);
    warren_message_release(pong);
}

/* It has the same id, which the request that was given up must have left unused. */
static void assert_only_a_repeat_has_an_effect(void) {
    warren_message *reply =
        warren_call(bank.client, "deposit", bank_message(10, "a", NULL), NULL, &error);
    assert_ok(reply, &error);
    warren_message_release(reply);
    ck_assert_int_eq(bank_total(), 10);
}

START_TEST(a_request_waits_until_its_deadline_and_then_has_no_effect) {
    bank_open(_i, ON_MEMORY);
    rig_server(impatient_worker(), "bank", operations, NULL);
    lock_deposits();
    call_until_the_deadline();
    await_the_end_of_the_wait();
    store_run(bank.own, "COMMIT");
    assert_only_a_repeat_has_an_effect();
    bank_close();
}
END_TEST

START_TEST(a_request_whose_deadline_passes_during_its_begin_does_not_run) {
    bank_open(_i, ON_MEMORY);
    rig_server(bank_worker(), "bank", operations, NULL);
    store_run(bank.own, _i == ON_SQLITE ? "BEGIN IMMEDIATE" : "BEGIN; LOCK warren_inbox");
    call_until_the_deadline();
    warren_sleep(GLANCE_MS, NULL); /* The deadline that travels is rounded up. */
    store_run(bank.own, "COMMIT");
    assert_only_a_repeat_has_an_effect();
    ck_assert_int_eq(tally_count(&bank.runs), 1);
    bank_close();
}
END_TEST

START_TEST(a_request_that_is_cancelled_while_it_waits_has_no_effect) {
    bank_open(_i % ENGINE_COUNT, _i / ENGINE_COUNT);
    rig_server(impatient_worker(), "bank", operations, NULL);
    lock_deposits();
    warren_future *call =
        warren_call_future(bank.client, "deposit", bank_message(1, "a", NULL),
                           &(warren_call_options){.timeout_ms = 2 * PATIENCE_MS}, &error);
    assert_eventually(rig_logged("wait: the database is busy"));
    warren_future_cancel(call);
    warren_future_release(call);
    await_the_end_of_the_wait();
    assert_eventually(rig_logged("was cancelled while it waited for the database"));
    store_run(bank.own, "COMMIT");
    assert_only_a_repeat_has_an_effect();
    bank_close();
}
END_TEST

/* ---- Refusals ---- */

/* Storing a reply is the only update of the inbox's reply_body. */
START_TEST(a_refusal_waits_to_be_stored_and_its_handler_does_not_run_again) {
    bank_open(ON_POSTGRES, ON_MEMORY);
    rig_server(bank_worker(), "bank", operations, NULL);
    store_run(bank.own, "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS "
                        "'BEGIN RAISE deadlock_detected; END'; "
                        "CREATE TRIGGER fail AFTER UPDATE OF reply_body ON warren_inbox "
                        "FOR EACH ROW EXECUTE FUNCTION fail()");
    warren_future *call =
        warren_call_future(bank.client, "deposit", bank_message(-1, "a", NULL), NULL, &error);
    await_warning("busy");
    store_run(bank.own, "DROP TRIGGER fail ON warren_inbox");
    ck_assert(!warren_future_wait(call, PATIENCE_MS, &error));
    ck_assert_int_eq(error.code, 409);
    warren_future_release(call);
    warren_error copy = {0};
    ck_assert_ptr_null(
        warren_call(bank.client, "deposit", bank_message(1, "a", NULL), NULL, &copy));
    ck_assert_int_eq(copy.code, 409);
    ck_assert_int_eq(tally_count(&bank.runs), 1);
    bank_close();
}
END_TEST

/* ---- Full ---- */

static void make_room(void *store) {
    store_run(*(struct store *)store, "PRAGMA max_page_count = 1000000");
}

START_TEST(messages_wait_for_room_in_sqlite) {
    bank_open(ON_SQLITE, ON_RABBITMQ);
    store_run(bank.own, "CREATE TABLE files (data BLOB)");
    const struct store store = store_open(ON_SQLITE);
    store_run(store, "PRAGMA max_page_count = 100");
    warren_process *worker = bank_worker_on(store, NULL);
    bank_subscriber(worker, deposit, one_attempt);
    bank_publish(1, "a", "grow");
    publish_three();
    await_warning("full");
    ck_assert_int_eq(bank_total(), 0);
    warren_process_post(worker, make_room, &bank.stores[0], NULL);
    assert_three_in_order();
    bank_close();
}
END_TEST

/* The server raises the error that it has for a full disk, a deadlock, and so on. A deferred
 * trigger raises it from the COMMIT. */
START_TEST(messages_wait_while_postgres_raises_a_passing_error) {
    static const struct {
        const char *condition;
        const char *when;
        const char *cause;
    } cases[] = {
        {"disk_full", "IMMEDIATE", "full"},
        {"deadlock_detected", "IMMEDIATE", "busy"},
        {"serialization_failure", "DEFERRED", "busy"},
        {"read_only_sql_transaction", "IMMEDIATE", "away"},
    };
    bank_open(ON_POSTGRES, ON_MEMORY);
    store_run(bank.own,
              "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE %s; END'; "
              "CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON deposits DEFERRABLE INITIALLY %s "
              "FOR EACH ROW EXECUTE FUNCTION fail()",
              cases[_i].condition, cases[_i].when);
    bank_subscriber(bank_worker(), deposit, one_attempt);
    publish_three();
    assert_eventually(tally_count(&bank.runs) > 3 && rig_logged(cases[_i].cause));
    store_run(bank.own, "DROP TRIGGER fail ON deposits");
    assert_three_in_order();
    bank_close();
}
END_TEST

static void overdo_it(warren_delivery *delivery, void *statement) {
    store_try(store_current(), "%s", (const char *)statement);
    warren_sleep(GLANCE_MS, NULL);
    store_try(store_current(), "SELECT 1");
}

START_TEST(a_limit_that_the_handler_itself_passes_is_no_outage) {
    static const char *const statements[] = {
        ("SET LOCAL work_mem = 64; SET LOCAL temp_file_limit = 1; "
         "SELECT count(*) FROM generate_series(1, 100000)"),
        "SET LOCAL statement_timeout = 1; SELECT pg_sleep(10)",
        "SET LOCAL idle_in_transaction_session_timeout = 1",
    };
    bank_open(ON_POSTGRES, ON_MEMORY);
    bank_subscriber(
        bank_worker(), overdo_it,
        (warren_subscriber_options){.state = (void *)statements[_i], .retry.attempts = 1});
    bank_publish(1, "a", NULL);
    ck_assert_ptr_nonnull(
        strstr(bank_await_dead("deposits", 1), _i ? "timeout" : "temp_file_limit"));
    bank_close();
}
END_TEST

static void close_cursors(void *store) {
    store_run(*(struct store *)store, "CLOSE ALL");
}

/* A cancel can interrupt a begin too, but a cursor with the name of Warren's does so every time. */
START_TEST(a_begin_that_fails_half_way_leaves_no_transaction_open) {
    bank_open(ON_POSTGRES, ON_MEMORY);
    const struct store store = store_open(ON_POSTGRES);
    store_run(store, "DECLARE warren_guard CURSOR WITH HOLD FOR SELECT 1");
    warren_process *worker = bank_worker_on(store, NULL);
    bank_subscriber(worker, deposit, one_attempt);
    publish_three();
    assert_eventually(rig_logged("already exists"));
    warren_process_post(worker, close_cursors, &bank.stores[0], NULL);
    assert_three_in_order();
    bank_close();
}
END_TEST

/* ---- Away ---- */

static bool set_up_at_the_third_try(warren_database *database, void *tries, warren_error *failure) {
    ck_assert_int_eq(PQtransactionStatus(warren_postgres_connection(database)), PQTRANS_IDLE);
    return tally_add(tries) == 3 || warren_error_set(failure, 500, NULL, "not yet");
}

START_TEST(messages_wait_for_postgres_and_the_connection_is_set_up_again) {
    static struct tally reconnected;
    bank_open(ON_POSTGRES, ON_RABBITMQ);
    const struct store store = store_open_through_proxy(&proxy);
    store_run(bank.own, "ALTER SCHEMA %s RENAME TO moved%s; SET search_path = moved%s",
              test_space(), test_space(), test_space());
    store_run(store, "SET search_path = moved%s", test_space());
    bank_subscriber(
        bank_worker_on(store, &(warren_database_options){.reconnected = set_up_at_the_third_try,
                                                         .state = &reconnected}),
        deposit, one_attempt);
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
    publish_three();
    await_warning("away");
    proxy_refuse(proxy, false);
    assert_three_in_order();
    ck_assert_int_eq(tally_count(&reconnected), 3);
    assert_eventually(store_integer(bank.own, "SELECT count(*) FROM warren_outbox") == 0);
    bank_close();
    proxy_close(proxy);
}
END_TEST

/* The COMMIT waits for a lock, so that the test can drop its answer. */
START_TEST(a_commit_whose_answer_is_lost_has_one_effect_and_its_reply) {
    bank_open(ON_POSTGRES, ON_MEMORY);
    store_run(
        bank.own,
        "CREATE TABLE gate (); CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN LOCK gate; RETURN NULL; END'; "
        "CREATE CONSTRAINT TRIGGER pass AFTER INSERT ON deposits DEFERRABLE INITIALLY DEFERRED "
        "FOR EACH ROW EXECUTE FUNCTION pass()");
    rig_server(bank_worker_on(store_open_through_proxy(&proxy), NULL), "bank", operations, NULL);
    store_run(bank.own, "BEGIN; LOCK gate");
    warren_future *reply =
        warren_call_future(bank.client, "deposit", bank_message(10, NULL, NULL), NULL, &error);
    assert_eventually(store_integer(bank.own, "SELECT count(*) FROM pg_locks "
                                              "WHERE relation = 'gate'::regclass AND NOT granted"));
    proxy_stall(proxy, PROXY_TO_CLIENT);
    store_run(bank.own, "COMMIT");
    assert_eventually(bank_total() == 10);
    proxy_cut(proxy);
    proxy_stall(proxy, PROXY_NEITHER);
    assert_ok(warren_future_wait(reply, PATIENCE_MS, &error), &error);
    ck_assert_str_eq(warren_message_data(warren_future_result(reply)), "1");
    warren_future_release(reply);
    ck_assert_int_eq(bank_total(), 10);
    bank_close();
    proxy_close(proxy);
}
END_TEST

START_TEST(messages_wait_while_their_process_has_no_database) {
    bank_open(_i, ON_MEMORY);
    warren_process *worker = rig_process(bank.node, "worker");
    bank.stores[bank.store_count++] = store_open(_i);
    warren_database *database = store_attach(bank.stores[0], worker, NULL);
    bank_subscriber(worker, deposit, one_attempt);
    warren_database_close(database);
    publish_three();
    assert_eventually(rig_logged("has no open database"));
    store_attach(bank.stores[0], worker, NULL);
    assert_three_in_order();
    bank_close();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("outage");
    TCase *tests = test_case(suite, "outage");
    add_on_both_databases(tests, messages_wait_for_a_lock_without_blocking_their_process);
    add_on_both_databases(tests, a_request_waits_until_its_deadline_and_then_has_no_effect);
    add_on_both_databases(tests, a_request_whose_deadline_passes_during_its_begin_does_not_run);
    tcase_add_loop_test(tests, a_request_that_is_cancelled_while_it_waits_has_no_effect, 0,
                        ENGINE_COUNT * TRANSPORT_COUNT);
    add_on_both_databases(tests, messages_wait_while_their_process_has_no_database);
    add_on_both_databases(tests, a_pool_keeps_the_order_of_a_key_while_it_waits);
    tcase_add_loop_test(tests, a_close_or_a_pause_gives_a_waiting_message_back, 0, 2);
    tcase_add_loop_test(tests, a_pause_between_two_tries_keeps_the_order, 0, 2 * TRANSPORT_COUNT);
    tcase_add_loop_test(tests, a_pause_during_a_try_keeps_the_order, 0, TRANSPORT_COUNT);
    tcase_add_loop_test(tests, a_lasting_pause_that_begins_during_a_try_gives_the_message_back, 0,
                        TRANSPORT_COUNT);
    tcase_add_test(tests, a_process_that_closes_itself_gives_a_waiting_message_back);
    tcase_add_test(tests, a_refusal_waits_to_be_stored_and_its_handler_does_not_run_again);
    tcase_add_test(tests, messages_wait_for_room_in_sqlite);
    tcase_add_loop_test(tests, messages_wait_while_postgres_raises_a_passing_error, 0, 4);
    tcase_add_loop_test(tests, a_limit_that_the_handler_itself_passes_is_no_outage, 0, 3);
    tcase_add_test(tests, a_begin_that_fails_half_way_leaves_no_transaction_open);
    tcase_add_test(tests, messages_wait_for_postgres_and_the_connection_is_set_up_again);
    tcase_add_test(tests, a_commit_whose_answer_is_lost_has_one_effect_and_its_reply);
    return suite;
}
