/* Packed calls to the service "desk", whose argument is a number. */
#include "packed/packs.h"
#include "support/proxy.h"
#include "support/shortcuts.h"
#include "transport/pack.h"

enum { MOST_CALLS = 256 };

static struct outcome outcomes[MOST_CALLS];
static struct tally served, deferred;
static warren_request *requests[MOST_CALLS];

static long argument_of(warren_request *request) {
    return (long)json_integer_value(warren_request_json(request));
}

static void echo(warren_request *request, void *tally) {
    tally_add(tally);
    warren_reply_json(request, json_integer(argument_of(request)));
}

static void refuse(warren_request *request, void *state) {
    warren_reply_failure(request, 409, NULL, NULL, "not %ld", argument_of(request));
}

static void hold(warren_request *request, void *state) {
    warren_request_defer(request);
    requests[argument_of(request)] = request;
    tally_add(&deferred);
}

static const warren_operation operations[] = {
    {.name = "echo", .handler = echo},
    {.name = "refuse", .handler = refuse},
    {.name = "hold", .handler = hold},
    {0},
};

static warren_rpc_server *serve(warren_node *serving, unsigned prefetch) {
    warren_rpc_server *server = warren_rpc_server_open(
        warren_basic(serving), "desk", operations,
        &(warren_rpc_server_options){.state = &served, .prefetch = prefetch}, &error);
    assert_ok(server, &error);
    return server;
}

static warren_rpc_client *packed_client(warren_node *calling) {
    warren_rpc_client *client =
        warren_rpc_client_open(rig_process(calling, "caller"), "desk",
                               &(warren_rpc_client_options){.packed = true}, &error);
    assert_ok(client, &error);
    return client;
}

/* The service has a queue and no worker yet. Odd runs send on a second connection. */
static warren_rpc_client *open_desk(int run) {
    node = rig_node(run / 2, &(warren_node_options){.separate_publishing = run % 2});
    warren_rpc_server_close(serve(node, 0));
    return packed_client(node);
}

static void ask(warren_rpc_client *client, const char *operation, int number, unsigned timeout_ms) {
    assert_ok(warren_call_async(client, operation, warren_message_from_json(json_integer(number)),
                                &(warren_call_options){.timeout_ms = timeout_ms}, record_outcome,
                                &outcomes[number], &error),
              &error);
}

static void ask_together(warren_node *calling, warren_rpc_client *client, const char *operation,
                         int first, int end) {
    hold_io(calling);
    for (int number = first; number < end; number++)
        ask(client, operation, number, 0);
    release_io();
}

static const warren_error *error_of(int number) {
    tally_await(&outcomes[number].done, 1);
    return &outcomes[number].error;
}

static void expect_echoes(int first, int end) {
    for (int number = first; number < end; number++) {
        assert_ok(error_of(number)->kind == WARREN_OK, error_of(number));
        ck_assert_int_eq(strtol(outcomes[number].body, NULL, 10), number);
    }
}

static void answer(int first, int end) {
    for (int number = first; number < end; number++)
        ck_assert(warren_reply_json(requests[number], json_integer(number)));
}

START_TEST(each_call_of_a_pack_has_its_own_operation_and_result) {
    static const char *const asked[] = {"echo", "echo", "refuse", "dance", "echo"};
    warren_rpc_client *client = open_desk(_i);
    hold_io(node);
    for (int number = 0; number < 5; number++)
        ask(client, asked[number], number, 0);
    release_io();
    await_length("rpc.desk", 1);
    warren_rpc_server *server = serve(node, 0);
    expect_echoes(0, 2);
    expect_echoes(4, 5);
    ck_assert_int_eq(error_of(2)->code, 409);
    ck_assert_ptr_nonnull(strstr(error_of(2)->message, "not 2"));
    ck_assert_int_eq(error_of(3)->code, 400);
    warren_rpc_server_close(server);
    ck_assert_int_eq(rig_queue_length(node, "rpc.desk"), 0);
    warren_node_close(node);
}
END_TEST

START_TEST(a_call_past_its_deadline_is_skipped_and_the_rest_of_its_pack_is_served) {
    warren_rpc_client *client = open_desk(_i);
    hold_io(node);
    ask(client, "echo", 0, 0);
    ask(client, "echo", 1, 200);
    ask(client, "echo", 2, 0);
    release_io();
    await_length("rpc.desk", 1);
    ck_assert_int_eq(error_of(1)->kind, WARREN_TIMEOUT);
    /* On the wire the deadline is in whole milliseconds. */
    nanosleep(&(struct timespec){.tv_nsec = (long)GLANCE_MS * NS_PER_MS}, NULL);
    serve(node, 0);
    expect_echoes(0, 1);
    expect_echoes(2, 3);
    ck_assert_int_eq(tally_count(&served), 2);
    warren_node_close(node);
}
END_TEST

