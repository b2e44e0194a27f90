/* How a relay drains the outbox: the order, the confirms, and rows that cannot be sent. */
#include "core/container.h"
#include "core/text.h"
#include "database/store.h"
#include "support/broker.h"
#include "support/proxy.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_RELAYS = 3 };

static warren_error error;
static warren_node *node;
static struct store own; /* Stands for another program. */
static struct store stores[MOST_RELAYS];
static size_t store_count;
static warren_subscriber *reader;
static char last_id[NAME_SIZE];

/* No relay runs yet. */
static void open_all(int engine) {
    node = rig_node(ON_RABBITMQ, NULL);
    own = store_open(engine);
    warren_process *process = rig_process(node, "reader");
    warren_database_close(
        store_attach(own, process, &(warren_database_options){.without_relay = true}));
    reader = warren_subscriber_open(process, "#", NULL, NULL, &error);
    assert_ok(reader, &error);
}

static warren_database *start_relay(int engine, warren_node *through) {
    warren_process *process =
        warren_process_open(through, "relay", &(warren_process_options){.actor = "root"}, &error);
    stores[store_count] = store_open(engine);
    return store_attach(stores[store_count++], process, NULL);
}

static void close_all(void) {
    warren_node_close(node);
    store_close(own);
    for (size_t i = 0; i < store_count; i++)
        store_close(stores[i]);
}

static void insert(struct store store, long number) {
    store_run(store, "INSERT INTO warren_outbox (topic, body) VALUES ('number', '%ld')", number);
}

static void insert_many(const char *kind, const char *topic, long count) {
    store_run(own,
              "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n "
              "< %ld) "
              "INSERT INTO warren_outbox (kind, topic, body) SELECT '%s', '%s', n FROM numbers "
              "ORDER BY n",
              count, kind, topic);
}

static long rows_that_wait(void) {
    return store_integer(own, "SELECT count(*) FROM warren_outbox WHERE error IS NULL");
}

static long next_number(void) {
    warren_delivery *delivery = warren_pull(reader, PATIENCE_MS, &error);
    assert_ok(delivery, &error);
    const json_int_t number = json_integer_value(warren_delivery_json(delivery));
    text_format(last_id, sizeof last_id, "%s",
                warren_message_id(warren_delivery_message(delivery)));
    warren_ack(delivery);
    return (long)number;
}

static void assert_next(long expected) {
    const long number = next_number();
    ck_assert_int_eq(number, expected);
}

START_TEST(another_programs_row_is_sent_with_its_id_and_nothing_of_the_relays) {
    open_all(_i);
    insert(own, 1);
    text_format(last_id, sizeof last_id, "%s",
                store_text(own, "SELECT message_id FROM warren_outbox"));
    start_relay(_i, node);
    warren_delivery *delivery = warren_pull(reader, PATIENCE_MS, &error);
    assert_ok(delivery, &error);
    const warren_message *message = warren_delivery_message(delivery);
    ck_assert_str_eq(warren_message_id(message), last_id);
    ck_assert_str_eq(warren_message_content_type(message), "application/json");
    ck_assert_ptr_null(warren_message_header(message, "actor"));
    warren_ack(delivery);
    close_all();
}
END_TEST

/* A relay that only polled would need a second for each, and so outlast the test's time limit. */
START_TEST(a_relay_wakes_on_each_commit) {
    open_all(_i);
    start_relay(_i, node);
    for (long i = 1; i <= 200; i++) {
        insert(own, i);
        assert_next(i);
    }
    close_all();
}
END_TEST

START_TEST(several_relays_send_each_row_once_and_in_order) {
    enum { BACKLOG = 4500, LIVE = 100 };
    open_all(_i);
    insert_many("publish", "number", BACKLOG);
    for (int i = 0; i < MOST_RELAYS; i++)
        start_relay(_i, node);
    for (long i = BACKLOG + 1; i <= BACKLOG + LIVE; i++)
        insert(own, i);
    for (long i = 1; i <= BACKLOG + LIVE; i++)
        assert_next(i);
    assert_eventually(rows_that_wait() == 0);
    ck_assert_ptr_null(warren_pull(reader, GLANCE_MS, &error));
    close_all();
}
END_TEST

