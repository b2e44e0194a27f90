/* A private broker that raises a memory or disk alarm, or times out a consumer. */
#include "channel/node.h"
#include "core/clock.h"
#include "core/container.h"
#include "core/message.h"
#include "core/text.h"
#include "support/broker.h"
#include "support/outage.h"
#include "support/roll.h"
#include "support/shortcuts.h"

#include <stdlib.h>
#include <string.h>

enum { SHORT_MS = 300, BUFFER = 8, BACKLOG = 200, CODE_SIZE = 1024 };

static struct broker *broker;

static void open_broker(void) {
    broker = broker_open(&(struct broker_options){.production = test_is_production()});
}

static void close_broker(void) {
    broker_close(broker);
}

static warren_node *open_node(const warren_node_options *options) {
    return eager_node(broker_url(broker, 1), options);
}

/* The broker says nothing until a connection publishes. */
static void run_into_alarm(warren_node *node, warren_publisher *feeler, const char *words) {
    warren_error cause = {0};
    assert_eventually(warren_node_get_state(node, &cause) == WARREN_NODE_BLOCKED ||
                      !warren_publish(feeler, "nowhere", NULL, NULL, NULL));
    assert_error(&cause, WARREN_FULL, words);
}

START_TEST(publish_declare_and_close_end_by_their_deadlines_in_a_memory_alarm) {
    warren_node *node =
        open_node(&(warren_node_options){.timeout_ms = SHORT_MS, .close_timeout_ms = SHORT_MS});
    warren_node *patient = open_node(NULL);
    warren_error error = {0};
    const warren_publisher_options options = {.timeout_ms = SHORT_MS, .max_messages = BUFFER};
    warren_publisher *publisher = NULL;
    assert_eventually((publisher = warren_publisher_open(warren_basic(node), "n", &options, NULL)));
    warren_publisher *feeler = NULL;
    assert_eventually((feeler = warren_publisher_open(warren_basic(node), "n", NULL, NULL)));
    struct roll roll;
    roll_init(&roll, BACKLOG);
    subscribe_with(patient, "later", roll_note, &(warren_subscriber_options){.state = &roll});
    warren_publisher *waiter = numbers_publisher(patient, "later", NULL);

    broker_ctl(broker, 1, "set_vm_memory_high_watermark", "0", NULL);
    run_into_alarm(node, feeler, "memory");
    run_into_alarm(patient, waiter, "memory");
    while (roll_publish(&roll, waiter))
        continue;
    const instant start = clock_now();

    const warren_publish_options impatient = {.never_wait = true};
    while (warren_publish(publisher, NULL, NULL, &impatient, &error))
        continue;
    assert_error(&error, WARREN_FULL, "8 messages");
    ck_assert(!warren_publisher_flush(publisher, &error));
    ck_assert_msg(strstr(error.message, "stopped reading (low on memory)"), "%s", error.message);
    ck_assert(!warren_queue_declare(plain_queue(node, "work", NULL), &error));
    ck_assert_msg(strstr(error.message, "stopped reading (low on memory)"), "%s", error.message);
    ck_assert(!warren_subscriber_open(warren_basic(node), "n", NULL, NULL, &error));
    assert_error(&error, WARREN_TIMEOUT, "stopped reading");
    ck_assert(!warren_call(rig_client(warren_basic(node), "oracle"), "ask", NULL,
                           &(warren_call_options){.timeout_ms = SHORT_MS}, &error));
    assert_error(&error, WARREN_TIMEOUT, "stopped reading");
    /* Each of these waits for room, which only the timeout of an earlier one can make. */
    for (int i = 0; i < 2 * BUFFER; i++)
        if (!warren_publish(publisher, NULL, NULL, NULL, &error))
            assert_error(&error, WARREN_FULL, "");
    ck_assert(!warren_publisher_flush(publisher, &error));
    warren_node_close(node);
    ck_assert_int_lt(clock_now(), clock_add_ms(start, PATIENCE_MS / 2));

    ck_assert_int_eq(roll.confirmed, 0);
    broker_ctl(broker, 1, "set_vm_memory_high_watermark", "0.4", NULL);
    await_state(patient, WARREN_NODE_CONNECTED);
    ck_assert_int_eq(roll_await_missing(&roll), 0);
    ck_assert_int_eq(roll.confirmed, BACKLOG);
    warren_node_close(patient);
    roll_destroy(&roll);
}