START_TEST(a_pack_for_an_unknown_service_fails_each_call) {
    node = rig_node(_i, NULL);
    ask_together(node, packed_client(node), "echo", 0, 100);
    for (int number = 0; number < 100; number++)
        assert_error(error_of(number), WARREN_NOT_FOUND, "desk");
    warren_node_close(node);
}
END_TEST

START_TEST(a_reply_does_not_wait_for_the_rest_of_its_pack) {
    warren_rpc_client *client = open_desk(_i);
    ask_together(node, client, "hold", 0, 3);
    await_length("rpc.desk", 1);
    serve(node, 0);
    tally_await(&deferred, 3);
    for (int number = 2; number >= 0; number--) {
        answer(number, number + 1);
        expect_echoes(number, number + 1);
    }
    warren_node_close(node);
}
END_TEST

START_TEST(a_call_behind_an_unconfirmed_pack_does_not_wait_for_the_confirm) {
    node = rig_node(ON_RABBITMQ, NULL);
    serve(node, 0);
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *calling = rig_node_at(proxy_url(proxy), NULL);
    warren_rpc_client *client = packed_client(calling);
    ask_together(calling, client, "echo", 0, 3);
    expect_echoes(0, 3);
    proxy_stall(proxy, PROXY_TO_CLIENT);
    ask_together(calling, client, "echo", 3, 6);
    tally_await(&served, 6);
    ask(client, "echo", 6, 0);
    tally_await(&served, 7);
    proxy_stall(proxy, PROXY_NEITHER);
    expect_echoes(3, 7);
    warren_node_close(calling);
    warren_node_close(node);
    proxy_close(proxy);
}
END_TEST

START_TEST(replies_that_are_ready_together_reach_their_own_callers) {
    warren_rpc_client *client = open_desk(_i);
    warren_node *other = rig_node(_i / 2, NULL);
    ask_together(node, client, "hold", 0, 8);
    ask_together(other, packed_client(other), "hold", 8, 16);
    await_length("rpc.desk", 2);
    serve(node, 0);
    tally_await(&deferred, 16);
    hold_io(node);
    for (int number = 0; number < 8; number += 2) {
        answer(number, number + 2);
        answer(number + 8, number + 10);
    }
    release_io();
    expect_echoes(0, 16);
    warren_node_close(other);
    warren_node_close(node);
}
END_TEST

/* New: a request whose reply goes to a queue that nobody reads. */
static warren_message *request_for(const warren_queue *replies, int number) {
    warren_message *request = warren_message_from_json(json_integer(number));
    message_set_text(request, PROPERTY_TYPE, "hold");
    message_set_text(request, PROPERTY_CORRELATION_ID, "id");
    message_set_text(request, PROPERTY_REPLY_TO, warren_queue_name(replies));
    return request;
}

static warren_queue *declared(warren_queue_kind kind, const char *name) {
    warren_queue *queue = warren_queue_open(node, kind, name, NULL, &error);
    assert_ok(warren_queue_declare(queue, &error), &error);
    return queue;
}

START_TEST(replies_are_packed_only_for_a_caller_who_packed) {
    open_desk(_i);
    const warren_queue *to_plain = declared(WARREN_PLAIN_QUEUE, "plain");
    const warren_queue *to_packed = declared(WARREN_PLAIN_QUEUE, "packed");
    publisher = numbers_publisher(
        node, NULL, &(warren_publisher_options){.queue = declared(WARREN_SERVICE_QUEUE, "desk")});
    struct packing packing = {0};
    for (int number = 0; number < 3; number++) {
        publish(request_for(to_plain, number));
        ck_assert(packing_add(&packing, request_for(to_packed, number + 3)));
    }
    publish(pack_new(&packing));
    while (packing.count)
        warren_message_release(packing.parts[--packing.count]);
    warren_rpc_server *server = serve(node, 0);
    tally_await(&deferred, 6);
    hold_io(node);
    answer(0, 6);
    release_io();
    warren_rpc_server_close(server);
    await_length("q.plain", 3);
    await_length("q.packed", 1);
    numbers_expect(numbers_puller(node, NULL, SUBSCRIBING(.queue = to_packed)), 3, 5);
    warren_node_close(node);
}
END_TEST