START_TEST(a_row_that_commits_after_a_higher_id_is_not_skipped) {
    open_all(ON_POSTGRES);
    start_relay(ON_POSTGRES, node);
    const struct store slow = store_open(ON_POSTGRES);
    store_run(slow, "BEGIN");
    insert(slow, 1);
    insert(own, 2);
    assert_next(2);
    insert(slow, 3);
    store_run(slow, "COMMIT");
    insert(own, 4);
    assert_next(1);
    assert_next(3);
    assert_next(4);
    store_close(slow);
    close_all();
}
END_TEST

START_TEST(a_row_stays_until_its_confirm_and_keeps_its_id) {
    open_all(_i);
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *distant =
        rig_node_at(proxy_url(proxy), &(warren_node_options){.close_timeout_ms = 100});
    start_relay(_i, distant);
    insert(own, 1);
    assert_next(1);
    assert_eventually(rows_that_wait() == 0);
    proxy_stall(proxy, PROXY_TO_CLIENT);
    insert(own, 2);
    assert_next(2);
    warren_node_close(distant);
    ck_assert_str_eq(store_text(own, "SELECT message_id FROM warren_outbox"), last_id);
    start_relay(_i, node);
    const char *id = store_text(own, "SELECT '%s'", last_id);
    assert_next(2);
    ck_assert_str_eq(last_id, id);
    proxy_close(proxy);
    close_all();
}
END_TEST

START_TEST(rows_wait_for_a_broker_that_is_away_and_the_log_says_so) {
    open_all(_i);
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    proxy_refuse(proxy, true);
    warren_node *distant = rig_node_at(
        proxy_url(proxy), &(warren_node_options){.start_offline = true, .reconnect_max_ms = 100});
    start_relay(_i, distant);
    insert(own, 1);
    assert_eventually(rig_logged("the outbox waits: the node is disconnected"));
    proxy_refuse(proxy, false);
    assert_next(1);
    warren_node_close(distant);
    proxy_close(proxy);
    close_all();
}
END_TEST

START_TEST(rows_wait_for_room_in_a_full_queue) {
    enum { COUNT = 12 };
    open_all(_i);
    warren_queue *queue = warren_queue_open(
        node, WARREN_PLAIN_QUEUE, "jobs",
        &(warren_queue_options){.max_messages = 2, .refuse_when_full = true}, &error);
    assert_ok(warren_queue_declare(queue, &error), &error);
    start_relay(_i, node);
    for (long i = 1; i <= COUNT; i++) {
        store_run(own,
                  "INSERT INTO warren_outbox (kind, topic, body) VALUES ('queue', 'jobs', '%ld')",
                  i);
        assert_eventually(rows_that_wait() == 0 || rig_logged("the outbox waits"));
    }
    ck_assert_int_gt(rows_that_wait(), 0);
    reader = warren_subscriber_open(rig_process(node, "worker"), NULL, NULL,
                                    &(warren_subscriber_options){.queue = queue}, &error);
    long sum = 0;
    for (int i = 0; i < COUNT; i++)
        sum += next_number();
    ck_assert_int_eq(sum, COUNT * (COUNT + 1) / 2);
    close_all();
}
END_TEST

START_TEST(a_named_queue_that_has_gone_is_created_again) {
    open_all(_i);
    start_relay(_i, node);
    warren_queue *queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, "jobs", NULL, &error);
    for (int round = 0; round < 2; round++) {
        uint64_t removed = 0;
        insert_many("queue", "jobs", 1);
        assert_eventually(rows_that_wait() == 0);
        assert_ok(warren_queue_delete(queue, &removed, &error), &error);
        ck_assert_int_eq(store_integer(own, "SELECT count(*) FROM warren_outbox"), 0);
    }
    close_all();
}
END_TEST

START_TEST(rows_wait_for_a_queue_whose_cluster_node_is_down) {
    struct broker *cluster = broker_open(&(struct broker_options){.nodes = 2});
    open_all(_i);
    warren_node *home = rig_node_at(broker_url(cluster, 2), NULL);
    assert_ok(warren_queue_declare(
                  warren_queue_open(home, WARREN_PLAIN_QUEUE, "jobs", NULL, &error), &error) &&
                  warren_queue_declare(
                      warren_queue_open(home, WARREN_SERVICE_QUEUE, "bank", NULL, &error), &error),
              &error);
    warren_node_close(home);
    broker_ctl(cluster, 2, "stop_app", NULL);
    warren_node *other = rig_node_at(broker_url(cluster, 1), NULL);
    store_run(own, "INSERT INTO warren_outbox (kind, destination, topic) "
                   "VALUES ('send', 'bank', 'deposit'), ('queue', NULL, 'jobs')");
    start_relay(_i, other);
    assert_eventually(rig_logged("the outbox waits") > 3);
    broker_ctl(cluster, 2, "start_app", NULL);
    assert_eventually(rows_that_wait() == 0);
    ck_assert(rig_queue_length(other, "q.jobs") == 1 && rig_queue_length(other, "rpc.bank") == 1);
    warren_node_close(other);
    broker_close(cluster);
    close_all();
}
END_TEST

