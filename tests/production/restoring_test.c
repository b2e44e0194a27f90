/* Restoring long lists on a slow link, and what the state and /health say meanwhile. */
#include "production/health_page.h"
#include "support/faults.h"
#include "support/numbers.h"
#include "support/shortcuts.h"

enum {
    BINDINGS = 600,
    THREADS = 15,
    SLOW_ROUND_TRIP_MS = 1000,
    MOST_ROUND_TRIPS = 20,
    SENDERS_WAIT_MS = 5000, /* Without an answer. */
};

static warren_error error;
static struct tally connections, handled;

static void count_connected(warren_node *node, warren_node_state now, const warren_error *cause,
                            void *unused) {
    if (now != WARREN_NODE_CONNECTED)
        return;
    ck_assert_ptr_null(cause);
    tally_add(&connections);
}

static void count(warren_delivery *delivery, void *unused) {
    tally_add(&handled);
}

static const char *topic_of(const char *prefix, int number) {
    static _Thread_local char topic[NAME_SIZE];
    text_format(topic, sizeof topic, "%s.%d", prefix, number);
    return topic;
}

struct targets {
    warren_queue *queue;
    warren_subscriber *subscriber;
};

static void bind_number(const struct targets *targets, int number) {
    warren_error failure = {0};
    assert_ok(warren_queue_bind(targets->queue, NULL, topic_of("bound", number), &failure),
              &failure);
    assert_ok(warren_subscribe(targets->subscriber, topic_of("subscribed", number), &failure),
              &failure);
}

static void bind_share(int thread, void *targets) {
    for (int number = thread; number < BINDINGS; number += THREADS)
        bind_number(targets, number);
}

/* One direction is always stalled, so nothing can take more than one round trip meanwhile. */
static void pass_round_trip(struct proxy *proxy, unsigned duration_ms) {
    proxy_stall(proxy, PROXY_TO_CLIENT);
    warren_sleep(duration_ms / 2, NULL);
    proxy_stall(proxy, PROXY_TO_BROKER);
    warren_sleep(duration_ms / 2, NULL);
}

static void assert_still_restoring(warren_node *node) {
    warren_error cause = {0};
    ck_assert_int_eq(warren_node_get_state(node, &cause), WARREN_NODE_DISCONNECTED);
    assert_error(&cause, WARREN_UNREACHABLE, "still being restored");
    ck_assert_int_eq(get_page("/health"), 503);
    assert_page_has("still being restored");
    ck_assert_int_eq(get_page("/alive"), 200);
    get_page("/metrics");
    assert_page_has("\nwarren_connected 0\n");
    ck_assert_int_eq(tally_count(&connections), 1);
}

START_TEST(long_lists_come_back_in_few_round_trips_and_senders_wait_for_them) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *node =
        eager_node(proxy_url(proxy), &(warren_node_options){.on_state = count_connected});
    open_monitor(node);
    warren_queue *queue = plain_queue(node, "many", NULL);
    assert_ok(warren_queue_declare(queue, &error), &error);
    warren_subscriber *subscriber =
        warren_subscriber_open(warren_basic(node), NULL, count, NULL, &error);
    struct targets targets = {queue, subscriber};
    run_on_threads(THREADS, bind_share, &targets);
    bind_number(&targets, BINDINGS);
    warren_publisher *publisher =
        numbers_publisher(node, NULL, &(warren_publisher_options){.report_unroutable = true});

    outage_begin(proxy, node);
    warren_node *bystander = rig_node(ON_RABBITMQ, NULL);
    assert_ok(warren_queue_delete(plain_queue(bystander, "many", NULL), NULL, &error), &error);
    assert_ok(warren_publish(publisher, topic_of("bound", BINDINGS), NULL, NULL, &error), &error);
    assert_ok(warren_publish(publisher, topic_of("subscribed", BINDINGS), NULL, NULL, &error),
              &error);
    proxy_stall(proxy, PROXY_BOTH);
    proxy_refuse(proxy, false);
    while (warren_node_get_stats(node).connections < 2)
        pass_round_trip(proxy, GLANCE_MS);

    int round_trips = 0;
    for (; round_trips * SLOW_ROUND_TRIP_MS <= SENDERS_WAIT_MS; round_trips++) {
        assert_still_restoring(node);
        pass_round_trip(proxy, SLOW_ROUND_TRIP_MS);
    }
    for (; warren_node_get_state(node, NULL) != WARREN_NODE_CONNECTED; round_trips++) {
        ck_assert_int_lt(round_trips, MOST_ROUND_TRIPS);
        pass_round_trip(proxy, SLOW_ROUND_TRIP_MS);
    }
    proxy_stall(proxy, PROXY_NEITHER);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    tally_await(&handled, 1);
    tally_await(&connections, 2);
    assert_eventually(rig_queue_length(bystander, "q.many") == 1);
    ck_assert_int_eq(rig_logged("senders no longer wait"), 0);
    ck_assert_int_eq(get_page("/health"), 200);
    assert_ok(warren_queue_delete(queue, NULL, &error), &error);
    warren_node_close(node);
    warren_node_close(bystander);
    proxy_close(proxy);
}
END_TEST

