/* The subscriber without a handler. */
#include "support/numbers.h"

enum { ROOM = 16 };

static void ack_run(warren_delivery **deliveries, size_t count, long first) {
    for (size_t i = 0; i < count; i++) {
        ck_assert_int_eq(number_in(deliveries[i]), first + (long)i);
        warren_ack(deliveries[i]);
    }
}

START_TEST(pulls_one_or_several_or_all_that_wait) {
    warren_error error = {0};
    warren_delivery *deliveries[ROOM];
    warren_node *node = rig_node(_i, NULL);
    warren_subscriber *subscriber = numbers_puller(node, "a", NULL);
    ck_assert_uint_eq(warren_pull_many(subscriber, deliveries, 0, ROOM, PATIENCE_MS, &error), 0);
    ck_assert_int_eq(error.kind, WARREN_OK);
    numbers_publish(numbers_publisher(node, "a", NULL), NULL, 1, 10);
    numbers_expect(subscriber, 1, 1);
    ck_assert_uint_eq(warren_pull_many(subscriber, deliveries, 4, 4, PATIENCE_MS, &error), 4);
    ack_run(deliveries, 4, 2);
    size_t count = 0;
    assert_eventually((count += warren_pull_many(subscriber, deliveries + count, 0, ROOM - count, 0,
                                                 &error)) == 5);
    ack_run(deliveries, count, 6);
    warren_node_close(node);
}
END_TEST

START_TEST(a_timeout_returns_what_there_is) {
    warren_error error = {0};
    warren_delivery *deliveries[ROOM];
    warren_node *node = rig_node(_i, NULL);
    warren_subscriber *subscriber = numbers_puller(node, "a", NULL);
    ck_assert_ptr_null(warren_pull(subscriber, GLANCE_MS, &error));
    assert_error(&error, WARREN_TIMEOUT, "in time");
    warren_future *readable = warren_subscriber_readable(subscriber, &error);
    ck_assert(!warren_future_is_done(readable));
    numbers_publish(numbers_publisher(node, "a", NULL), NULL, 1, 1);
    assert_ok(warren_future_wait(readable, PATIENCE_MS, &error), &error);
    error.kind = WARREN_OK;
    ck_assert_uint_eq(warren_pull_many(subscriber, deliveries, 2, ROOM, GLANCE_MS, &error), 1);
    assert_error(&error, WARREN_TIMEOUT, "in time");
    ack_run(deliveries, 1, 1);
    warren_future_release(readable);
    warren_node_close(node);
}
END_TEST

START_TEST(closing_hands_back_what_was_pulled_but_not_settled) {
    const warren_subscriber_options on_jobs = {.queue_name = "jobs"};
    warren_node *node = rig_node(_i, NULL);
    warren_subscriber *subscriber = numbers_puller(node, "a", &on_jobs);
    numbers_publish(numbers_publisher(node, "a", NULL), NULL, 1, 4);
    numbers_expect(subscriber, 1, 1);
    warren_delivery *stale = numbers_pull(subscriber, 2);
    warren_subscriber_close(subscriber);
    warren_ack(stale);
    assert_eventually(rig_queue_length(node, "q.jobs") == 3);
    subscriber = numbers_puller(node, NULL, &on_jobs);
    /* A quorum queue has them in the order of their return, and what was not pulled went first. */
    if (test_defaults_to_quorum(_i))
        numbers_expect(subscriber, 3, 4);
    stale = numbers_pull(subscriber, 2);
    if (!test_defaults_to_quorum(_i))
        numbers_expect(subscriber, 3, 4);
    warren_node_close(node);
    ck_assert_int_eq(number_in(stale), 2);
    ck_assert(!warren_ack(stale));
}
END_TEST

START_TEST(nothing_is_pulled_during_a_pause) {
    warren_node *node = rig_node(_i, NULL);
    warren_subscriber *subscriber = numbers_puller(node, "a", NULL);
    warren_listener_pause(warren_subscriber_listener(subscriber));
    numbers_publish(numbers_publisher(node, "a", NULL), NULL, 1, 3);
    warren_future *readable = warren_subscriber_readable(subscriber, NULL);
    ck_assert_ptr_null(warren_pull(subscriber, GLANCE_MS, NULL));
    warren_listener_resume(warren_subscriber_listener(subscriber));
    ck_assert(warren_future_wait(readable, PATIENCE_MS, NULL));
    numbers_expect(subscriber, 1, 3);
    warren_future_release(readable);
    warren_node_close(node);
}
END_TEST

static struct tally pulled;

static void pull_three(void *subscriber) {
    numbers_expect(subscriber, 1, 3);
    tally_add(&pulled);
}

START_TEST(a_callback_may_pull_from_its_own_process) {
    warren_node *node = rig_node(_i, NULL);
    warren_process *process = rig_process(node, "a");
    ck_assert(warren_process_post(process, pull_three,
                                  warren_subscriber_open(process, "a", NULL, NULL, NULL), NULL));
    numbers_publish(numbers_publisher(node, "a", NULL), NULL, 1, 3);
    tally_await(&pulled, 1);
    warren_node_close(node);
}
END_TEST

START_TEST(closing_ends_the_wait_for_something_to_pull) {
    warren_error error = {0};
    warren_node *node = rig_node(ON_MEMORY, NULL);
    warren_future *readable = warren_subscriber_readable(numbers_puller(node, "a", NULL), &error);
    warren_node_close(node);
    ck_assert(!warren_future_wait(readable, 0, &error));
    assert_error(&error, WARREN_CLOSED, "closed");
    warren_future_release(readable);
}
END_TEST

START_TEST(refuses_a_pull_that_could_never_succeed) {
    warren_error error = {0};
    warren_delivery *deliveries[ROOM];
    warren_node *node = rig_node(ON_MEMORY, NULL);
    warren_subscriber *narrow =
        numbers_puller(node, "a", &(warren_subscriber_options){.prefetch = 2});
    ck_assert_uint_eq(warren_pull_many(narrow, deliveries, 3, ROOM, PATIENCE_MS, &error), 0);
    assert_error(&error, WARREN_INVALID, "prefetch of 2");
    warren_subscriber *handled =
        warren_subscriber_open(warren_basic(node), "a", numbers_count_in_order, NULL, &error);
    ck_assert_ptr_null(warren_pull(handled, PATIENCE_MS, &error));
    assert_error(&error, WARREN_WRONG_STATE, "with a handler");
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("pull");
    TCase *tests = test_case(suite, "pulling");
    add_on_both_transports(tests, pulls_one_or_several_or_all_that_wait);
    add_on_both_transports(tests, a_timeout_returns_what_there_is);
    add_on_both_transports(tests, closing_hands_back_what_was_pulled_but_not_settled);
    add_on_both_transports(tests, nothing_is_pulled_during_a_pause);
    add_on_both_transports(tests, a_callback_may_pull_from_its_own_process);
    tcase_add_test(tests, closing_ends_the_wait_for_something_to_pull);
    tcase_add_test(tests, refuses_a_pull_that_could_never_succeed);
    return suite;
}