START_TEST(rows_that_cannot_be_deleted_yet_are_not_sent_again) {
    open_all(_i);
    store_run(own, "%s",
              _i == ON_SQLITE
                  ? "CREATE TRIGGER keep BEFORE DELETE ON warren_outbox BEGIN SELECT RAISE(ABORT, "
                    "'kept'); END"
                  : "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE "
                    "''kept''; END'; "
                    "CREATE TRIGGER keep BEFORE DELETE ON warren_outbox EXECUTE FUNCTION keep()");
    insert(own, 1);
    start_relay(_i, node);
    assert_next(1);
    assert_eventually(rig_logged("the outbox waits: kept") > 3);
    store_run(own, "DROP TRIGGER keep %s", _i == ON_SQLITE ? "" : "ON warren_outbox");
    insert(own, 2);
    assert_next(2);
    close_all();
}
END_TEST

/* The relay's declaration would otherwise outlast the test's time limit. */
START_TEST(a_close_does_not_wait_for_a_broker_that_has_gone_silent) {
    open_all(_i);
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *distant = rig_node_at(
        proxy_url(proxy), &(warren_node_options){.timeout_ms = 600000, .close_timeout_ms = 200});
    proxy_stall(proxy, PROXY_TO_CLIENT);
    const size_t before = proxy_counts(proxy).bytes_to_broker;
    insert(own, 1);
    start_relay(_i, distant);
    assert_eventually(proxy_counts(proxy).bytes_to_broker > before);
    warren_node_close(distant);
    ck_assert_int_eq(rows_that_wait(), 1);
    proxy_close(proxy);
    close_all();
}
END_TEST

START_TEST(a_row_that_can_never_be_sent_is_set_aside_and_blocks_no_other) {
    static const struct {
        const char *columns;
        const char *values;
        const char *reason;
    } rows[] = {
        {"kind", "'shout'", "the kind \"shout\" is none of"},
        {"headers", "'{nonsense'", "the column headers is not a JSON object"},
        {"headers", "'[1]'", "the column headers is not a JSON object"},
        {"properties", "'{\"colour\": 1}'", "AMQP has no property \"colour\""},
        {"properties", "'{\"priority\": 999}'", "priority"},
        {"properties", "'{\"user_id\": \"somebody else\"}'", "user_id"},
        {"space", "'elsewhere'", "for the space \"elsewhere\""},
        {"destination", "'no.such.exchange'", "no.such.exchange"},
        {"kind", "'foreign_queue'", "number"},
        {"kind", "'send'", "needs its service"},
        {"kind, destination", "'send', 'nobody'", "no service \"nobody\""},
        {"kind, destination, dialect", "'send', 'a', 'latin'", "the dialect \"latin\""},
        {"deliver_at", "9000000000000000", "366 days"},
        {"deliver_at", "1800000000", "in seconds"},
        {"body, body_bytes", "'a', 'b'", "both body and body_bytes"},
    };
    open_all(_i);
    for (size_t i = 0; i < LENGTH_OF(rows); i++) {
        store_run(own,
                  "INSERT INTO warren_outbox (message_id, topic, %s) VALUES ('%zu', 'number', %s)",
                  rows[i].columns, i, rows[i].values);
        insert(own, (long)i);
    }
    store_run(own, "INSERT INTO warren_outbox (message_id, topic) VALUES ('long', '%0300d')", 0);
    warren_database *database = start_relay(_i, node);
    for (size_t i = 0; i < LENGTH_OF(rows); i++)
        assert_next((long)i);
    assert_eventually(rows_that_wait() == 0);
    for (size_t i = 0; i < LENGTH_OF(rows); i++) {
        const char *reason =
            store_text(own, "SELECT error FROM warren_outbox WHERE message_id = '%zu'", i);
        ck_assert_msg(strstr(reason, rows[i].reason), "row %zu: %s", i, reason);
    }
    warren_outbox_stats stats;
    assert_ok(warren_outbox_get_stats(database, &stats, &error), &error);
    ck_assert(stats.waiting == 0 && stats.set_aside == LENGTH_OF(rows) + 1 && stats.oldest_ms == 0);
    assert_eventually(rig_logged("of the outbox are set aside"));

    store_run(own, "UPDATE warren_outbox SET error = NULL, topic = 'short', body = '99' WHERE "
                   "message_id = 'long'");
    assert_next(99);
    close_all();
}
END_TEST

