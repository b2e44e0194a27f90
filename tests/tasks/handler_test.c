/* Handlers that run as tasks. */
#include "tasks/tasks.h"

#include <stdlib.h>

static warren_error error;
static warren_node *node;
static warren_process *process;
static warren_rpc_server *server;
static warren_rpc_client *client;
static warren_future *signal_to_go;
static struct tally entered;
static struct tally returned;

static void echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_from_body(warren_request_message(request)));
}

static void await_signal(warren_request *request, void *state) {
    warren_error failure;
    tally_add(&entered);
    if (warren_future_wait(signal_to_go, FOREVER_MS, &failure))
        echo(request, state);
    else
        warren_reply_error(request, &failure);
    ck_assert_ptr_eq(warren_conversation_current(), warren_request_conversation(request));
    tally_add(&returned);
}

static void forget(warren_request *request, void *state) {
    warren_sleep(1, NULL);
}

static void reply_later(void *request) {
    echo(request, NULL);
}

static void defer(warren_request *request, void *state) {
    warren_sleep(1, NULL);
    warren_request_defer(request);
    warren_process_post(process, reply_later, request, NULL);
}

static void linger(warren_request *request, void *state) {
    echo(request, state);
    ck_assert(warren_sleep(GLANCE_MS, NULL));
    tally_add(&returned);
}

static void shut_down(warren_request *request, void *state) {
    warren_rpc_server_close(server);
    ck_assert_int_eq(tally_count(&returned), tally_count(&entered));
    ck_assert(warren_task_is_cancelled());
    echo(request, state);
}

static const warren_operation operations[] = {
    {.name = "echo", .handler = echo},
    {.name = "block", .handler = await_signal},
    {.name = "await", .handler = await_signal, .as_task = true},
    {.name = "forget", .handler = forget, .as_task = true},
    {.name = "defer", .handler = defer, .as_task = true},
    {.name = "linger", .handler = linger, .as_task = true},
    {.name = "shut_down", .handler = shut_down, .as_task = true},
    {0},
};

static void open_service(int transport, unsigned close_timeout_ms, bool is_basic) {
    node = rig_node(transport, &(warren_node_options){.close_timeout_ms = close_timeout_ms});
    process = is_basic ? warren_basic(node) : rig_process(node, "worker");
    server = warren_rpc_server_open(process, "desk", operations,
                                    &(warren_rpc_server_options){.prefetch = CROWD + 1}, &error);
    assert_ok(server, &error);
    client = rig_client(warren_basic(node), "desk");
    signal_to_go = warren_future_new(NULL);
}

static void close_service(void) {
    warren_node_close(node);
    warren_future_release(signal_to_go);
}

START_TEST(ten_thousand_handlers_await_while_their_thread_serves_others) {
    static warren_future *calls[CROWD];
    const int count = _i == ON_MEMORY || getenv("WARREN_TEST_LONG") ? CROWD : CROWD / 10;
    open_service(_i, 0, false);
    for (int i = 0; i < count; i++)
        calls[i] = start_call(client, "await", i % 2 ? "odd" : "even");
    tally_await(&entered, count);
    expect_result(start_call(client, "echo", "meanwhile"), "meanwhile");
    ck_assert_int_eq(tally_count(&returned), 0);
    warren_future_resolve(signal_to_go, NULL);
    for (int i = 0; i < count; i++)
        expect_result(calls[i], i % 2 ? "odd" : "even");
}

START_TEST(an_ordinary_handler_that_waits_lets_nothing_else_run) {
    open_service(_i, 0, false);
    warren_future *blocked = start_call(client, "block", "first");
    tally_await(&entered, 1);
    warren_future *task = start_call(client, "await", "second");
    ck_assert(!tally_reaches(&entered, 2, GLANCE_MS));
    warren_future_resolve(signal_to_go, NULL);
    expect_result(blocked, "first");
    expect_result(task, "second");
}

START_TEST(a_task_handler_replies_or_defers_or_gives_a_500) {
    open_service(ON_MEMORY, 0, _i);
    expect_result(start_call(client, "defer", "later"), "later");
    ck_assert_ptr_null(warren_call(client, "forget", NULL, NULL, &error));
    assert_error(&error, WARREN_FAILED, "neither replied nor deferred");
    ck_assert_int_eq(error.code, 500);
}

START_TEST(closing_a_server_waits_for_a_handler_that_goes_on_after_its_reply) {
    open_service(ON_MEMORY, 0, _i);
    expect_result(start_call(client, "linger", "early"), "early");
    warren_rpc_server_close(server);
    ck_assert_int_eq(tally_count(&returned), 1);
}

static void expect_another_worker_to_answer(warren_future *call, const char *text) {
    warren_future_resolve(signal_to_go, NULL);
    rig_server(rig_process(node, "relief"), "desk", operations, NULL);
    expect_result(call, text);
}

START_TEST(a_handler_that_a_close_cancels_leaves_its_request_to_another_worker) {
    open_service(_i, 1000, false);
    warren_future *call = start_call(client, "await", "not lost");
    warren_future *by_id =
        start_call(rig_client(warren_basic(node), warren_process_id(process)), "await", "");
    tally_await(&entered, 2);
    warren_rpc_server_close(server);
    tally_await(&returned, 2);
    expect_failure(by_id, WARREN_FAILED, "the server closed");
    expect_another_worker_to_answer(call, "not lost");
}

START_TEST(a_handler_may_close_its_server_and_the_others_have_ended_by_then) {
    open_service(_i % TRANSPORT_COUNT, 0, _i / TRANSPORT_COUNT);
    warren_future *call = start_call(client, "await", "not lost");
    tally_await(&entered, 1);
    expect_result(start_call(client, "shut_down", "bye"), "bye");
    expect_another_worker_to_answer(call, "not lost");
}

START_TEST(an_operations_stack_size_is_checked_when_it_is_declared) {
    open_service(ON_MEMORY, 0, false);
    const warren_operation tiny[] = {{"a", .handler = echo, .as_task = true, .stack_size = 1}, {0}};
    ck_assert_ptr_null(warren_rpc_server_open(process, "tiny", tiny, NULL, &error));
    assert_error(&error, WARREN_INVALID, "operation \"a\": stack_size");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("handler");
    TCase *tests = test_case(suite, "handler");
    tcase_add_checked_fixture(tests, NULL, close_service);
    add_on_both_transports(tests, ten_thousand_handlers_await_while_their_thread_serves_others);
    add_on_both_transports(tests, an_ordinary_handler_that_waits_lets_nothing_else_run);
    tcase_add_loop_test(tests, a_task_handler_replies_or_defers_or_gives_a_500, 0, 2);
    tcase_add_loop_test(tests, closing_a_server_waits_for_a_handler_that_goes_on_after_its_reply, 0,
                        2);
    add_on_both_transports(tests,
                           a_handler_that_a_close_cancels_leaves_its_request_to_another_worker);
    tcase_add_loop_test(tests, a_handler_may_close_its_server_and_the_others_have_ended_by_then, 0,
                        2 * TRANSPORT_COUNT);
    tcase_add_test(tests, an_operations_stack_size_is_checked_when_it_is_declared);
    return suite;
}
