/* Calls that come back to a process which is waiting for them. */
#include "core/headers.h"
#include "core/message.h"
#include "core/text.h"
#include "endpoints/rpc/server/deadlock_count.h"
#include "support/proxy.h"
#include "tasks/tasks.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static warren_error error;
static warren_node *node;
static struct tally handled;
static struct tally may_go_on;

/* The body is the route that is left, as in "b a". Each stop calls the next and waits. */
static void relay(warren_request *request, void *process) {
    const char *route = warren_message_data(warren_request_message(request));
    tally_add(&handled);
    if (!*route) {
        warren_reply(request, warren_message_from_text("arrived"));
        return;
    }
    char next[NAME_SIZE];
    const int length = (int)strcspn(route, " ");
    text_format(next, sizeof next, "%.*s", length, route);
    warren_rpc_client *client = rig_client(process, next);
    warren_error failure;
    warren_message *rest = warren_message_from_text(route + length + (route[length] == ' '));
    warren_message *result = warren_call(client, "relay", rest, NULL, &failure);
    warren_rpc_client_close(client);
    if (result)
        warren_reply(request, result);
    else
        warren_reply_error(request, &failure);
}

static void hold(warren_request *request, void *state) {
    tally_add(&handled);
    tally_await(&may_go_on, 1);
    warren_reply(request, NULL);
}

static void show_headers(warren_request *request, void *state) {
    warren_reply_json(request, warren_message_headers(warren_request_message(request)));
}

struct worker {
    bool as_task;
    bool is_basic;
    unsigned prefetch;
};

static warren_process *add_worker(const char *service, struct worker worker) {
    warren_process *process = worker.is_basic ? warren_basic(node) : rig_process(node, service);
    const warren_operation operations[] = {
        {.name = "relay", .handler = relay, .as_task = worker.as_task},
        {.name = "hold", .handler = hold},
        {.name = "headers", .handler = show_headers},
        {0},
    };
    const warren_rpc_server_options options = {.state = process, .prefetch = worker.prefetch};
    assert_ok(warren_rpc_server_open(process, service, operations, &options, &error), &error);
    return process;
}

static warren_future *travel(const char *first, const char *route) {
    return start_call(rig_client(warren_basic(node), first), "relay", route);
}

static void close_node(void) {
    warren_node_close(node);
}

START_TEST(a_cycle_fails_and_is_named) {
    const struct worker kinds[] = {{0}, {.is_basic = true}, {.prefetch = 1}};
    node = rig_node(_i % TRANSPORT_COUNT, NULL);
    add_worker("a", kinds[_i / TRANSPORT_COUNT]);
    add_worker("b", (struct worker){0});
    add_worker("t", (struct worker){.as_task = true});
    expect_failure(travel("a", "a"), WARREN_DEADLOCK, "the cycle a.relay;");
    expect_failure(travel("a", "b a"), WARREN_DEADLOCK, "the cycle b.relay -> a.relay;");
    expect_failure(travel("b", "a t a"), WARREN_DEADLOCK, "the cycle t.relay -> a.relay;");
    ck_assert_int_eq(tally_count(&handled), 1 + 2 + 3);
    expect_result(travel("a", "b t"), "arrived");
    ck_assert_int_eq(rig_queue_length(node, "rpc.a"), 0);
}

START_TEST(a_cycle_by_process_id_fails_although_the_service_has_other_workers) {
    node = rig_node(_i, NULL);
    const char *id = warren_process_id(add_worker("a", (struct worker){0}));
    add_worker("a", (struct worker){0});
    expect_failure(travel(id, id), WARREN_DEADLOCK, id);
}

START_TEST(with_tasks_the_same_cycle_succeeds) {
    node = rig_node(_i, NULL);
    const char *id = warren_process_id(add_worker("a", (struct worker){.as_task = true}));
    add_worker("b", (struct worker){0});
    expect_result(travel("a", "a a"), "arrived");
    expect_result(travel("a", "b a"), "arrived");
    expect_result(travel(id, id), "arrived");
}

START_TEST(other_workers_take_the_call_until_all_are_in_the_cycle) {
    node = rig_node(_i, NULL);
    for (int i = 0; i < 3; i++)
        add_worker("a", (struct worker){0});
    const char *id = warren_process_id(add_worker("a", (struct worker){0}));
    for (int i = 0; i < 5; i++)
        expect_result(travel(id, "a a a"), "arrived");
    expect_failure(travel("a", "a a a a"), WARREN_DEADLOCK,
                   "cycle a.relay -> a.relay -> a.relay -> a.relay;");
}