static void cut_while(struct faults *faults, warren_node *node, void (*change)(void *argument),
                      void *argument) {
    faults_refuse(faults, true);
    faults_cut(faults);
    await_state(node, WARREN_NODE_DISCONNECTED);
    change(argument);
    faults_refuse(faults, false);
    await_state(node, WARREN_NODE_CONNECTED);
}

static warren_exchange *topic_space(warren_node *node, warren_exchange_kind kind) {
    char name[NAME_SIZE];
    text_format(name, sizeof name, "%s.theirs", test_space());
    warren_exchange *exchange = warren_exchange_open(node, kind, name, &error);
    assert_ok(exchange, &error);
    return exchange;
}

static void delete_exchange_and_queue(void *bystander) {
    assert_ok(warren_exchange_delete(topic_space(bystander, WARREN_TOPIC_SPACE), &error), &error);
    assert_ok(warren_queue_delete(plain_queue(bystander, "work", NULL), NULL, &error), &error);
}

START_TEST(a_missing_exchange_is_named_and_holds_up_no_other_binding) {
    struct faults *faults = faults_open(_i);
    warren_node *node = eager_node(faults_url(faults), NULL);
    warren_node *bystander = rig_node(_i, NULL);
    open_monitor(node);
    assert_ok(warren_exchange_declare(topic_space(bystander, WARREN_TOPIC_SPACE), &error), &error);
    warren_exchange *foreign = topic_space(node, WARREN_FOREIGN_EXCHANGE);
    warren_queue *queue = plain_queue(node, "work", NULL);
    assert_ok(warren_queue_declare(queue, &error), &error);
    for (int i = 1; i <= 100; i++)
        assert_ok(warren_queue_bind(queue, foreign, topic_of("theirs", i), &error), &error);
    assert_ok(warren_queue_bind(queue, NULL, "ours", &error), &error);

    const uint64_t opened_before = warren_node_get_stats(node).channels_opened;
    cut_while(faults, node, delete_exchange_and_queue, bystander);
    /* Each refusal costs a channel, so the bindings to a missing exchange are not all tried. */
    ck_assert_uint_lt(warren_node_get_stats(node).channels_opened - opened_before, 50);
    const warren_publisher_options strict = {.report_unroutable = true};
    numbers_publish(numbers_publisher(node, "ours", &strict), NULL, 1, 1);
    warren_error cause = {0};
    ck_assert_int_eq(warren_node_get_state(node, &cause), WARREN_NODE_CONNECTED);
    assert_error(&cause, WARREN_NOT_FOUND, ".theirs\" was not restored: NOT_FOUND");
    await_unhealthy(".theirs\" was not restored");
    get_page("/metrics");
    assert_page_has("\nwarren_problems 1\n");

    warren_exchange *theirs = topic_space(bystander, WARREN_TOPIC_SPACE);
    assert_ok(warren_exchange_declare(theirs, &error), &error);
    assert_eventually(get_page("/health") == 200);
    const warren_publisher_options there = {.report_unroutable = true, .exchange = theirs};
    numbers_publish(numbers_publisher(bystander, "theirs.100", &there), NULL, 1, 1);
    warren_node_close(node);
    warren_node_close(bystander);
    faults_close(faults);
}
END_TEST

static void replace_with_rival(void *rival) {
    assert_ok(warren_queue_delete(rival, NULL, &error) && warren_queue_declare(rival, &error),
              &error);
}

