/* A subscriber in the middle of a pack: settling, pausing, closing and losing the connection. */
#include "packed/packs.h"
#include "support/proxy.h"

/* A subscriber to the one pack 1 to `count`. */
static warren_subscriber *begin_pack(warren_node *opened, long count,
                                     const warren_subscriber_options *options) {
    open_jobs(opened);
    publish_together(1, count);
    await_length("q.jobs", 1);
    return numbers_puller(node, "job", options);
}

START_TEST(a_requeued_part_comes_again_alone) {
    warren_subscriber *subscriber = begin_pack(rig_node(_i, NULL), 5, ON_JOBS());
    numbers_expect(subscriber, 1, 1);
    warren_delivery *second = numbers_pull(subscriber, 2);
    numbers_expect(subscriber, 3, 5);
    warren_requeue(second);
    second = numbers_pull(subscriber, 2);
    ck_assert(warren_delivery_is_redelivered(second));
    warren_ack(second);
    close_with_nothing_left(subscriber);
}
END_TEST

/* Odd runs send on a second connection. */
static warren_node *node_for_run(int run) {
    return rig_node(run / 2, &(warren_node_options){.separate_publishing = run % 2});
}

START_TEST(a_part_is_retried_and_rejected_alone) {
    warren_subscriber *subscriber = begin_pack(node_for_run(_i), 5, ON_JOBS(.retry.delay_ms = 1));
    warren_retry(numbers_pull(subscriber, 1), "not now");
    warren_reject(numbers_pull(subscriber, 2), "never");
    numbers_expect(subscriber, 3, 5);
    warren_delivery *again = numbers_pull(subscriber, 1);
    ck_assert_uint_eq(warren_delivery_attempt(again), 2);
    ck_assert_str_eq(warren_delivery_topic(again), "job");
    warren_ack(again);

    await_length("dead.jobs", 1);
    warren_queue *dead = warren_queue_open(node, WARREN_DEAD_QUEUE, "jobs", NULL, &error);
    warren_subscriber *reader = numbers_puller(node, NULL, SUBSCRIBING(.queue = dead));
    numbers_expect(reader, 2, 2);
    expect_nothing(reader);
    close_with_nothing_left(subscriber);
}
END_TEST

START_TEST(no_more_than_the_prefetch_is_unsettled) {
    enum { PREFETCH = 4 };
    warren_subscriber *subscriber =
        begin_pack(rig_node(_i, NULL), 2L * PREFETCH, ON_JOBS(.prefetch = PREFETCH));
    publish_together(9, 9);
    for (long first = 1; first < 9; first += PREFETCH) {
        warren_delivery *held[PREFETCH];
        for (int i = 0; i < PREFETCH; i++)
            held[i] = numbers_pull(subscriber, first + i);
        expect_nothing(subscriber);
        for (int i = 0; i < PREFETCH; i++)
            warren_ack(held[i]);
    }
    numbers_expect(subscriber, 9, 9);
    close_with_nothing_left(subscriber);
}
END_TEST

START_TEST(a_plain_message_waits_while_parts_fill_the_prefetch) {
    warren_subscriber *subscriber = begin_pack(rig_node(_i, NULL), 2, ON_JOBS(.prefetch = 2));
    warren_delivery *first = numbers_pull(subscriber, 1);
    warren_delivery *second = numbers_pull(subscriber, 2);
    publish_together(3, 3);
    expect_nothing(subscriber);
    warren_ack(first);
    numbers_expect(subscriber, 3, 3);
    warren_ack(second);
    close_with_nothing_left(subscriber);
}
END_TEST

START_TEST(a_pause_keeps_the_begun_pack_and_hands_back_the_others) {
    warren_subscriber *subscriber = begin_pack(rig_node(_i, NULL), 10, ON_JOBS(.prefetch = 4));
    publish_together(11, 11);
    publish_together(12, 20);
    numbers_expect(subscriber, 1, 3);
    warren_listener_pause(warren_subscriber_listener(subscriber));
    await_length("q.jobs", test_defaults_to_quorum(_i) ? 0 : 2); /* There it keeps them all. */
    expect_nothing(subscriber);
    warren_listener_resume(warren_subscriber_listener(subscriber));
    numbers_expect(subscriber, 4, 20);
    close_with_nothing_left(subscriber);
}
END_TEST

static void pause_and_resume(void *subscriber) {
    warren_listener_pause(warren_subscriber_listener(subscriber));
    warren_listener_resume(warren_subscriber_listener(subscriber));
}

