/* Many threads, stalled confirms, and the stated limits. */
#include "core/limits.h"
#include "support/outage.h"
#include "support/roll.h"
#include "support/shortcuts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 8, DELIVERIES = 100000, BATCH = 16, PUBLISHERS = 40, POOL_SIZE = 4, EACH = 25 };

struct crew {
    struct roll roll;
    warren_publisher *publisher;
    warren_subscriber *subscriber;
};

/* Newest first, so that the acknowledgements of all threads interleave. */
static void publish_or_settle(int index, void *state) {
    struct crew *crew = state;
    while (index == THREADS && roll_publish(&crew->roll, crew->publisher))
        continue;
    int64_t give_up = test_patience();
    while (index < THREADS && crew->roll.handled < crew->roll.size) {
        warren_delivery *batch[BATCH];
        size_t count = warren_pull_many(crew->subscriber, batch, 1, BATCH, GLANCE_MS, NULL);
        if (count)
            give_up = test_patience();
        else
            ck_assert(test_pause_before(give_up));
        while (count--) {
            roll_note(batch[count], &crew->roll);
            warren_ack(batch[count]);
        }
    }
}

START_TEST(eight_threads_settle_each_delivery_once) {
    warren_node *node = rig_node(_i, NULL);
    warren_queue *queue = plain_queue(node, "work", NULL);
    struct crew crew = {
        .publisher = numbers_publisher(node, "n", NULL),
        .subscriber = numbers_puller(
            node, "n", &(warren_subscriber_options){.queue = queue, .prefetch = 1024}),
    };
    const bool is_quick = _i == ON_MEMORY || getenv("WARREN_TEST_LONG");
    roll_init(&crew.roll, is_quick ? DELIVERIES : DELIVERIES / 5);
    run_on_threads(THREADS + 1, publish_or_settle, &crew);
    ck_assert_int_eq(roll_await_missing(&crew.roll), 0);
    ck_assert_int_eq(crew.roll.confirmed, crew.roll.size);
    ck_assert_int_eq(crew.roll.duplicates, 0);

    /* Whatever was not acknowledged would now be back in the queue. */
    warren_subscriber_close(crew.subscriber);
    ck_assert_uint_eq(stats_of(queue).messages, 0);
    ck_assert_int_eq(rig_logged("stopped consuming"), 0);
    warren_node_close(node);
    roll_destroy(&crew.roll);
}

START_TEST(stalled_confirms_take_few_channels_and_all_resolve_when_they_flow) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *node =
        rig_node_at(proxy_url(proxy), &(warren_node_options){.pool_size = POOL_SIZE});
    warren_node *bystander = rig_node(ON_RABBITMQ, NULL);
    struct roll roll;
    roll_init(&roll, (long)PUBLISHERS * (EACH + 1));
    subscribe_with(bystander, "n", roll_note, &(warren_subscriber_options){.state = &roll});
    warren_publisher *publishers[PUBLISHERS];
    for (int i = 0; i < PUBLISHERS; i++) {
        publishers[i] = numbers_publisher(node, "n", NULL);
        roll_publish(&roll, publishers[i]);
    }
    ck_assert_int_eq(roll_await_missing(&roll), 0);

    proxy_stall(proxy, PROXY_TO_CLIENT);
    for (int i = 0; roll_publish(&roll, publishers[i % PUBLISHERS]); i++)
        continue;
    assert_eventually(roll.handled > PUBLISHERS);
    ck_assert_int_eq(roll.confirmed + roll.failed, PUBLISHERS);
    ck_assert_uint_le(warren_node_get_stats(node).channels, 2UL * (POOL_SIZE + 1));

    proxy_stall(proxy, PROXY_NEITHER);
    ck_assert_int_eq(roll_await_missing(&roll), 0);
    ck_assert_int_eq(roll.confirmed, roll.size);
    ck_assert_int_eq(roll.duplicates, 0);
    warren_node_close(node);
    warren_node_close(bystander);
    proxy_close(proxy);
    roll_destroy(&roll);
}

