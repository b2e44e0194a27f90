/* The publisher: topics, outcomes, the flush, and its bounded buffer. */
#include "core/message.h"
#include "support/numbers.h"
#include "support/proxy.h"

#include <string.h>

static const warren_publish_options refusing = {.never_wait = true};

static warren_message *hello(void) {
    return warren_message_from_text("hello");
}

START_TEST(sends_to_its_own_topic_or_the_one_named_with_headers_and_bytes) {
    static const char bytes[] = {0, 1, (char)0xff};
    warren_error error = {0};
    warren_node *node = rig_node(_i, NULL);
    warren_subscriber *subscriber = numbers_puller(node, "#", NULL);
    warren_process *process = rig_process(node, "sensor");
    warren_publisher *publisher = warren_publisher_open(process, "usual", NULL, &error);
    warren_message *message = warren_message_from_bytes(bytes, sizeof bytes, "image/png");
    warren_message_set_header(message, "camera", "north");
    warren_publish(publisher, NULL, message, NULL, &error);
    numbers_publish(publisher, "other.one", 1, 1);

    warren_delivery *first = warren_pull(subscriber, PATIENCE_MS, &error);
    assert_ok(first, &error);
    message = warren_delivery_message(first);
    ck_assert_str_eq(warren_delivery_topic(first), "usual");
    ck_assert_uint_eq(warren_message_size(message), sizeof bytes);
    ck_assert_mem_eq(warren_message_data(message), bytes, sizeof bytes);
    ck_assert_str_eq(warren_message_content_type(message), "image/png");
    ck_assert_str_eq(warren_message_header(message, "camera"), "north");
    ck_assert_str_eq(warren_conversation_sender(warren_delivery_conversation(first)),
                     warren_process_id(process));
    warren_ack(first);
    warren_delivery *second = numbers_pull(subscriber, 1);
    ck_assert_str_eq(warren_delivery_topic(second), "other.one");
    warren_ack(second);
    warren_node_close(node);
}
END_TEST

START_TEST(persists_only_if_asked_and_a_basic_one_sends_no_headers) {
    warren_node *node = rig_node(_i, NULL);
    warren_subscriber *subscriber = numbers_puller(node, "#", NULL);
    for (long persistent = 0; persistent <= 1; persistent++) {
        const warren_publisher_options options = {.persistent = persistent};
        numbers_publish(numbers_publisher(node, "a", &options), NULL, persistent, persistent);
        warren_delivery *delivery = numbers_pull(subscriber, persistent);
        ck_assert_int_eq(warren_delivery_message(delivery)->persistent, persistent);
        ck_assert_ptr_null(warren_delivery_message(delivery)->headers);
        warren_ack(delivery);
    }
    warren_node_close(node);
}
END_TEST

START_TEST(gives_each_pipelined_message_its_own_outcome) {
    enum { COUNT = 60 };
    static struct outcome outcomes[COUNT];
    warren_error error = {0};
    warren_node *node = rig_node(_i, NULL);
    numbers_puller(node, "heard", NULL);
    warren_publisher *publisher =
        numbers_publisher(node, NULL, &(warren_publisher_options){.report_unroutable = true});
    for (int i = 0; i < COUNT; i++)
        warren_publish(publisher, i % 3 ? "heard" : "unheard", hello(),
                       &(warren_publish_options){.done = record_outcome, .state = &outcomes[i]},
                       &error);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    warren_publisher_close(publisher);
    for (int i = 0; i < COUNT; i++) {
        ck_assert_int_eq(tally_count(&outcomes[i].done), 1);
        ck_assert_int_eq(outcomes[i].error.kind, i % 3 ? WARREN_OK : WARREN_NOT_FOUND);
        ck_assert_str_eq(outcomes[i].body, i % 3 ? "" : "hello");
    }
    warren_node_close(node);
}
END_TEST

START_TEST(a_flush_reports_the_failures_that_nobody_else_was_told_of_once) {
    warren_error error = {0};
    warren_node *node = rig_node(_i, NULL);
    numbers_publish(numbers_publisher(node, "unheard", NULL), NULL, 1, 3);
    warren_publisher *strict =
        numbers_publisher(node, "unheard", &(warren_publisher_options){.report_unroutable = true});
    warren_future *future = warren_publish_future(strict, NULL, hello(), NULL, &error);
    warren_publish(strict, NULL, hello(), NULL, &error);
    warren_publish(strict, NULL, hello(), NULL, &error);
    ck_assert(!warren_publisher_flush(strict, &error));
    assert_error(&error, WARREN_NOT_FOUND, "2 messages failed");
    ck_assert(warren_publisher_flush(strict, NULL));
    ck_assert(!warren_future_wait(future, 0, &error));
    assert_error(&error, WARREN_NOT_FOUND, "\"unheard\"");
    warren_future_release(future);
    warren_node_close(node);
}
END_TEST

