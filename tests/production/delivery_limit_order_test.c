/* The order of messages on a quorum queue with a delivery limit. */
#include "limited_queue.h"

START_TEST(a_single_active_queue_keeps_its_order_through_restarts) {
    queue_options.single_active_consumer = true;
    fill_queue(setups[_i], (warren_publisher_options){0});
    for (int number = 1; number <= ROUNDS; number++) {
        warren_subscriber *subscriber = open_idle(node);
        if (number % 4 == 0)
            numbers_expect(subscriber, number / 4, number / 4);
        warren_subscriber_close(subscriber);
    }
    numbers_expect(open_idle(node), ROUNDS / 4 + 1, COUNT);
    warren_node_close(node);
}
END_TEST

/* The pack cannot go back while its first part is held, so there is nothing to rotate. */
START_TEST(a_pause_in_a_redelivered_pack_does_not_stall_the_rest) {
    static const warren_operation operations[] = {{.name = "keep", .handler = keep_request}, {0}};
    static struct kept_requests kept;
    static struct outcome outcomes[PREFETCH];
    setup = setups[LIMIT_1];
    node = rig_node_at(url(), NULL);
    jobs = warren_queue_open(node, WARREN_SERVICE_QUEUE, "keep",
                             &(warren_queue_options){.single_active_consumer = true}, &error);
    assert_ok(warren_queue_declare(jobs, &error), &error);
    /* Calls that wait for the connection leave as one pack. */
    struct proxy *proxy = proxy_open(url());
    proxy_refuse(proxy, true);
    warren_node *caller =
        eager_node(proxy_url(proxy), &(warren_node_options){.start_offline = true});
    warren_rpc_client *client =
        warren_rpc_client_open(rig_process(caller, "caller"), "keep",
                               &(warren_rpc_client_options){.packed = true}, &error);
    for (int i = 0; i < PREFETCH; i++)
        call_into(client, "keep", &outcomes[i]);
    proxy_refuse(proxy, false);
    await_waiting(1);
    const warren_rpc_server_options options = {.queue = jobs, .prefetch = 1, .state = &kept};
    warren_rpc_server_close(warren_rpc_server_open(rig_idle_process(node, "first"), NULL,
                                                   operations, &options, &error));
    warren_rpc_server *active =
        warren_rpc_server_open(rig_process(node, "active"), NULL, operations, &options, &error);
    tally_await(&kept.count, 1);
    assert_ok(
        warren_rpc_server_open(rig_process(node, "standby"), NULL, operations, &options, &error),
        &error);
    warren_listener_pause(warren_rpc_server_listener(active));
    warren_sleep(4 * GLANCE_MS, NULL);
    warren_listener_resume(warren_rpc_server_listener(active));
    for (int i = 0; i < PREFETCH; i++) {
        tally_await(&kept.count, i + 1);
        warren_reply(kept.requests[i], NULL);
    }
    warren_node_close(caller);
    proxy_close(proxy);
    warren_node_close(node);
}
END_TEST

static int64_t wait_ms;

static void read_wait_limit(void *listener) {
    wait_ms = wait_limit_ms(&((warren_listener *)listener)->consumer);
}

/* Each second hand-back would be a rotation, which new messages overtake. */
START_TEST(waiting_messages_are_handed_back_much_later_where_the_order_matters) {
    queue_options.single_active_consumer = _i;
    fill_queue(setups[LIMIT_1], (warren_publisher_options){0});
    loop_call(&node->loop, read_wait_limit, warren_subscriber_listener(open_idle(node)));
    ck_assert_int_eq(wait_ms / MS_PER_SECOND, _i ? 20 * 60 : 25);
    warren_node_close(node);
}
END_TEST

START_TEST(pausing_the_single_active_consumer_activates_its_standby) {
    queue_options.single_active_consumer = true;
    fill_queue(setups[LIMIT_1], (warren_publisher_options){0});
    warren_subscriber *active = open_idle(node);
    await_waiting(COUNT - PREFETCH);
    subscribe(node, acknowledge, (warren_subscriber_options){0});
    warren_listener_pause(warren_subscriber_listener(active));
    tally_await(&done, COUNT);
    warren_node_close(node);
}
END_TEST

enum in_place { SINGLE_ACTIVE, ORDERED, EXISTING, IN_PLACE_COUNT };

START_TEST(what_a_limit_of_0_drops_on_its_return_in_place_is_published_again) {
    queue_options.single_active_consumer = _i == SINGLE_ACTIVE;
    fill_queue(setups[LIMIT_0], (warren_publisher_options){.ordered = true});
    for (int i = 1; i <= 3; i++) {
        warren_node *worker = rig_node_at(url(), NULL);
        const warren_subscriber_options options = {
            .queue = _i == EXISTING
                         ? plain_queue(worker, "jobs", &(warren_queue_options){.existing = true})
                         : queue_on(worker),
            .prefetch = PREFETCH,
            .dispatch.ordered = _i == ORDERED,
        };
        assert_ok(warren_subscriber_open(rig_idle_process(worker, "idle"), NULL, acknowledge,
                                         &options, &error),
                  &error);
        warren_node_close(worker);
        ck_assert_int_eq(rig_logged("are published again"), i);
    }
    expect_each_once();
    warren_node_close(node);
}
END_TEST