/* The broker has answered the consume with the next message, so the pack must not go back yet. */
START_TEST(a_pause_right_after_a_resume_keeps_the_order) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *observer = rig_node(ON_RABBITMQ, NULL);
    warren_subscriber *subscriber =
        begin_pack(rig_node_at(proxy_url(proxy), NULL), 2, ON_JOBS(.prefetch = 1));
    warren_listener *listener = warren_subscriber_listener(subscriber);
    publish_together(3, 3);
    warren_delivery *first = numbers_pull(subscriber, 1);
    warren_listener_pause(listener);
    warren_queue_stats stats;
    assert_eventually(warren_listener_get_stats(listener, &stats, &error) && stats.consumers == 0);
    await_length("q.jobs", 1); /* By this answer, the node has the one to its cancel too. */

    proxy_stall(proxy, PROXY_TO_CLIENT);
    warren_listener_resume(listener);
    assert_eventually(rig_queue_length(observer, "q.jobs") == 0);
    warren_listener_pause(listener);
    ck_assert(warren_requeue(first));
    expect_nothing(subscriber);
    warren_listener_resume(listener);
    proxy_stall(proxy, PROXY_TO_BROKER); /* Message 3 arrives, and the cancel gets no answer. */
    expect_nothing(subscriber);
    proxy_stall(proxy, PROXY_NEITHER);
    numbers_expect(subscriber, 1, 3);
    close_with_nothing_left(subscriber);
    warren_node_close(observer);
    proxy_close(proxy);
}
END_TEST

START_TEST(a_pause_that_ends_before_the_broker_answers_keeps_the_order) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    open_jobs(rig_node_at(proxy_url(proxy), NULL));
    publish_together(1, 1);
    publish_together(2, 5);
    warren_subscriber *subscriber = numbers_puller(node, "job", ON_JOBS());
    await_length("q.jobs", 0);
    proxy_stall(proxy, PROXY_TO_BROKER);
    pause_and_resume(subscriber);
    proxy_stall(proxy, PROXY_NEITHER);
    rig_queue_length(node, "q.jobs"); /* A round trip, in which the cancel is answered too. */
    numbers_expect(subscriber, 1, 5);
    close_with_nothing_left(subscriber);
    proxy_close(proxy);
}
END_TEST

START_TEST(closing_sends_the_rest_of_a_pack_to_the_end_of_the_queue) {
    warren_subscriber *subscriber = begin_pack(node_for_run(_i), 10, ON_JOBS(.prefetch = 4));
    publish_together(11, 15);
    numbers_expect(subscriber, 1, 2);
    warren_delivery *unsettled = numbers_pull(subscriber, 3);
    numbers_expect(subscriber, 4, 4);
    warren_subscriber_close(subscriber);
    warren_ack(unsettled);
    await_length("q.jobs", 2);

    subscriber = numbers_puller(node, "job", ON_JOBS());
    numbers_expect(subscriber, 11, 15);
    warren_delivery *again = numbers_pull(subscriber, 3);
    ck_assert_str_eq(warren_delivery_topic(again), "job");
    ck_assert(warren_delivery_is_redelivered(again));
    warren_ack(again);
    numbers_expect(subscriber, 5, 10);
    close_with_nothing_left(subscriber);
}
END_TEST

START_TEST(closing_the_node_in_mid_pack_repeats_nothing) {
    warren_subscriber *subscriber = begin_pack(node_for_run(_i), 10, ON_JOBS(.prefetch = 4));
    warren_node *other = node_for_run(_i);
    numbers_expect(subscriber, 1, 3);
    warren_node_close(node);
    node = other;
    subscriber = numbers_puller(node, "job", ON_JOBS());
    numbers_expect(subscriber, 4, 10);
    close_with_nothing_left(subscriber);
}
END_TEST

START_TEST(a_pack_with_one_unsettled_part_comes_again_whole_after_a_cut) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_subscriber *subscriber = begin_pack(rig_node_at(proxy_url(proxy), NULL), 5, ON_JOBS());
    numbers_expect(subscriber, 1, 4);
    warren_delivery *last = numbers_pull(subscriber, 5);
    /* Their acknowledgements must not cover the pack. */
    publish_together(6, 6);
    publish_together(7, 8);
    numbers_expect(subscriber, 6, 8);
    rig_queue_length(node, "q.jobs");
    proxy_cut(proxy);
    warren_delivery *again = numbers_pull(subscriber, 1);
    ck_assert(warren_delivery_is_redelivered(again));
    warren_ack(last);
    warren_ack(again);
    numbers_expect(subscriber, 2, 5);
    warren_node_close(node);
    proxy_close(proxy);
}
END_TEST

START_TEST(a_pack_without_a_confirm_is_sent_again_after_a_cut) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    open_jobs(rig_node_at(proxy_url(proxy), NULL));
    publish_together(1, 5);
    proxy_stall(proxy, PROXY_TO_BROKER);
    hold_io(node);
    for (int number = 6; number <= 10; number++)
        publish(warren_message_from_json(json_integer(number)));
    release_io();
    nanosleep(&(struct timespec){.tv_nsec = (long)GLANCE_MS * NS_PER_MS}, NULL);
    proxy_cut(proxy);
    proxy_stall(proxy, PROXY_NEITHER);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    await_length("q.jobs", 2);
    warren_subscriber *subscriber = numbers_puller(node, "job", ON_JOBS());
    numbers_expect(subscriber, 1, 10);
    close_with_nothing_left(subscriber);
    proxy_close(proxy);
}
END_TEST

