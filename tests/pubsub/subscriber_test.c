/* The subscriber with a handler: queues, patterns, settling, pausing and closing. */
#include "endpoints/receive/listener.h"
#include "support/numbers.h"
#include "support/proxy.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static const warren_subscriber_options on_jobs = {.queue_name = "jobs"};

static warren_subscriber *subscribe(warren_process *process, const char *pattern,
                                    warren_delivery_handler *handler,
                                    warren_subscriber_options options) {
    warren_error error = {0};
    warren_subscriber *subscriber =
        warren_subscriber_open(process, pattern, handler, &options, &error);
    assert_ok(subscriber, &error);
    return subscriber;
}

static warren_queue_stats stats_of(warren_subscriber *subscriber) {
    warren_error error = {0};
    warren_queue_stats stats;
    assert_ok(warren_listener_get_stats(warren_subscriber_listener(subscriber), &stats, &error),
              &error);
    return stats;
}

START_TEST(each_private_subscriber_gets_every_message_in_order) {
    enum { COUNT = 1000 };
    struct tally heard[2] = {0};
    warren_node *node = rig_node(_i, NULL);
    subscribe(rig_process(node, "a"), "x.*", numbers_count_in_order,
              (warren_subscriber_options){.state = &heard[0]});
    subscribe(warren_basic(node), "#.y", numbers_count_in_order,
              (warren_subscriber_options){.state = &heard[1]});
    warren_publisher *publisher = numbers_publisher(node, "x.y", NULL);
    numbers_publish(publisher, "x.y.z", -1, -1);
    numbers_publish(publisher, NULL, 1, COUNT);
    tally_await(&heard[0], COUNT);
    tally_await(&heard[1], COUNT);
    warren_node_close(node);
}
END_TEST

enum { JOBS = 300, SHARERS = 3 };
static struct tally all_jobs;
static struct tally times_done[JOBS];

static void do_job(warren_delivery *delivery, void *own) {
    tally_add(&times_done[number_in(delivery)]);
    tally_add(own);
    tally_add(&all_jobs);
}

START_TEST(sharers_of_a_named_queue_take_its_messages_in_turn) {
    struct tally own[SHARERS] = {0};
    warren_node *nodes[SHARERS];
    for (int i = 0; i < SHARERS; i++) {
        nodes[i] = rig_node(_i, NULL);
        subscribe(rig_process(nodes[i], "worker"), "job", do_job,
                  (warren_subscriber_options){.queue_name = "jobs", .state = &own[i]});
    }
    numbers_publish(numbers_publisher(nodes[0], "job", NULL), NULL, 0, JOBS - 1);
    tally_await(&all_jobs, JOBS);
    for (int i = 0; i < SHARERS; i++) {
        warren_node_close(nodes[i]);
        ck_assert_int_gt(tally_count(&own[i]), 0);
    }
    for (int i = 0; i < JOBS; i++)
        ck_assert_int_eq(tally_count(&times_done[i]), 1);
}
END_TEST

START_TEST(a_named_queue_collects_while_nobody_listens_and_handled_messages_are_gone) {
    struct tally heard = {0};
    warren_node *node = rig_node(_i, NULL);
    warren_subscriber_close(numbers_puller(node, "job", &on_jobs));
    numbers_publish(numbers_publisher(node, "job", NULL), NULL, 1, 5);
    ck_assert_int_eq(rig_queue_length(node, "q.jobs"), 5);
    warren_subscriber *subscriber =
        subscribe(warren_basic(node), NULL, numbers_count_in_order,
                  (warren_subscriber_options){.queue_name = "jobs", .state = &heard});
    tally_await(&heard, 5);
    warren_subscriber_close(subscriber);
    ck_assert_int_eq(rig_queue_length(node, "q.jobs"), 0);
    warren_node_close(node);
}
END_TEST

struct keeper {
    struct tally count;
    warren_delivery *kept[8];
};

static void keep(warren_delivery *delivery, void *state) {
    struct keeper *keeper = state;
    warren_delivery_defer(delivery);
    keeper->kept[tally_count(&keeper->count)] = delivery;
    tally_add(&keeper->count);
}