START_TEST(large_rows_are_sent_in_order_and_one_past_the_limit_is_set_aside) {
    const char *spaces = _i == ON_SQLITE ? "printf('%*s', " : "repeat(' ', ";
    open_all(_i);
    for (long i = 1; i <= 4; i++)
        store_run(own,
                  "INSERT INTO warren_outbox (topic, body) VALUES ('number', '%ld' || %s%d%s))", i,
                  spaces, i == 2 ? 17 << 20 : 3 << 20, _i == ON_SQLITE ? ", ''" : "");
    start_relay(_i, node);
    assert_next(1);
    assert_next(3);
    assert_next(4);
    assert_eventually(rows_that_wait() == 0);
    ck_assert_ptr_nonnull(
        strstr(store_text(own, "SELECT error FROM warren_outbox"), "the limit is"));
    close_all();
}
END_TEST

START_TEST(a_relay_goes_on_after_its_connection_was_cut) {
    struct proxy *proxy = NULL;
    open_all(ON_POSTGRES);
    stores[store_count++] = store_open_through_proxy(&proxy);
    store_attach(stores[0], rig_process(node, "relay"), NULL);
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
    insert(own, 1);
    assert_eventually(rig_logged("the outbox waits: the database is away"));
    proxy_refuse(proxy, false);
    assert_next(1);
    proxy_stall(proxy, PROXY_BOTH);
    close_all(); /* It does not wait for a server that has gone silent. */
    proxy_close(proxy);
}
END_TEST

START_TEST(the_stats_count_what_waits) {
    open_all(_i);
    insert_many("publish", "number", 3);
    store_run(own, "UPDATE warren_outbox SET created_at = created_at - 60000");
    warren_database *database = store_attach(own, rig_process(node, "idle"),
                                             &(warren_database_options){.without_relay = true});
    warren_outbox_stats stats;
    assert_ok(warren_outbox_get_stats(database, &stats, &error), &error);
    ck_assert(stats.waiting == 3 && stats.set_aside == 0);
    ck_assert(stats.oldest_ms >= 59000 && stats.oldest_ms < 600000);
    close_all();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("relay");
    TCase *tests = test_case(suite, "relay");
    add_on_both_databases(tests,
                          another_programs_row_is_sent_with_its_id_and_nothing_of_the_relays);
    add_on_both_databases(tests, a_relay_wakes_on_each_commit);
    add_on_both_databases(tests, several_relays_send_each_row_once_and_in_order);
    add_on_both_databases(tests, a_row_stays_until_its_confirm_and_keeps_its_id);
    add_on_both_databases(tests, a_row_that_can_never_be_sent_is_set_aside_and_blocks_no_other);
    add_on_both_databases(tests, large_rows_are_sent_in_order_and_one_past_the_limit_is_set_aside);
    add_on_both_databases(tests, the_stats_count_what_waits);
    tcase_add_test(tests, rows_wait_for_a_broker_that_is_away_and_the_log_says_so);
    add_on_both_databases(tests, rows_that_cannot_be_deleted_yet_are_not_sent_again);
    tcase_add_test(tests, a_named_queue_that_has_gone_is_created_again);
    tcase_add_test(tests, a_close_does_not_wait_for_a_broker_that_has_gone_silent);
    if (getenv("WARREN_TEST_LONG"))
        tcase_add_test(tests, rows_wait_for_a_queue_whose_cluster_node_is_down);
    tcase_add_test(tests, rows_wait_for_room_in_a_full_queue);
    tcase_add_test(tests, a_row_that_commits_after_a_higher_id_is_not_skipped);
    tcase_add_test(tests, a_relay_goes_on_after_its_connection_was_cut);
    return suite;
}