START_TEST(an_ordered_listener_that_shares_its_queue_sends_copies) {
    fill_queue(setups[LIMIT_0], (warren_publisher_options){.ordered = true});
    warren_subscriber *other = open_idle(node);
    await_waiting(COUNT - PREFETCH);
    const warren_subscriber_options options = {.queue = jobs, .dispatch.ordered = true};
    warren_subscriber *ordered =
        warren_subscriber_open(rig_idle_process(node, "idle"), NULL, acknowledge, &options, &error);
    await_waiting(0);
    warren_subscriber_close(ordered);
    warren_subscriber_close(other);
    expect_each_once();
    warren_node_close(node);
}
END_TEST

START_TEST(a_close_leaves_the_rotation_of_a_long_queue_to_its_successor) {
    enum { LONG = 2500 };
    queue_options.single_active_consumer = true;
    fill_queue((struct setup){"limit5"}, (warren_publisher_options){0});
    numbers_publish(numbers_publisher(node, "job.new", NULL), NULL, COUNT + 1, LONG);
    warren_subscriber_close(open_idle(node));
    warren_subscriber_close(open_idle(node));
    warren_subscriber *looking =
        subscribe(node, NULL, (warren_subscriber_options){.dispatch.delivery_limit = 5});
    warren_delivery *first = numbers_pull(looking, 1);
    int64_t returns = 0;
    warren_message_header_integer(warren_delivery_message(first), "x-delivery-count", &returns);
    ck_assert_int_eq(returns, 2);
    warren_ack(first);
    warren_subscriber_close(looking);
    numbers_expect(open_idle(node), 2, LONG);
    ck_assert_int_eq(rig_logged("are published again"), 0);
    warren_node_close(node);
}
END_TEST

static void requeue_in_order(warren_delivery *delivery, void *state) {
    ck_assert_int_eq(number_in(delivery), tally_count(&done) + 1);
    requeue_at_first(delivery, state);
}

START_TEST(an_ordered_listener_keeps_its_order_through_requeues) {
    fill_queue(setups[LIMIT_0], (warren_publisher_options){.ordered = true});

    subscribe(node, requeue_in_order, (warren_subscriber_options){.dispatch.ordered = true});
    tally_await(&done, COUNT);
    warren_node_close(node);
}
END_TEST

START_TEST(with_a_stated_limit_messages_keep_their_place_until_they_near_it) {
    enum { LIMIT = 5 };
    const warren_subscriber_options options = {.dispatch.delivery_limit = LIMIT};
    fill_queue((struct setup){"limit5"}, (warren_publisher_options){0});
    /* The fifth return would leave no room for a failure. */
    const int returns = LIMIT - 1 + _i;
    for (int i = 0; i < returns; i++) {
        warren_subscriber *subscriber = subscribe(node, NULL, options);
        await_waiting(COUNT - PREFETCH);
        warren_subscriber_close(subscriber);
        await_waiting(COUNT);
    }
    warren_subscriber *subscriber = subscribe(node, NULL, options);
    warren_delivery *first = numbers_pull(subscriber, returns < LIMIT ? 1 : PREFETCH + 1);
    acknowledge(first, NULL);
    warren_ack(first);
    warren_subscriber_close(subscriber);
    expect_each_once();
    warren_node_close(node);
}
END_TEST

/* No message can go back in place, so a close that rotated until one could would never end. */
START_TEST(with_a_stated_limit_of_1_a_single_active_consumer_closes_and_loses_nothing) {
    queue_options.single_active_consumer = true;
    fill_queue(setups[LIMIT_0], (warren_publisher_options){0});
    for (int i = 0; i < 3; i++) {
        warren_node *worker = rig_node_at(url(), NULL);
        subscribe(worker, NULL, (warren_subscriber_options){.dispatch.delivery_limit = 1});
        await_waiting(COUNT - PREFETCH);
        warren_node_close(worker);
    }
    expect_each_once();
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("delivery_limit_order");
    TCase *tests = test_case(suite, "delivery_limit_order");
    tcase_add_unchecked_fixture(tests, start_broker, stop_broker);
    /* RabbitMQ 3 itself puts a returned message at the tail of a queue that has no limit. */
    tcase_add_loop_test(tests, a_single_active_queue_keeps_its_order_through_restarts, LIMIT_1,
                        broker_is_at_least(NULL, 4, 0) ? SETUP_COUNT : STOCK);
    tcase_add_loop_test(tests, waiting_messages_are_handed_back_much_later_where_the_order_matters,
                        0, 2);
    tcase_add_test(tests, a_pause_in_a_redelivered_pack_does_not_stall_the_rest);
    tcase_add_test(tests, pausing_the_single_active_consumer_activates_its_standby);
    tcase_add_loop_test(tests, what_a_limit_of_0_drops_on_its_return_in_place_is_published_again, 0,
                        IN_PLACE_COUNT);
    tcase_add_test(tests, an_ordered_listener_that_shares_its_queue_sends_copies);
    tcase_add_test(tests, a_close_leaves_the_rotation_of_a_long_queue_to_its_successor);
    tcase_add_test(tests, an_ordered_listener_keeps_its_order_through_requeues);
    tcase_add_loop_test(tests, with_a_stated_limit_messages_keep_their_place_until_they_near_it, 0,
                        2);
    tcase_add_test(tests,
                   with_a_stated_limit_of_1_a_single_active_consumer_closes_and_loses_nothing);
    return suite;
}