START_TEST(closing_the_node_sends_what_is_buffered) {
    enum { COUNT = 2000 };
    warren_node *listening = rig_node(_i, NULL);
    warren_subscriber *subscriber = numbers_puller(listening, "#", NULL);
    warren_node *node = rig_node(_i, NULL);
    warren_publisher *publisher = numbers_publisher(node, "a", NULL);
    for (int number = 1; number <= COUNT; number++)
        ck_assert(warren_publish_json(publisher, NULL, json_integer(number), NULL, NULL));
    warren_node_close(node);
    numbers_expect(subscriber, 1, COUNT);
    warren_node_close(listening);
}
END_TEST

enum { THREADS = 4, EACH = 500 };

static void publish_own_run(int index, void *publisher) {
    numbers_publish(publisher, NULL, (long)index * EACH, (long)index * EACH + EACH - 1);
}

START_TEST(threads_that_share_a_small_buffer_each_keep_their_order) {
    warren_node *node = rig_node(_i, NULL);
    warren_subscriber *subscriber = numbers_puller(node, "#", NULL);
    run_on_threads(THREADS, publish_own_run,
                   numbers_publisher(node, "a", &(warren_publisher_options){.max_messages = 16}));
    long seen[THREADS] = {0};
    for (int i = 0; i < THREADS * EACH; i++) {
        warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, NULL);
        ck_assert_ptr_nonnull(delivery);
        const long number = number_in(delivery);
        const long expected = seen[number / EACH]++;
        ck_assert_int_eq(number % EACH, expected);
        warren_ack(delivery);
    }
    warren_node_close(node);
}
END_TEST

START_TEST(refuses_bad_input_before_it_is_sent) {
    char long_topic[WARREN_NAME_MAX + 2] = {0};
    memset(long_topic, 'x', WARREN_NAME_MAX + 1);
    warren_error error = {0};
    warren_node *node = rig_node(ON_MEMORY, &(warren_node_options){.max_body_size = 4});
    warren_publisher *publisher = numbers_publisher(node, NULL, NULL);
    ck_assert(!warren_publish(publisher, NULL, NULL, NULL, &error));
    assert_error(&error, WARREN_INVALID, "has a topic");
    ck_assert(!warren_publish(publisher, long_topic, NULL, NULL, &error));
    assert_error(&error, WARREN_TOO_LARGE, "256 bytes");
    ck_assert(!warren_publish(publisher, "a", hello(), NULL, &error));
    assert_error(&error, WARREN_TOO_LARGE, "the body has 5 bytes");
    ck_assert(!warren_publish_json(publisher, "a", json_pack("{"), NULL, &error));
    assert_error(&error, WARREN_INVALID, "JSON value is NULL");
    ck_assert(!warren_publish(NULL, "a", hello(), NULL, &error));
    assert_error(&error, WARREN_INVALID, "JSON value is NULL");
    warren_node_close(node);
}
END_TEST

/* A publisher whose confirms are held back. */
struct stalled {
    struct proxy *proxy;
    warren_node *node;
    warren_publisher *publisher;
};

static struct stalled stall(const warren_publisher_options *options) {
    struct stalled stalled = {.proxy = proxy_open(test_url(ON_RABBITMQ))};
    stalled.node = rig_node_at(proxy_url(stalled.proxy), NULL);
    stalled.publisher = numbers_publisher(stalled.node, "a", options);
    numbers_publish(stalled.publisher, NULL, 0, 0);
    proxy_stall(stalled.proxy, PROXY_TO_CLIENT);
    return stalled;
}

static void end_stall(const struct stalled *stalled) {
    proxy_stall(stalled->proxy, PROXY_NEITHER);
    warren_node_close(stalled->node);
    proxy_close(stalled->proxy);
}

static void publish_or_let_flow(int index, void *argument) {
    static struct tally published;
    const struct stalled *stalled = argument;
    if (index == 0) {
        ck_assert(warren_publish(stalled->publisher, NULL, hello(), NULL, NULL));
        tally_add(&published);
    } else {
        ck_assert(!tally_reaches(&published, 1, GLANCE_MS));
        proxy_stall(stalled->proxy, PROXY_NEITHER);
    }
}