START_TEST(the_call_waits_for_another_worker_that_is_busy) {
    node = rig_node(_i, NULL);
    add_worker("a", (struct worker){.prefetch = 1});
    warren_future *held = start_call(rig_client(warren_basic(node), "a"), "hold", "");
    tally_await(&handled, 1);
    add_worker("a", (struct worker){0});
    warren_future *call = travel("a", "a");
    tally_await(&handled, 2);
    ck_assert(!warren_future_wait(call, 2 * GLANCE_MS, &error));
    assert_error(&error, WARREN_TIMEOUT, "not done");
    tally_add(&may_go_on);
    expect_result(held, NULL);
    expect_result(call, "arrived");
}

START_TEST(a_cycle_fails_when_a_backlog_keeps_the_call_from_arriving) {
    enum { CALLS = 8 };
    node = rig_node(_i, NULL);
    add_worker("a", (struct worker){.prefetch = 2});
    warren_rpc_client *client = rig_client(warren_basic(node), "a");
    warren_future *calls[CALLS] = {start_call(client, "hold", ""),
                                   start_call(client, "relay", "a")};
    for (int i = 2; i < CALLS; i++)
        calls[i] = start_call(client, "relay", "");
    assert_eventually(rig_queue_length(node, "rpc.a") == CALLS - 2);
    tally_add(&may_go_on);
    expect_result(calls[0], NULL);
    expect_failure(calls[1], WARREN_DEADLOCK, "the cycle a.relay;");
    for (int i = 2; i < CALLS; i++)
        expect_result(calls[i], "arrived");
}

static struct tally counted, has_joined;
enum { COUNTS_BEFORE_JOINING = 3 };

/* On the proxy's thread, which holds back that count until the other worker consumes. */
static void note_count(const char *queue) {
    if (strstr(queue, ".rpc.a") && tally_count(&handled) &&
        tally_add(&counted) == COUNTS_BEFORE_JOINING)
        tally_await(&has_joined, 1);
}

/* With a prefetch of 1 the request cannot come back, so its caller counts. Else its server does. */
START_TEST(a_worker_that_the_first_count_misses_takes_the_call) {
    const bool does_caller_count = _i == 0;
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    proxy_report_queues(proxy, note_count);
    warren_node *blocked = node = rig_node_at(proxy_url(proxy), NULL);
    add_worker("a", (struct worker){.prefetch = does_caller_count ? 1 : 2});
    node = rig_node(ON_RABBITMQ, NULL);
    add_worker("t", (struct worker){.as_task = true});
    warren_future *call = travel("a", does_caller_count ? "a" : "t a");
    assert_eventually(tally_count(&counted) >= COUNTS_BEFORE_JOINING ||
                      warren_future_is_done(call));
    add_worker("a", (struct worker){0});
    tally_add(&has_joined);
    expect_result(call, "arrived");
    warren_node_close(blocked);
    proxy_close(proxy);
}

static int counts_needed(const char *queue, unsigned consumers, instant deadline) {
    struct deadlock_count count = {command_count_queue(queue), deadline};
    int counts = 1;
    while (!deadlock_count_confirms(&count, consumers, warren_basic(node)))
        counts++;
    return counts;
}

START_TEST(one_count_is_enough_only_near_the_deadline_or_just_after_the_same_was_confirmed) {
    node = rig_node(ON_MEMORY, NULL);
    ck_assert_int_eq(counts_needed("a", 3, clock_now()), 1);
    ck_assert_int_eq(counts_needed("a", 3, NEVER), 6);
    ck_assert_int_eq(counts_needed("a", 3, NEVER), 1);
    ck_assert_int_eq(counts_needed("a", 2, NEVER), 6);
    ck_assert_int_eq(counts_needed("b", 2, NEVER), 6);
    assert_eventually(counts_needed("b", 2, NEVER) == 6);
}

START_TEST(a_cycle_through_another_program_fails) {
    test_space();
    const pid_t child = fork();
    ck_assert_int_ge(child, 0);
    node = rig_node(ON_RABBITMQ, NULL);
    add_worker(child ? "a" : "b", (struct worker){0});
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        warren_sleep(PATIENCE_MS, NULL);
        _exit(0);
    }
    assert_eventually(rig_queue_length(node, "rpc.b") == 0);
    expect_failure(travel("a", "b a"), WARREN_DEADLOCK, "the cycle b.relay -> a.relay;");
    expect_failure(travel("b", "a b"), WARREN_DEADLOCK, "the cycle a.relay -> b.relay;");
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static bool carries_the_header(warren_rpc_client *client) {
    json_t *headers = warren_call_json(client, "headers", json_object(), NULL, &error);
    assert_ok(headers, &error);
    const bool is_there = json_object_get(headers, HEADER_WAITING);
    json_decref(headers);
    return is_there;
}

