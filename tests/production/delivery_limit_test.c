/* Warren's own returns lose nothing on a quorum queue with a delivery limit. */
#include "limited_queue.h"

START_TEST(pauses_of_the_only_subscriber_lose_nothing_and_keep_the_order) {
    fill_queue(setups[_i], (warren_publisher_options){0});
    warren_subscriber *subscriber = open_idle(node);
    for (int i = 0; i < ROUNDS; i++) {
        await_waiting(COUNT - PREFETCH);
        warren_listener_pause(warren_subscriber_listener(subscriber));
        stats_of(jobs);
        warren_listener_resume(warren_subscriber_listener(subscriber));
    }
    numbers_expect(subscriber, 1, COUNT);
    warren_node_close(node);
}
END_TEST

START_TEST(a_paused_subscriber_hands_back_once_there_is_another) {
    fill_queue(setups[LIMIT_0], (warren_publisher_options){0});
    warren_subscriber *paused = open_idle(node);
    await_waiting(COUNT - PREFETCH);
    warren_listener_pause(warren_subscriber_listener(paused));
    expect_each_once();
    warren_node_close(node);
}
END_TEST

START_TEST(closing_loses_nothing_even_with_deliveries_on_their_way) {
    fill_queue(setups[_i], (warren_publisher_options){0});
    for (int i = 0; i < ROUNDS; i++) {
        warren_node *worker = i % 2 ? rig_node_at(url(), NULL) : node;
        warren_subscriber *subscriber = open_idle(worker);
        if (worker == node)
            warren_subscriber_close(subscriber);
        else
            warren_node_close(worker);
    }
    expect_each_once();
    warren_node_close(node);
}
END_TEST

static struct tally closed;

static const struct closing {
    /* If it is set, the handler first closes its subscriber, and waits for this channel state. */
    enum channel_state awaited;
    bool keeps_one;     /* The handler has deferred a delivery, and does not settle it. */
    bool has_published; /* So the copies use the node's first connection. */
} closings[] = {
    {0},
    {.keeps_one = true},
    {CHANNEL_CLOSING},
    {CHANNEL_CLOSING, .keeps_one = true, .has_published = true},
    {CHANNEL_CLOSED, .keeps_one = true, .has_published = true},
};

static const struct closing *closing;
static warren_subscriber *closing_subscriber;
static enum channel_state seen_state;

enum { SHORT_CLOSE_MS = 4000 };

static void start_closing_subscriber(warren_node *worker, warren_delivery_handler *handler) {
    warren_process *process = rig_idle_process(worker, "worker");
    const warren_subscriber_options options = {.queue_name = "jobs", .state = worker};
    closing_subscriber = warren_subscriber_open(process, NULL, handler, &options, &error);
    assert_ok(closing_subscriber, &error);
    assert_ok(warren_process_start(process, &error), &error);
}

static void read_state(void *listener) {
    seen_state = ((const warren_listener *)listener)->consumer.channel.state;
}

static bool has_awaited_state(warren_listener *listener) {
    ck_assert(loop_call(&listener->node->loop, read_state, listener));
    return seen_state == closing->awaited || seen_state == CHANNEL_CLOSED;
}

static void close_own_node(warren_delivery *delivery, void *worker) {
    static warren_delivery *kept;
    if (closing->keeps_one && !kept) {
        warren_delivery_defer(kept = delivery);
        return;
    }
    acknowledge(delivery, NULL);
    warren_ack(delivery);
    if (closing->awaited) {
        warren_listener *listener = listener_ref(warren_subscriber_listener(closing_subscriber));
        warren_subscriber_close(closing_subscriber);
        assert_eventually(has_awaited_state(listener));
        listener_release(listener);
    }
    warren_node_close(worker);
    if (kept)
        warren_ack(kept); /* Too late to count, but it frees the delivery. */
    tally_add(&closed);
}