START_TEST(health_names_a_listener_that_cannot_consume_but_not_a_paused_one) {
    struct faults *faults = faults_open(_i);
    warren_node *node = eager_node(faults_url(faults), NULL);
    warren_node *bystander = rig_node(_i, NULL);
    open_monitor(node);
    warren_listener *paused = warren_subscriber_listener(
        numbers_puller(node, "n", &(warren_subscriber_options){.queue_name = "resting"}));
    warren_subscriber *subscriber =
        numbers_puller(node, "n", &(warren_subscriber_options){.queue_name = "work"});
    warren_listener_pause(paused);
    ck_assert_int_eq(get_page("/health"), 200);

    warren_queue *rival =
        plain_queue(bystander, "work", &(warren_queue_options){.max_messages = 9});
    cut_while(faults, node, replace_with_rival, rival);
    ck_assert_int_eq(get_page("/health"), 503);
    assert_page_has("the listener \"work\" cannot consume from");
    assert_page_has("inequivalent arg 'x-max-length'");
    ck_assert_ptr_null(strstr(page, "resting"));
    ck_assert_int_eq(get_page("/alive"), 200);
    warren_report *report = warren_node_report(node, &error);
    ck_assert(report->is_connected && !report->is_healthy);
    warren_report_free(report);

    assert_ok(warren_queue_delete(rival, NULL, &error), &error);
    assert_eventually(get_page("/health") == 200);
    warren_error cause = {0};
    ck_assert_int_eq(warren_node_get_state(node, &cause), WARREN_NODE_CONNECTED);
    ck_assert_int_eq(cause.kind, WARREN_OK);

    cut_while(faults, node, replace_with_rival, rival);
    ck_assert_int_eq(get_page("/health"), 503);
    warren_subscriber_close(subscriber);
    ck_assert_int_eq(get_page("/health"), 200);
    warren_node_close(node);
    warren_node_close(bystander);
    faults_close(faults);
}
END_TEST

static void delete_queue(void *queue) {
    assert_ok(warren_queue_delete(queue, NULL, &error), &error);
}

/* The later handle is restored first, so its binding is refused at the first attempt. */
START_TEST(a_binding_is_back_in_time_even_if_another_part_declares_its_queue) {
    struct faults *faults = faults_open(_i);
    warren_node *node = rig_node_at(faults_url(faults), NULL);
    warren_node *bystander = rig_node(_i, NULL);
    warren_queue *declaring = plain_queue(node, "work", NULL);
    warren_queue *binding = plain_queue(node, "work", NULL);
    assert_ok(warren_queue_declare(declaring, &error), &error);
    assert_ok(warren_queue_bind(binding, NULL, "n", &error), &error);
    warren_publisher *publisher =
        numbers_publisher(node, "n", &(warren_publisher_options){.report_unroutable = true});
    cut_while(faults, node, delete_queue, plain_queue(bystander, "work", NULL));
    numbers_publish(publisher, NULL, 1, 1);
    warren_node_close(node);
    warren_node_close(bystander);
    faults_close(faults);
}
END_TEST

START_TEST(a_handles_bindings_come_back_with_a_listeners_deleted_queue) {
    warren_node *node = rig_node(_i, NULL);
    warren_queue *queue = plain_queue(node, "work", NULL);
    warren_subscriber *subscriber =
        numbers_puller(node, NULL, &(warren_subscriber_options){.queue = queue});
    assert_ok(warren_queue_bind(queue, NULL, "n", &error), &error);
    delete_queue(plain_queue(node, "work", NULL));
    warren_publisher *publisher =
        numbers_publisher(node, "n", &(warren_publisher_options){.report_unroutable = true});
    assert_eventually(
        warren_publish(publisher, NULL, warren_message_from_json(json_integer(1)), NULL, NULL) &&
        warren_publisher_flush(publisher, NULL));
    numbers_expect(subscriber, 1, 1);
    warren_node_close(node);
}
END_TEST

START_TEST(without_any_answer_the_senders_start_and_later_the_wait_for_connected_ends) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *node = eager_node(proxy_url(proxy), NULL);
    numbers_puller(node, "n", NULL);
    outage_begin(proxy, node);
    proxy_stall(proxy, PROXY_BOTH);
    proxy_refuse(proxy, false);
    while (warren_node_get_stats(node).connections < 2)
        pass_round_trip(proxy, GLANCE_MS);
    assert_eventually(rig_logged("senders no longer wait"));
    ck_assert_int_eq(warren_node_get_state(node, NULL), WARREN_NODE_DISCONNECTED);
    await_state(node, WARREN_NODE_CONNECTED);
    warren_node_get_state(node, &error);
    assert_error(&error, WARREN_TIMEOUT, "the listener \"n\" cannot consume");
    proxy_stall(proxy, PROXY_NEITHER);
    warren_node_close(node);
    proxy_close(proxy);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("restoring");
    TCase *tests = test_case(suite, "restoring");
    tcase_add_test(tests, long_lists_come_back_in_few_round_trips_and_senders_wait_for_them);
    add_on_both_transports(tests, a_missing_exchange_is_named_and_holds_up_no_other_binding);
    add_on_both_transports(tests, health_names_a_listener_that_cannot_consume_but_not_a_paused_one);
    add_on_both_transports(tests,
                           a_binding_is_back_in_time_even_if_another_part_declares_its_queue);
    add_on_both_transports(tests, a_handles_bindings_come_back_with_a_listeners_deleted_queue);
    if (getenv("WARREN_TEST_LONG"))
        tcase_add_test(tests,
                       without_any_answer_the_senders_start_and_later_the_wait_for_connected_ends);
    return suite;
}