START_TEST(deferred_deliveries_fill_the_prefetch_until_another_thread_settles_them) {
    struct keeper keeper = {0};
    warren_node *node = rig_node(_i, NULL);
    warren_subscriber *subscriber = subscribe(
        rig_process(node, "a"), "job", keep,
        (warren_subscriber_options){.queue_name = "jobs", .state = &keeper, .prefetch = 3});
    numbers_publish(numbers_publisher(node, "job", NULL), NULL, 1, 4);
    tally_await(&keeper.count, 3);
    ck_assert_uint_eq(stats_of(subscriber).messages, 1);
    ck_assert_uint_eq(stats_of(subscriber).consumers, 1);

    ck_assert(warren_requeue(keeper.kept[1]));
    tally_await(&keeper.count, 4);
    ck_assert_int_eq(tally_count(&keeper.count), 4);
    ck_assert(warren_reject(keeper.kept[2], "it is odd"));
    tally_await(&keeper.count, 5);
    /* A requeued message keeps its place in a classic queue, and goes to a quorum queue's tail. */
    const bool is_quorum = test_defaults_to_quorum(_i);
    warren_delivery *requeued = keeper.kept[is_quorum ? 4 : 3];
    warren_delivery *fresh = keeper.kept[is_quorum ? 3 : 4];
    ck_assert_int_eq(number_in(requeued), 2);
    ck_assert(warren_delivery_is_redelivered(requeued));
    ck_assert_int_eq(number_in(fresh), 4);
    ck_assert(!warren_delivery_is_redelivered(fresh));

    ck_assert(warren_ack(keeper.kept[4]) && warren_ack(keeper.kept[0]) &&
              warren_ack(keeper.kept[3]));
    warren_subscriber_close(subscriber);
    ck_assert_int_eq(rig_queue_length(node, "q.jobs"), 0);
    assert_eventually(rig_logged("it is odd") == 1);
    warren_node_close(node);
}
END_TEST

START_TEST(patterns_come_and_go_while_it_runs) {
    warren_error error = {0};
    warren_node *node = rig_node(_i, NULL);
    warren_subscriber *subscriber = numbers_puller(node, NULL, NULL);
    warren_publisher *publisher = numbers_publisher(node, NULL, NULL);
    numbers_publish(publisher, "a.b", -1, -1);
    assert_ok(warren_subscribe(subscriber, "a.*", &error), &error);
    assert_ok(warren_subscribe(subscriber, "*.b", &error), &error);
    numbers_publish(publisher, "a.b", 1, 1);
    assert_ok(warren_unsubscribe(subscriber, "a.*", &error), &error);
    numbers_publish(publisher, "a.c", -1, -1);
    numbers_publish(publisher, "c.b", 2, 2);
    numbers_expect(subscriber, 1, 2);
    ck_assert(!warren_subscribe(subscriber, "\xff", &error));
    assert_error(&error, WARREN_INVALID, "not UTF-8");
    warren_node_close(node);
}
END_TEST

struct pauser {
    struct tally heard;
    _Atomic(warren_listener *) listener;
};

enum { PAUSE_EVERY = 40 };

static void count_and_pause(warren_delivery *delivery, void *state) {
    struct pauser *pauser = state;
    if (number_in(delivery) % PAUSE_EVERY == 0)
        warren_listener_pause(pauser->listener);
    numbers_count_in_order(delivery, &pauser->heard);
}

/* On a private, a shared and a quorum queue, which pause in different ways. */
START_TEST(pausing_loses_and_reorders_nothing) {
    enum { COUNT = 10 * PAUSE_EVERY };
    struct pauser pauser = {0};
    warren_node *node = rig_node(_i % TRANSPORT_COUNT, NULL);
    const warren_queue_options quorum = {.quorum = true};
    const warren_subscriber_options ways[] = {
        {.state = &pauser},
        {.state = &pauser, .queue_name = "jobs"},
        {.state = &pauser,
         .queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, "safe", &quorum, NULL)},
    };
    warren_subscriber *subscriber =
        subscribe(rig_process(node, "a"), "job", count_and_pause, ways[_i / TRANSPORT_COUNT]);
    const bool hands_back = ways[_i / TRANSPORT_COUNT].queue_name != NULL &&
                            !test_defaults_to_quorum(_i % TRANSPORT_COUNT);
    pauser.listener = warren_subscriber_listener(subscriber);
    warren_future *ready = warren_listener_ready(pauser.listener, NULL);
    ck_assert(warren_future_wait(ready, 0, NULL));
    warren_future_release(ready);
    numbers_publish(numbers_publisher(node, "job", NULL), NULL, 1, COUNT);
    for (long next = PAUSE_EVERY; next <= COUNT; next += PAUSE_EVERY) {
        tally_await(&pauser.heard, next);
        if (next / PAUSE_EVERY % 3 == 0) {
            assert_eventually(stats_of(subscriber).consumers == !hands_back);
            ck_assert_int_eq(tally_count(&pauser.heard), next);
        }
        warren_listener_resume(pauser.listener);
    }
    warren_node_close(node);
    ck_assert_int_eq(tally_count(&pauser.heard), COUNT);
}
END_TEST