START_TEST(a_handler_that_closes_its_node_loses_nothing) {
    closing = &closings[_i];
    fill_queue(setups[LIMIT_0], (warren_publisher_options){0});
    const bool times_out = closing->awaited == CHANNEL_CLOSED;
    warren_node *worker = rig_node_at(
        url(), &(warren_node_options){.close_timeout_ms = times_out ? SHORT_CLOSE_MS : 0});
    if (closing->has_published)
        numbers_publish(numbers_publisher(worker, "other", NULL), NULL, 1, 1);
    start_closing_subscriber(worker, close_own_node);
    tally_await(&closed, 1);
    expect_each_once();
    assert_eventually((rig_logged("ran out") > 0) == times_out);
    warren_node_close(node);
}
END_TEST

static struct tally started;

/* So late that the subscriber's own close timeout would end after the node's. */
static void close_subscriber_and_stay(warren_delivery *delivery, void *worker) {
    tally_add(&started);
    assert_eventually(((warren_node *)worker)->closing);
    warren_sleep(SHORT_CLOSE_MS / 4, NULL);
    warren_subscriber_close(closing_subscriber);
    tally_await(&closed, 1);
    tally_add(&closed);
}

START_TEST(a_stuck_handler_that_closed_its_subscriber_during_the_nodes_close_loses_nothing) {
    fill_queue(setups[LIMIT_0], (warren_publisher_options){0});
    warren_node *worker =
        rig_node_at(url(), &(warren_node_options){.close_timeout_ms = SHORT_CLOSE_MS});
    numbers_publish(numbers_publisher(worker, "other", NULL), NULL, 1, 1);
    start_closing_subscriber(worker, close_subscriber_and_stay);
    tally_await(&started, 1);
    warren_node_close(worker);
    expect_each_once();
    /* So it handed back at the handlers' deadline, and not as the connection closed. */
    assert_eventually(rig_logged("ran out with 1 message"));
    tally_add(&closed);
    tally_await(&closed, 2);
    warren_node_close(node);
}
END_TEST

START_TEST(closing_loses_no_part_of_a_pack) {
    fill_queue(setups[LIMIT_0], (warren_publisher_options){.packed = true});
    for (int i = 0; i < 3; i++) {
        warren_subscriber *subscriber = open_idle(node);
        warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
        assert_ok(delivery, &error);
        acknowledge(delivery, NULL);
        warren_ack(delivery);
        warren_subscriber_close(subscriber);
    }
    expect_each_once();
    warren_node_close(node);
}
END_TEST

START_TEST(a_signed_message_can_be_requeued_any_number_of_times) {
    static const warren_signing_key keys[] = {{"test", "a secret of at least thirty-two bytes"},
                                              {0}};
    setup = setups[_i];
    queue_options.quorum = setup.states_quorum;
    node = rig_node_at(url(), NULL);
    warren_process *process = rig_idle_process(node, "signer");
    assert_ok(warren_sign_with(process, keys, NULL, &error), &error);
    const warren_subscriber_options options = {.queue = queue_on(node)};
    assert_ok(warren_subscriber_open(process, "job.*", requeue_at_first, &options, &error), &error);
    assert_ok(warren_process_start(process, &error), &error);
    numbers_publish(warren_publisher_open(process, "job.new", NULL, &error), NULL, 1, COUNT);
    tally_await(&done, COUNT);
    warren_node_close(node);
}
END_TEST

START_TEST(a_full_queue_gets_its_messages_back_through_a_retry_queue) {
    queue_options = (warren_queue_options){.max_messages = COUNT, .refuse_when_full = true};
    fill_queue(setups[LIMIT_0], (warren_publisher_options){0});
    warren_subscriber *subscriber = open_idle(node);
    await_waiting(COUNT - PREFETCH);
    warren_publisher *filler = numbers_publisher(node, "job.new", NULL);
    do
        warren_publish(filler, NULL, warren_message_from_text("0"), NULL, NULL);
    while (warren_publisher_flush(filler, &error));
    ck_assert_int_eq(error.kind, WARREN_FULL);
    warren_subscriber_close(subscriber);
    times[0] = 1; /* The fillers are not counted. */
    expect_each_once();
    warren_node_close(node);
}
END_TEST