/* ---- Ordered listeners ---- */

static struct tally handled;

static void open_ordered_jobs(int transport) {
    open_jobs(rig_node(transport, NULL));
    publisher = numbers_publisher(node, "job",
                                  &(warren_publisher_options){.packed = true, .ordered = true});
    publish_together(1, 10);
    publish_together(11, 20);
    await_length("q.jobs", 2);
}

static warren_subscriber *listen_in_order(warren_process *process,
                                          warren_delivery_handler *handler) {
    warren_subscriber *subscriber = warren_subscriber_open(
        process, "job", handler, ON_JOBS(.state = &handled, .dispatch.ordered = true), &error);
    assert_ok(subscriber, &error);
    return subscriber;
}

static void requeue_every_third_once(warren_delivery *delivery, void *tally) {
    if (number_in(delivery) % 3 == 0 && !warren_delivery_is_redelivered(delivery))
        warren_requeue(delivery);
    else
        numbers_count_in_order(delivery, tally);
}

START_TEST(an_ordered_listener_waits_for_a_requeued_part) {
    open_ordered_jobs(_i);
    warren_subscriber *subscriber = listen_in_order(warren_basic(node), requeue_every_third_once);
    tally_await(&handled, 20);
    warren_subscriber_close(subscriber);
    ck_assert_int_eq(rig_queue_length(node, "q.jobs"), 0);
    warren_node_close(node);
}
END_TEST

static warren_subscriber *pausing;

static void pause_at_the_third(warren_delivery *delivery, void *tally) {
    if (number_in(delivery) == 3)
        warren_listener_pause(warren_subscriber_listener(pausing));
    numbers_count_in_order(delivery, tally);
}

static void pause_in_mid_pack(int transport) {
    open_ordered_jobs(transport);
    warren_process *process = rig_idle_process(node, "reader");
    pausing = listen_in_order(process, pause_at_the_third);
    assert_ok(warren_process_start(process, &error), &error);
    tally_await(&handled, 3);
    /* On a quorum queue, a paused subscriber keeps the second pack too. */
    await_length("q.jobs", test_defaults_to_quorum(transport) ? 0 : 1);
}

START_TEST(an_ordered_listener_resumes_in_mid_pack) {
    pause_in_mid_pack(_i);
    warren_listener_resume(warren_subscriber_listener(pausing));
    tally_await(&handled, 20);
    warren_node_close(node);
}
END_TEST

START_TEST(an_ordered_listener_that_closes_leaves_the_pack_whole_and_in_place) {
    pause_in_mid_pack(_i);
    warren_subscriber_close(pausing);
    warren_subscriber *subscriber = numbers_puller(node, "job", ON_JOBS());
    numbers_expect(subscriber, 1, 20);
    close_with_nothing_left(subscriber);
}
END_TEST

Suite *test_suite(void) {
    enum { RUNS = 2 * TRANSPORT_COUNT };
    Suite *suite = suite_create("packed settling");
    TCase *tests = test_case(suite, "settling");
    add_on_both_transports(tests, a_requeued_part_comes_again_alone);
    tcase_add_loop_test(tests, a_part_is_retried_and_rejected_alone, 0, RUNS);
    add_on_both_transports(tests, no_more_than_the_prefetch_is_unsettled);
    add_on_both_transports(tests, a_plain_message_waits_while_parts_fill_the_prefetch);
    tests = test_case(suite, "stopping");
    add_on_both_transports(tests, a_pause_keeps_the_begun_pack_and_hands_back_the_others);
    tcase_add_test(tests, a_pause_that_ends_before_the_broker_answers_keeps_the_order);
    if (test_runs_if(!test_defaults_to_quorum(ON_RABBITMQ),
                     a_pause_right_after_a_resume_keeps_the_order->name, "needs a classic queue"))
        tcase_add_test(tests, a_pause_right_after_a_resume_keeps_the_order);
    tcase_add_loop_test(tests, closing_sends_the_rest_of_a_pack_to_the_end_of_the_queue, 0, RUNS);
    tcase_add_loop_test(tests, closing_the_node_in_mid_pack_repeats_nothing, 0, RUNS);
    tcase_add_test(tests, a_pack_with_one_unsettled_part_comes_again_whole_after_a_cut);
    tcase_add_test(tests, a_pack_without_a_confirm_is_sent_again_after_a_cut);
    tests = test_case(suite, "ordered");
    add_on_both_transports(tests, an_ordered_listener_waits_for_a_requeued_part);
    add_on_both_transports(tests, an_ordered_listener_resumes_in_mid_pack);
    add_on_both_transports(tests,
                           an_ordered_listener_that_closes_leaves_the_pack_whole_and_in_place);
    return suite;
}