struct quitter {
    struct tally heard;
    _Atomic(warren_subscriber *) subscriber;
};

static void close_at_three(warren_delivery *delivery, void *state) {
    struct quitter *quitter = state;
    if (number_in(delivery) == 3)
        warren_subscriber_close(quitter->subscriber);
    numbers_count_in_order(delivery, &quitter->heard);
}

START_TEST(closing_from_its_handler_acknowledges_that_one_and_hands_back_the_rest) {
    struct quitter quitter = {0};
    warren_node *node = rig_node(_i % TRANSPORT_COUNT, NULL);
    quitter.subscriber = subscribe(
        _i / TRANSPORT_COUNT ? warren_basic(node) : rig_process(node, "a"), "job", close_at_three,
        (warren_subscriber_options){.queue_name = "jobs", .state = &quitter});
    numbers_publish(numbers_publisher(node, "job", NULL), NULL, 1, 10);
    tally_await(&quitter.heard, 3);
    assert_eventually(rig_queue_length(node, "q.jobs") == 7);
    numbers_expect(numbers_puller(node, NULL, &on_jobs), 4, 10);
    warren_node_close(node);
    ck_assert_int_eq(tally_count(&quitter.heard), 3);
}
END_TEST

START_TEST(closing_leaves_no_private_queue_or_binding) {
    warren_error error = {0};
    warren_node *node = rig_node(_i, NULL);
    warren_subscriber *subscriber = numbers_puller(node, "a", NULL);
    warren_queue *queue =
        warren_queue_open(node, WARREN_FOREIGN_QUEUE,
                          warren_subscriber_listener(subscriber)->consumer.queue, NULL, &error);
    warren_publisher *publisher =
        numbers_publisher(node, "a", &(warren_publisher_options){.report_unroutable = true});
    numbers_publish(publisher, NULL, 1, 1);
    assert_ok(warren_queue_declare(queue, &error), &error);
    warren_subscriber_close(subscriber);
    ck_assert(!warren_queue_declare(queue, &error));
    ck_assert_int_eq(error.kind, WARREN_NOT_FOUND);
    warren_publish(publisher, NULL, NULL, NULL, &error);
    ck_assert(!warren_publisher_flush(publisher, &error));
    assert_error(&error, WARREN_NOT_FOUND, "no queue takes");
    warren_node_close(node);
}
END_TEST

/* In a process of its own, which subscribes, tells its queue's name and is killed. */
static void subscribe_and_die(int to_parent) {
    warren_subscriber *subscriber = numbers_puller(rig_node(ON_RABBITMQ, NULL), "a", NULL);
    dprintf(to_parent, "%s", warren_subscriber_listener(subscriber)->consumer.queue);
    raise(SIGKILL);
}

static bool is_gone(warren_queue *queue) {
    warren_error error = {0};
    return !warren_queue_declare(queue, &error) && error.kind == WARREN_NOT_FOUND;
}

START_TEST(killing_its_program_leaves_no_private_queue) {
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    const pid_t child = fork();
    if (child == 0)
        subscribe_and_die(ends[1]);
    close(ends[1]);
    char name[WARREN_NAME_MAX + 1] = "";
    ck_assert_int_gt(read(ends[0], name, WARREN_NAME_MAX), 0);
    ck_assert_ptr_nonnull(strstr(name, ".private."));
    ck_assert_int_eq(waitpid(child, NULL, 0), child);

    warren_node *node = rig_node(ON_RABBITMQ, NULL);
    warren_queue *queue = warren_queue_open(node, WARREN_FOREIGN_QUEUE, name, NULL, NULL);
    assert_eventually(is_gone(queue));
    warren_node_close(node);
}
END_TEST

static bool refuse_negatives(const warren_envelope *envelope, void *seen, warren_error *refusal) {
    ck_assert_int_eq(envelope->kind, WARREN_PUBLICATION);
    ck_assert_str_eq(envelope->destination, "a");
    return json_integer_value(warren_message_json(envelope->message, NULL)) > 0 ||
           warren_error_set(refusal, 400, NULL, "it is negative");
}