static warren_message *call_in_a_task(void *client, warren_error *failure) {
    ck_assert(!carries_the_header(client));
    return NULL;
}

static void call_in_a_callback(void *client) {
    ck_assert(carries_the_header(client));
    warren_future *future = start_call(client, "headers", "");
    ck_assert(warren_future_wait(future, PATIENCE_MS, NULL));
    ck_assert(!strstr(warren_message_data(warren_future_result(future)), HEADER_WAITING));
    warren_future_release(future);
}

START_TEST(only_a_call_that_blocks_a_control_thread_pays_for_the_header) {
    node = rig_node(_i, NULL);
    add_worker("a", (struct worker){0});
    warren_process *caller = rig_process(node, "caller");
    warren_rpc_client *client = rig_client(caller, "a");
    ck_assert(!carries_the_header(client));
    expect_result(start_task(caller, call_in_a_task, client), NULL);
    warren_process_post(caller, call_in_a_callback, client, NULL);
    rig_catch_up(caller);
}

static void reply_then_call_back(warren_request *request, void *client) {
    warren_reply(request, NULL);
    json_t *headers = warren_call_json(client, "headers", json_object(), NULL, NULL);
    ck_assert_uint_eq(json_array_size(json_object_get(headers, HEADER_WAITING)), 1);
    json_decref(headers);
    tally_add(&may_go_on);
}

START_TEST(calling_back_after_the_reply_is_no_cycle) {
    node = rig_node(_i, NULL);
    add_worker("a", (struct worker){0});
    warren_process *b = rig_process(node, "b");
    rig_server(b, "b", (warren_operation[]){{"relay", .handler = reply_then_call_back}, {0}},
               rig_client(b, "a"));
    expect_result(travel("a", "b"), NULL);
    tally_await(&may_go_on, 1);
}

START_TEST(a_header_of_any_other_shape_does_no_harm) {
    node = rig_node(_i, NULL);
    add_worker("a", (struct worker){0});
    warren_rpc_client *client = rig_client(warren_basic(node), "a");
    warren_message *requests[] = {warren_message_from_text("a"), warren_message_from_text("a")};
    warren_message_set_header_integer(requests[0], HEADER_WAITING, 1);
    message_set_list(requests[1], HEADER_WAITING, (const char *[]){"no", "tables", NULL});
    for (int i = 0; i < 2; i++) {
        ck_assert_ptr_null(warren_call(client, "relay", requests[i], NULL, &error));
        assert_error(&error, WARREN_DEADLOCK, "the cycle a.relay;");
        ck_assert_int_eq(error.code, 508);
    }
}

Suite *test_suite(void) {
    Suite *suite = suite_create("deadlock");
    TCase *tests = test_case(suite, "deadlock");
    tcase_add_checked_fixture(tests, NULL, close_node);
    tcase_add_loop_test(tests, a_cycle_fails_and_is_named, 0, 3 * TRANSPORT_COUNT);
    add_on_both_transports(tests,
                           a_cycle_by_process_id_fails_although_the_service_has_other_workers);
    add_on_both_transports(tests, with_tasks_the_same_cycle_succeeds);
    add_on_both_transports(tests, other_workers_take_the_call_until_all_are_in_the_cycle);
    add_on_both_transports(tests, the_call_waits_for_another_worker_that_is_busy);
    add_on_both_transports(tests, a_cycle_fails_when_a_backlog_keeps_the_call_from_arriving);
    tcase_add_loop_test(tests, a_worker_that_the_first_count_misses_takes_the_call, 0, 2);
    tcase_add_test(tests,
                   one_count_is_enough_only_near_the_deadline_or_just_after_the_same_was_confirmed);
    tcase_add_test(tests, a_cycle_through_another_program_fails);
    add_on_both_transports(tests, only_a_call_that_blocks_a_control_thread_pays_for_the_header);
    add_on_both_transports(tests, calling_back_after_the_reply_is_no_cycle);
    add_on_both_transports(tests, a_header_of_any_other_shape_does_no_harm);
    return suite;
}