START_TEST(with_separate_publishing_a_subscriber_drains_in_a_disk_alarm) {
    warren_node *node = open_node(&(warren_node_options){.separate_publishing = true});
    warren_queue *queue = plain_queue(node, "work", NULL);
    warren_subscriber *subscriber =
        numbers_puller(node, "n", &(warren_subscriber_options){.queue = queue, .prefetch = 1});
    warren_publisher *publisher = numbers_publisher(node, "n", NULL);
    numbers_publish(publisher, NULL, 1, BACKLOG);
    static const warren_operation keeping[] = {{.name = "ask", .handler = keep_request}, {0}};
    struct kept_requests kept = {0};
    rig_server(warren_basic(node), "oracle", keeping, &kept);
    warren_future *call =
        warren_call_future(rig_client(warren_basic(node), "oracle"), "ask", NULL, NULL, NULL);
    tally_await(&kept.count, 1);
    broker_ctl(broker, 1, "set_disk_free_limit", "1000000GB", NULL);
    run_into_alarm(node, publisher, "disk");
    warren_future_cancel(call); /* Its notice is a message too. */
    warren_future *held_up =
        warren_publish_future(publisher, NULL, warren_message_from_text("0"), NULL, NULL);

    numbers_expect(subscriber, 1, BACKLOG);
    ck_assert_uint_eq(stats_of(queue).messages, 0);
    ck_assert(!warren_future_is_done(held_up));
    broker_ctl(broker, 1, "set_disk_free_limit", "50MB", NULL);
    numbers_expect(subscriber, 0, 0);
    await_state(node, WARREN_NODE_CONNECTED);
    warren_reply(kept.requests[0], NULL);
    warren_future_release(call);
    warren_future_release(held_up);
    warren_node_close(node);
}

static void tell_queue(const char *verb, const warren_queue *queue) {
    char code[CODE_SIZE];
    text_format(code, sizeof code,
                "{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<\"/\">>, queue, <<\"%s\">>)), "
                "sys:%s(amqqueue:get_pid(Q)).",
                warren_queue_name(queue), verb);
    broker_ctl(broker, 1, "eval", code, NULL);
}

START_TEST(a_queue_that_withholds_its_confirms_holds_up_no_other_sender) {
    warren_node *node = open_node(&(warren_node_options){.pool_size = 1});
    warren_queue *queue = plain_queue(node, "stuck", NULL);
    warren_error error = {0};
    assert_ok(warren_queue_declare(queue, &error) && warren_queue_bind(queue, NULL, "n", &error),
              &error);
    warren_publisher *stuck = numbers_publisher(node, "n", NULL);
    warren_publisher *other = numbers_publisher(node, "other", NULL);
    tell_queue("suspend", queue);
    warren_future *held_up = warren_publish_future(stuck, NULL, NULL, NULL, &error);
    numbers_publish(other, NULL, 1, 10);
    ck_assert(!warren_future_is_done(held_up));

    tell_queue("resume", queue);
    assert_ok(warren_future_wait(held_up, PATIENCE_MS, &error), &error);
    assert_eventually(warren_node_get_stats(node).channels <= 2);
    warren_future_release(held_up);
    warren_node_close(node);
}

static void send_part(warren_request *request, void *state) {
    warren_reply_part(request, NULL, PATIENCE_MS, NULL);
    warren_sleep(SHORT_MS, NULL);
    warren_reply(request, NULL);
}

static warren_message *request_from_a_node_that_has_left(const char *operation) {
    warren_message *request = warren_message_from_text("");
    message_set_text(request, PROPERTY_TYPE, operation);
    message_set_text(request, PROPERTY_REPLY_TO, STALE_DIRECT_ADDRESS);
    warren_message_set_header_integer(request, "part-credit", 1);
    return request;
}

struct stale_requests {
    const char *operation;
    bool separate_publishing;
    bool packed;
    int count;
    warren_publisher *publisher;
};

/* On the I/O thread, which makes them all ready together. */
static void publish_stale(void *argument) {
    const struct stale_requests *stale = argument;
    for (int i = 0; i < stale->count; i++)
        ck_assert(warren_publish(stale->publisher, NULL,
                                 request_from_a_node_that_has_left(stale->operation), NULL, NULL));
}

