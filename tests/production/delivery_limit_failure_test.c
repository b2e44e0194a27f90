/* Cuts, crashes and alarms on a quorum queue with a delivery limit. */
#include "limited_queue.h"

START_TEST(lost_connections_do_not_add_up) {
    fill_queue(setups[_i], (warren_publisher_options){0});
    struct proxy *proxy = proxy_open(url());
    warren_node *worker = eager_node(proxy_url(proxy), NULL);
    /* All of them are in its prefetch, so that each cut counts against each. */
    warren_subscriber *subscriber =
        subscribe_with(worker, NULL, NULL,
                       &(warren_subscriber_options){.queue = queue_on(worker), .prefetch = COUNT});
    for (int i = 0; i < ROUNDS; i++) {
        warren_delivery *held[COUNT];
        for (int pulled = 0; pulled < COUNT; pulled++)
            assert_ok((held[pulled] = warren_pull(subscriber, PATIENCE_MS, &error)), &error);
        const uint64_t connections = warren_node_get_stats(worker).connections;
        proxy_cut(proxy);
        assert_eventually(warren_node_get_stats(worker).connections > connections);
        for (int pulled = 0; pulled < COUNT; pulled++)
            warren_requeue(held[pulled]); /* Its channel is gone, so this only frees it. */
    }
    warren_node_close(worker);
    proxy_close(proxy);
    subscribe(node, acknowledge, (warren_subscriber_options){0});
    tally_await(&done, COUNT);
    warren_node_close(node);
}
END_TEST

static struct tally deaths;

static void die_on_poison(warren_delivery *delivery, void *proxy) {
    if (number_in(delivery) != POISON) {
        acknowledge(delivery, NULL);
        return;
    }
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
    tally_add(&deaths);
}

static bool is_poison(const warren_dead_letter *letter, void *state) {
    ck_assert_int_eq(json_integer_value(warren_message_json(letter->message, NULL)), POISON);
    ck_assert_ptr_nonnull(strstr(letter->reason, "worker died"));
    return true;
}

START_TEST(a_message_that_crashes_workers_is_a_dead_letter_before_the_broker_drops_it) {
    fill_queue(setups[_i], (warren_publisher_options){0});
    for (long workers = 1; rig_queue_length(node, "dead.jobs") < 1; workers++) {
        ck_assert_int_lt(workers, ROUNDS);
        struct proxy *proxy = proxy_open(url());
        warren_node *worker =
            rig_node_at(proxy_url(proxy), &(warren_node_options){.close_timeout_ms = 1000});
        warren_process *process = rig_idle_process(worker, "worker");
        const warren_subscriber_options options = {.queue = queue_on(worker), .state = proxy};
        assert_ok(warren_subscriber_open(process, NULL, die_on_poison, &options, &error), &error);
        assert_ok(warren_process_start(process, &error), &error);
        assert_eventually(tally_count(&deaths) >= workers ||
                          rig_queue_length(node, "dead.jobs") > 0);
        warren_node_close(worker);
        proxy_close(proxy);
    }
    assert_ok(warren_dead_letters_list(node, "jobs", is_poison, NULL, &error), &error);
    subscribe(node, acknowledge, (warren_subscriber_options){0});
    tally_await(&done, COUNT - 1);
    warren_node_close(node);
}
END_TEST

START_TEST(a_node_that_only_consumes_drains_redeliveries_during_an_alarm) {
    fill_queue(setups[STOCK], (warren_publisher_options){0});
    struct proxy *proxy = proxy_open(url());
    warren_node *dying = rig_node_at(proxy_url(proxy), NULL);
    open_idle(dying);
    await_waiting(COUNT - PREFETCH);
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
    await_waiting(COUNT);

    broker_ctl(broker, 1, "set_vm_memory_high_watermark", "0", NULL);
    warren_publish(numbers_publisher(node, "other", NULL), NULL, NULL, NULL, NULL);
    await_state(node, WARREN_NODE_BLOCKED);
    warren_node *worker = rig_node_at(url(), NULL);
    subscribe(worker, acknowledge, (warren_subscriber_options){0});
    const bool has_drained = tally_reaches(&done, COUNT, PATIENCE_MS);
    const warren_node_state state = warren_node_get_state(worker, NULL);
    broker_ctl(broker, 1, "set_vm_memory_high_watermark", "0.4", NULL);
    ck_assert(has_drained);
    ck_assert_int_eq(state, WARREN_NODE_CONNECTED);
    warren_node_close(worker);
    warren_node_close(dying);
    proxy_close(proxy);
    warren_node_close(node);
}
END_TEST

START_TEST(copies_use_the_only_connection_if_the_broker_allows_no_other) {
    fill_queue(setups[LIMIT_0], (warren_publisher_options){0});
    struct proxy *proxy = proxy_open(url());
    warren_node *worker = rig_node_at(proxy_url(proxy), NULL);
    proxy_refuse(proxy, true);
    open_idle(worker);
    await_waiting(COUNT - PREFETCH);
    warren_node_close(worker);
    proxy_close(proxy);
    expect_each_once();
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("delivery_limit_failure");
    TCase *tests = test_case(suite, "delivery_limit_failure");
    tcase_add_unchecked_fixture(tests, start_broker, stop_broker);
    tcase_add_loop_test(tests, lost_connections_do_not_add_up, LIMIT_1, SETUP_COUNT);
    tcase_add_loop_test(tests,
                        a_message_that_crashes_workers_is_a_dead_letter_before_the_broker_drops_it,
                        LIMIT_1, SETUP_COUNT);
    tcase_add_test(tests, copies_use_the_only_connection_if_the_broker_allows_no_other);
    tcase_add_test(tests, a_node_that_only_consumes_drains_redeliveries_during_an_alarm);
    return suite;
}