static json_t *nest(int depth) {
    json_t *value = json_null();
    while (depth--)
        value = json_pack("[o]", value);
    return value;
}

static warren_message *with_headers_of(size_t size) {
    char value[1024] = {0};
    memset(value, 'x', sizeof value - 1);
    warren_message *message = warren_message_from_text("");
    for (size_t i = 0; i < size / sizeof value; i++) {
        char name[sizeof "h18446744073709551615"];
        snprintf(name, sizeof name, "h%zu", i);
        warren_message_set_header(message, name, value);
    }
    return message;
}

/* The broker is away, so none of these refusals can have waited for it. */
START_TEST(what_is_past_a_limit_is_refused_without_the_broker) {
    enum { BODY_SIZE = 1000, CALLS = 3 };
    static const char body[BODY_SIZE + 1];
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    proxy_refuse(proxy, true);
    warren_node *node =
        eager_node(proxy_url(proxy),
                   &(warren_node_options){.start_offline = true, .max_body_size = BODY_SIZE});
    warren_error error = {0};
    warren_subscriber *subscriber = numbers_puller(node, "n", NULL);
    warren_publisher *publisher = numbers_publisher(node, "n", NULL);
    const struct {
        warren_message *within, *past;
        const char *words;
    } limits[] = {
        {warren_message_from_bytes(body, BODY_SIZE, NULL),
         warren_message_from_bytes(body, BODY_SIZE + 1, NULL), "1001 bytes; the limit is 1000"},
        {with_headers_of(LIMIT_HEADERS_SIZE * 15 / 16), with_headers_of(LIMIT_HEADERS_SIZE),
         "the limit is 65536"},
        {warren_message_from_json(nest(LIMIT_JSON_DEPTH)),
         warren_message_from_json(nest(LIMIT_JSON_DEPTH + 1)), "over 128 levels"},
    };
    for (size_t i = 0; i < 3; i++) {
        assert_ok(warren_publish(publisher, NULL, limits[i].within, NULL, &error), &error);
        ck_assert(!warren_publish(publisher, NULL, limits[i].past, NULL, &error));
        assert_error(&error, WARREN_TOO_LARGE, limits[i].words);
    }
    warren_rpc_client *client = warren_rpc_client_open(
        warren_basic(node), "oracle", &(warren_rpc_client_options){.max_calls = CALLS}, &error);
    struct outcome outcome = {0};
    for (int i = 0; i < CALLS; i++)
        call_into(client, "ask", &outcome);
    ck_assert(!warren_call(client, "ask", NULL, NULL, &error));
    assert_error(&error, WARREN_FULL, "3 calls");

    outage_finish(proxy, node);
    tally_await(&outcome.done, CALLS);
    for (size_t i = 0; i < 3; i++)
        ck_assert(warren_ack(warren_pull(subscriber, PATIENCE_MS, &error)));
    warren_node_close(node);
    proxy_close(proxy);
}

START_TEST(a_body_past_the_receivers_limit_fails_alone) {
    warren_node *sender = rig_node(_i, NULL);
    warren_node *receiver = rig_node(_i, &(warren_node_options){.max_body_size = 3});
    struct tally handled = {0};
    subscribe_with(receiver, "n", numbers_count_in_order,
                   &(warren_subscriber_options){.state = &handled});
    warren_publisher *publisher = numbers_publisher(sender, "n", NULL);
    numbers_publish(publisher, NULL, 1000, 1000);
    numbers_publish(publisher, NULL, 1, 2);
    tally_await(&handled, 2);
    assert_eventually(rig_logged("4 bytes; the limit is 3"));
    warren_node_close(receiver);
    warren_node_close(sender);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pressure");
    TCase *tests = test_case(suite, "load");
    add_on_both_transports(tests, eight_threads_settle_each_delivery_once);
    tcase_add_test(tests, stalled_confirms_take_few_channels_and_all_resolve_when_they_flow);
    tests = test_case(suite, "limits");
    tcase_add_test(tests, what_is_past_a_limit_is_refused_without_the_broker);
    add_on_both_transports(tests, a_body_past_the_receivers_limit_fails_alone);
    return suite;
}