static struct stale_requests stale_kinds[] = {
    {"ask", .count = 1},
    {"ask", .count = 1, .separate_publishing = true},
    {"ask", .count = 2, .packed = true},
    {"stream", .count = 1},
};

START_TEST(a_reply_to_a_node_that_has_left_does_not_circle) {
    static const warren_operation operations[] = {
        {.name = "ask", .handler = agree},
        {.name = "stream", .handler = send_part, .streams = true},
        {0},
    };
    struct stale_requests *stale = &stale_kinds[_i];
    warren_node *worker =
        open_node(&(warren_node_options){.separate_publishing = stale->separate_publishing});
    warren_node *caller = open_node(NULL);
    rig_server(warren_basic(worker), "oracle", operations, NULL);
    warren_queue *queue = warren_queue_open(caller, WARREN_SERVICE_QUEUE, "oracle", NULL, NULL);
    stale->publisher = numbers_publisher(
        caller, NULL, &(warren_publisher_options){.queue = queue, .packed = stale->packed});
    loop_call(&caller->loop, publish_stale, stale);
    warren_error error = {0};
    assert_ok(warren_publisher_flush(stale->publisher, &error), &error);

    warren_rpc_client *client = rig_client(warren_basic(caller), "oracle");
    assert_ok(warren_call_json(client, "ask", json_object(), NULL, &error), &error);
    assert_eventually((rig_logged("cannot be answered") > 0) == stale->packed);
    /* RabbitMQ 3.10 closes the connection once for each reply, and 4.2 not at all. */
    ck_assert_uint_le(warren_node_get_stats(worker).connections, 3);
    warren_node_close(worker);
    assert_eventually(stats_of(queue).consumers == 0);
    /* The call can overtake a redelivery, which the close then returns. The next worker ends it. */
    for (int round = 0; round < 2 && stats_of(queue).messages; round++) {
        worker = open_node(NULL);
        rig_server(warren_basic(worker), "oracle", operations, NULL);
        assert_ok(warren_call_json(client, "ask", json_object(), NULL, &error), &error);
        warren_node_close(worker);
        assert_eventually(stats_of(queue).consumers == 0);
    }
    ck_assert_uint_eq(stats_of(queue).messages, 0);
    warren_node_close(caller);
}

/* The last test, since it leaves the broker impatient. */
START_TEST(a_consumer_timeout_is_reported_and_repaired) {
    broker_ctl(broker, 1, "eval",
               "application:set_env(rabbit, consumer_timeout, 500), "
               "application:set_env(rabbit, channel_tick_interval, 100).",
               NULL);
    warren_node *node = open_node(NULL);
    warren_queue *queue = plain_queue(node, "work", NULL);
    warren_subscriber *subscriber =
        numbers_puller(node, "n", &(warren_subscriber_options){.queue = queue});
    numbers_publish(numbers_publisher(node, "n", NULL), NULL, 1, 1);
    warren_delivery *overdue = numbers_pull(subscriber, 1);
    warren_delivery *again = numbers_pull(subscriber, 1);
    ck_assert(warren_delivery_is_redelivered(again));
    warren_ack(overdue);
    warren_ack(again);
    assert_eventually(rig_logged("timed out"));
    assert_eventually(stats_of(queue).consumers == 1);
    ck_assert_int_eq(rig_logged("unknown delivery tag"), 0);
    ck_assert_uint_eq(warren_node_get_stats(node).connections, 1);
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("alarm");
    TCase *tests = test_case(suite, "alarms");
    tcase_add_unchecked_fixture(tests, open_broker, close_broker);
    tcase_add_test(tests, publish_declare_and_close_end_by_their_deadlines_in_a_memory_alarm);
    tcase_add_test(tests, with_separate_publishing_a_subscriber_drains_in_a_disk_alarm);
    if (getenv("WARREN_TEST_LONG"))
        tcase_add_test(tests, a_queue_that_withholds_its_confirms_holds_up_no_other_sender);
    tcase_add_loop_test(tests, a_reply_to_a_node_that_has_left_does_not_circle, 0,
                        LENGTH_OF(stale_kinds));
    tcase_add_test(tests, a_consumer_timeout_is_reported_and_repaired);
    return suite;
}