static void echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_ref(warren_request_message(request)));
}

START_TEST(servers_that_pause_and_close_lose_no_request) {
    static const warren_operation operations[] = {{.name = "echo", .handler = echo}, {0}};
    static struct outcome outcomes[COUNT];
    setup = setups[LIMIT_1];
    node = rig_node_at(url(), NULL);
    /* The process does not run yet, so requests wait in its servers. */
    warren_process *process = rig_idle_process(node, "worker");
    warren_rpc_server *staying = rig_server(process, "echo", operations, NULL);
    warren_rpc_client *client = rig_client(rig_process(node, "caller"), "echo");
    for (int i = 0; i < COUNT; i++)
        call_into(client, "echo", &outcomes[i]);
    for (int i = 0; i < ROUNDS; i++) {
        warren_rpc_server *leaving =
            rig_server(rig_idle_process(node, "other"), "echo", operations, NULL);
        warren_listener_pause(warren_rpc_server_listener(staying));
        warren_sleep(GLANCE_MS, NULL);
        warren_listener_resume(warren_rpc_server_listener(staying));
        warren_rpc_server_close(leaving);
    }
    assert_ok(warren_process_start(process, &error), &error);
    for (int i = 0; i < COUNT; i++) {
        tally_await(&outcomes[i].done, 1);
        ck_assert_msg(outcomes[i].error.kind == WARREN_OK, "%s", outcomes[i].error.message);
    }
    warren_node_close(node);
}
END_TEST

START_TEST(a_user_who_cannot_publish_is_warned_and_can_still_requeue) {
    fill_queue(setups[LIMIT_1], (warren_publisher_options){0});
    warren_node *reader = rig_node_at(broker_vhost_url(broker, "reader:reader", setup.vhost), NULL);
    warren_queue *foreign =
        warren_queue_open(reader, WARREN_FOREIGN_QUEUE, warren_queue_name(jobs), NULL, &error);
    subscribe(reader, requeue_at_first, (warren_subscriber_options){.queue = foreign});
    tally_await(&done, COUNT);
    assert_eventually(rig_logged("counts towards the queue's delivery limit") == 1);
    warren_node_close(reader);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("delivery_limit");
    TCase *tests = test_case(suite, "delivery_limit");
    tcase_add_unchecked_fixture(tests, start_broker, stop_broker);
    tcase_add_loop_test(tests, pauses_of_the_only_subscriber_lose_nothing_and_keep_the_order,
                        LIMIT_0, SETUP_COUNT);
    tcase_add_test(tests, a_paused_subscriber_hands_back_once_there_is_another);
    tcase_add_loop_test(tests, closing_loses_nothing_even_with_deliveries_on_their_way, LIMIT_0,
                        SETUP_COUNT);
    tcase_add_loop_test(tests, a_handler_that_closes_its_node_loses_nothing, 0,
                        LENGTH_OF(closings));
    tcase_add_test(tests,
                   a_stuck_handler_that_closed_its_subscriber_during_the_nodes_close_loses_nothing);
    tcase_add_test(tests, closing_loses_no_part_of_a_pack);
    tcase_add_loop_test(tests, a_signed_message_can_be_requeued_any_number_of_times, LIMIT_0,
                        SETUP_COUNT);
    tcase_add_test(tests, a_full_queue_gets_its_messages_back_through_a_retry_queue);
    tcase_add_test(tests, servers_that_pause_and_close_lose_no_request);
    tcase_add_test(tests, a_user_who_cannot_publish_is_warned_and_can_still_requeue);
    return suite;
}