START_TEST(a_worker_that_closes_in_mid_pack_leaves_the_rest_to_another) {
    warren_rpc_client *client = open_desk(_i);
    warren_node *first = rig_node(_i / 2, &(warren_node_options){.separate_publishing = _i % 2});
    ask_together(node, client, "hold", 0, 10);
    await_length("rpc.desk", 1);
    warren_rpc_server *server = serve(first, 3);
    tally_await(&deferred, 3);
    warren_listener_pause(warren_rpc_server_listener(server));
    answer(0, 3);
    warren_node_close(first);
    serve(node, 0);
    tally_await(&deferred, 10);
    answer(3, 10);
    expect_echoes(0, 10);
    ck_assert_int_eq(tally_count(&deferred), 10);
    warren_node_close(node);
}
END_TEST

START_TEST(a_stuck_worker_leaves_the_other_packs_to_its_peers) {
    warren_rpc_client *client = open_desk(_i);
    serve(node, 1);
    hold_io(node);
    for (int number = 0; number < MOST_CALLS; number++)
        ask(client, number ? "echo" : "hold", number, 0);
    release_io();
    tally_await(&deferred, 1);
    serve(node, 1);
    expect_echoes(MOST_CALLS / 2, MOST_CALLS);
    answer(0, 1);
    expect_echoes(0, MOST_CALLS);
    ck_assert_int_eq(tally_count(&served), MOST_CALLS - 1);
    warren_node_close(node);
}
END_TEST

START_TEST(a_worker_that_is_full_of_deferred_requests_leaves_packs_to_its_peers) {
    enum { DEFAULT_PREFETCH = 32 };
    warren_rpc_client *client = open_desk(_i);
    serve(node, 0);
    hold_io(node);
    for (int number = 0; number < MOST_CALLS; number++)
        ask(client, number < DEFAULT_PREFETCH ? "hold" : "echo", number, 0);
    release_io();
    tally_await(&deferred, DEFAULT_PREFETCH);
    await_length("rpc.desk", 0);
    serve(node, 0);
    expect_echoes(DEFAULT_PREFETCH, MOST_CALLS);
    warren_queue *queue = declared(WARREN_SERVICE_QUEUE, "desk");
    /* It stays a consumer. A quorum queue also counts its cancelled one, which holds a pack. */
    assert_eventually(stats_of(queue).consumers == (test_defaults_to_quorum(_i / 2) ? 3 : 2));
    answer(0, DEFAULT_PREFETCH);
    expect_echoes(0, MOST_CALLS);
    ck_assert_int_eq(tally_count(&served), MOST_CALLS - DEFAULT_PREFETCH);
    assert_eventually(stats_of(queue).consumers == 2);
    warren_node_close(node);
}

Suite *test_suite(void) {
    enum { RUNS = 2 * TRANSPORT_COUNT };
    Suite *suite = suite_create("packed calls");
    TCase *tests = test_case(suite, "calls");
    tcase_add_loop_test(tests, each_call_of_a_pack_has_its_own_operation_and_result, 0, RUNS);
    tcase_add_loop_test(
        tests, a_call_past_its_deadline_is_skipped_and_the_rest_of_its_pack_is_served, 0, RUNS);
    add_on_both_transports(tests, a_pack_for_an_unknown_service_fails_each_call);
    tcase_add_loop_test(tests, a_reply_does_not_wait_for_the_rest_of_its_pack, 0, RUNS);
    tcase_add_test(tests, a_call_behind_an_unconfirmed_pack_does_not_wait_for_the_confirm);
    tcase_add_loop_test(tests, replies_that_are_ready_together_reach_their_own_callers, 0, RUNS);
    tcase_add_loop_test(tests, a_worker_that_closes_in_mid_pack_leaves_the_rest_to_another, 0,
                        RUNS);
    tcase_add_loop_test(tests, replies_are_packed_only_for_a_caller_who_packed, 0, RUNS);
    tcase_add_loop_test(tests, a_stuck_worker_leaves_the_other_packs_to_its_peers, 0, RUNS);
    tcase_add_loop_test(tests, a_worker_that_is_full_of_deferred_requests_leaves_packs_to_its_peers,
                        0, RUNS);
    return suite;
}