START_TEST(interceptors_guard_both_ends) {
    warren_error error = {0};
    warren_node *node = rig_node(_i, NULL);
    warren_process *guarded = rig_process(node, "guarded");
    warren_intercept(guarded, WARREN_INBOUND, refuse_negatives, NULL, &error);
    warren_intercept(guarded, WARREN_OUTBOUND, refuse_negatives, NULL, &error);
    warren_subscriber *subscriber = subscribe(guarded, "a", NULL, (warren_subscriber_options){0});
    warren_publisher *publisher = warren_publisher_open(guarded, "a", NULL, &error);
    ck_assert(!warren_publish_json(publisher, NULL, json_integer(-1), NULL, &error));
    assert_error(&error, WARREN_FAILED, "it is negative");
    numbers_publish(numbers_publisher(node, "a", NULL), NULL, -2, 1);
    numbers_expect(subscriber, 1, 1);
    warren_node_close(node);
}
END_TEST

enum { CROWD = 1000, MEBIBYTE = 1 << 20 };
static const void *only_copy;

static void expect_only_copy(warren_delivery *delivery, void *tally) {
    const warren_message *message = warren_delivery_message(delivery);
    if (warren_message_data(message) == only_copy && warren_message_size(message) == MEBIBYTE)
        tally_add(tally);
}

START_TEST(one_large_message_to_a_thousand_subscribers_in_memory_is_stored_once) {
    static const char zeros[MEBIBYTE];
    struct tally heard = {0};
    warren_node *node = rig_node(ON_MEMORY, NULL);
    warren_process *process = rig_process(node, "crowd");
    warren_message *message = warren_message_from_bytes(zeros, sizeof zeros, NULL);
    only_copy = warren_message_data(message);
    for (int i = 0; i < CROWD; i++)
        subscribe(process, "news", expect_only_copy, (warren_subscriber_options){.state = &heard});
    ck_assert(warren_publish(numbers_publisher(node, "news", NULL), NULL, message, NULL, NULL));
    tally_await(&heard, CROWD);
    warren_node_close(node);
}
END_TEST

START_TEST(one_that_opens_offline_is_ready_once_it_consumes) {
    warren_error error = {0};
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    proxy_refuse(proxy, true);
    warren_node *node = rig_node_at(
        proxy_url(proxy), &(warren_node_options){.start_offline = true, .reconnect_min_ms = 10});
    warren_subscriber *subscriber = numbers_puller(node, "a", NULL);
    warren_subscriber *hasty = numbers_puller(node, "a", NULL);
    warren_future *ready = warren_listener_ready(warren_subscriber_listener(subscriber), &error);
    warren_future *never = warren_listener_ready(warren_subscriber_listener(hasty), &error);
    ck_assert(!warren_future_wait(ready, GLANCE_MS, &error));
    assert_error(&error, WARREN_TIMEOUT, "not done");
    warren_subscriber_close(hasty);
    ck_assert(!warren_future_wait(never, PATIENCE_MS, &error));
    assert_error(&error, WARREN_CLOSED, "before it was ready");

    proxy_refuse(proxy, false);
    assert_ok(warren_future_wait(ready, PATIENCE_MS, &error), &error);
    warren_node *sender = rig_node(ON_RABBITMQ, NULL);
    numbers_publish(numbers_publisher(sender, "a", NULL), NULL, 1, 1);
    numbers_expect(subscriber, 1, 1);
    warren_node_close(sender);
    warren_node_close(node);
    warren_future_release(ready);
    warren_future_release(never);
    proxy_close(proxy);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("subscriber");
    TCase *tests = test_case(suite, "receiving");
    add_on_both_transports(tests, each_private_subscriber_gets_every_message_in_order);
    add_on_both_transports(tests, sharers_of_a_named_queue_take_its_messages_in_turn);
    add_on_both_transports(
        tests, a_named_queue_collects_while_nobody_listens_and_handled_messages_are_gone);
    add_on_both_transports(tests,
                           deferred_deliveries_fill_the_prefetch_until_another_thread_settles_them);
    add_on_both_transports(tests, patterns_come_and_go_while_it_runs);
    add_on_both_transports(tests, interceptors_guard_both_ends);
    tcase_add_test(tests, one_large_message_to_a_thousand_subscribers_in_memory_is_stored_once);
    tests = test_case(suite, "stopping");
    tcase_add_loop_test(tests, pausing_loses_and_reorders_nothing, 0, 3 * TRANSPORT_COUNT);
    tcase_add_loop_test(tests,
                        closing_from_its_handler_acknowledges_that_one_and_hands_back_the_rest, 0,
                        2 * TRANSPORT_COUNT);
    add_on_both_transports(tests, closing_leaves_no_private_queue_or_binding);
    tcase_add_test(tests, killing_its_program_leaves_no_private_queue);
    tcase_add_test(tests, one_that_opens_offline_is_ready_once_it_consumes);
    return suite;
}