START_TEST(a_full_buffer_refuses_or_waits_as_the_caller_chooses) {
    static const warren_publisher_options bounds[] = {{.max_messages = 3}, {.max_bytes = 15}};
    warren_error error = {0};
    struct stalled stalled = stall(&bounds[_i]);
    for (int i = 0; i < 3; i++)
        assert_ok(warren_publish(stalled.publisher, NULL, hello(), &refusing, &error), &error);
    ck_assert(!warren_publish(stalled.publisher, NULL, hello(), &refusing, &error));
    assert_error(&error, WARREN_FULL, "3 messages of 15 bytes");
    ck_assert(error.retryable);
    run_on_threads(2, publish_or_let_flow, &stalled);
    assert_ok(warren_publisher_flush(stalled.publisher, &error), &error);
    end_stall(&stalled);
}
END_TEST

START_TEST(a_body_larger_than_the_buffer_passes_alone) {
    struct stalled stalled = stall(&(warren_publisher_options){.max_bytes = 2});
    ck_assert(warren_publish(stalled.publisher, NULL, hello(), &refusing, NULL));
    ck_assert(!warren_publish(stalled.publisher, NULL, hello(), &refusing, NULL));
    end_stall(&stalled);
}
END_TEST

START_TEST(a_message_with_no_confirm_in_time_is_uncertain_and_keeps_its_room) {
    warren_error error = {0};
    struct stalled stalled = stall(NULL);
    proxy_stall(stalled.proxy, PROXY_NEITHER);
    warren_publisher *hasty = numbers_publisher(
        stalled.node, "a", &(warren_publisher_options){.timeout_ms = 1500, .max_messages = 1});
    numbers_publish(hasty, NULL, 0, 0);
    proxy_stall(stalled.proxy, PROXY_TO_CLIENT);
    assert_ok(warren_publish(hasty, NULL, hello(), NULL, &error), &error);
    ck_assert(!warren_publisher_flush(hasty, &error));
    assert_error(&error, WARREN_UNCERTAIN, "may or may not");
    ck_assert(!warren_publish(hasty, NULL, hello(), NULL, &error));
    assert_error(&error, WARREN_FULL, "buffer is full");
    end_stall(&stalled);
}
END_TEST

/* The loop's index says how it closes, and how many messages nobody waits for. */
START_TEST(a_close_logs_the_count_of_what_it_gives_up_unheard) {
    const int unheard = _i / 2 + 1;
    const char *count = unheard == 1 ? "with 1 failed message that" : "with 2 failed messages";
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    proxy_refuse(proxy, true);
    warren_node *node = rig_node_at(
        proxy_url(proxy), &(warren_node_options){.start_offline = true, .close_timeout_ms = 50});
    warren_publisher *publisher = numbers_publisher(node, "a", NULL);
    warren_future *heard = warren_publish_future(publisher, NULL, hello(), NULL, NULL);
    for (int i = 0; i < unheard; i++)
        ck_assert(warren_publish(publisher, NULL, hello(), NULL, NULL));
    if (_i % 2)
        warren_publisher_close(publisher);
    warren_node_close(node);
    assert_eventually(rig_logged(count) == 1);
    warren_error error = {0};
    ck_assert(!warren_future_wait(heard, 0, &error));
    assert_error(&error, WARREN_CLOSED, "closed first");
    warren_future_release(heard);
    proxy_close(proxy);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("publisher");
    TCase *tests = test_case(suite, "sending");
    add_on_both_transports(tests, sends_to_its_own_topic_or_the_one_named_with_headers_and_bytes);
    add_on_both_transports(tests, persists_only_if_asked_and_a_basic_one_sends_no_headers);
    add_on_both_transports(tests, gives_each_pipelined_message_its_own_outcome);
    add_on_both_transports(tests, a_flush_reports_the_failures_that_nobody_else_was_told_of_once);
    add_on_both_transports(tests, closing_the_node_sends_what_is_buffered);
    add_on_both_transports(tests, threads_that_share_a_small_buffer_each_keep_their_order);
    tcase_add_test(tests, refuses_bad_input_before_it_is_sent);
    tests = test_case(suite, "buffer");
    tcase_add_loop_test(tests, a_full_buffer_refuses_or_waits_as_the_caller_chooses, 0, 2);
    tcase_add_test(tests, a_body_larger_than_the_buffer_passes_alone);
    tcase_add_test(tests, a_message_with_no_confirm_in_time_is_uncertain_and_keeps_its_room);
    tcase_add_loop_test(tests, a_close_logs_the_count_of_what_it_gives_up_unheard, 0, 4);
    return suite;
}
