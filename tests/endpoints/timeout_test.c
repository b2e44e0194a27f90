/* Each wait ends by its own timeout, wherever it runs. All other timeouts are PATIENCE_MS, so a
 * wait that one of those ends is late. */
#include "endpoints/operations.h"

#include <event2/event.h>
#include <warren/libevent.h>
#include <warren/trace.h>

enum { LATE_MS = PATIENCE_MS / 4 };

static warren_error error;
static struct proxy *proxy;
static struct event_base *base;
static struct tally finished, blocked, released, was_started;
static _Atomic(const char *) running;

static void block(void *state) {
    tally_add(&blocked);
    tally_reaches(&released, 1, PATIENCE_MS);
}

/* ---- Every operation from every place, while the broker is silent ---- */

static void run_operations(void *state) {
    if (tally_add(&was_started) > 1)
        return;
    proxy_stall(proxy, PROXY_BOTH);
    for (size_t i = 0; i < LENGTH_OF(operations); i++) {
        warren_error failure = {0};
        running = operations[i].name;
        node->settings.timeout_ms = operations[i].has_own_timeout ? PATIENCE_MS : BRIEF_MS;
        /* Without a connection, some succeed at once and take effect later. */
        const bool is_connected = connection_is_up(&node->connection);
        const bool succeeded = operations[i].run(&failure);
        ck_assert_msg(succeeded ? !is_connected : failure.kind != WARREN_OK, "%s", running);
        tally_add(&finished);
    }
}

static void in_request(warren_request *request, void *state) {
    run_operations(NULL);
    warren_reply(request, NULL);
}

static warren_message *in_task(void *state, warren_error *failure) {
    run_operations(NULL);
    return NULL;
}

static void in_result(warren_message *result, const warren_error *failure, void *state) {
    run_operations(NULL);
}

static bool in_interceptor(const warren_envelope *envelope, void *state, warren_error *refusal) {
    run_operations(NULL);
    return true;
}

static void in_log(const warren_log_record *record, void *state) {
    if (strcmp(record->message, "start") == 0)
        run_operations(NULL);
}

static void in_state(warren_node *changed, warren_node_state now, const warren_error *cause,
                     void *state) {
    if (now == WARREN_NODE_DISCONNECTED)
        run_operations(NULL);
}

static void on_another_process(void) {
    ck_assert(warren_process_post(rig_process(node, "other"), run_operations, NULL, NULL));
}

static void *in_thread(void *state) {
    run_operations(NULL);
    return NULL;
}

static void on_thread_of_no_process(void) {
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, in_thread, NULL), 0);
    pthread_detach(thread);
}

static void serve_and_call(const warren_rpc_server_options *options) {
    static const warren_operation served[] = {{"run", .handler = in_request}, {0}};
    assert_ok(warren_rpc_server_open(owner, "own", served, options, &error), &error);
    warren_future_release(warren_call_future(client, "run", NULL, NULL, &error));
}

static void in_own_handler(void) {
    serve_and_call(NULL);
}

static void on_worker_pool(void) {
    warren_process *const workers[] = {rig_process(node, "worker"), NULL};
    serve_and_call(&(warren_rpc_server_options){.dispatch.workers = workers});
}

static void in_own_callback(void) {
    ck_assert(warren_call_async(client, "run", NULL, NULL, in_result, NULL, NULL));
}

static void in_own_task(void) {
    warren_future_release(
        warren_task_start(owner, warren_task_new(in_task, NULL, NULL, &error), &error));
}

static void in_inbound_interceptor(void) {
    ck_assert(warren_intercept(owner, WARREN_INBOUND, in_interceptor, NULL, NULL));
    serve_and_call(NULL);
}

static void in_log_callback(void) {
    warren_log(owner, WARREN_LOG_ERROR, "start");
}

static void in_state_callback(void) {
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
}

static void behind_stuck_owner(void) {
    ck_assert(warren_process_post(owner, block, NULL, NULL));
    tally_await(&blocked, 1);
    on_another_process();
}

static void on_idle_event_loop(void) {
    base = event_base_new();
    assert_ok(warren_process_use_libevent(owner, base, &error), &error);
    on_another_process();
}

static const struct {
    void (*start)(void);
    bool is_owner_idle;
} places[] = {
    {on_another_process},     {on_thread_of_no_process},  {in_own_handler},
    {on_worker_pool},         {in_own_callback},          {in_own_task},
    {in_inbound_interceptor}, {in_log_callback},          {in_state_callback},
    {behind_stuck_owner},     {on_another_process, true}, {on_idle_event_loop, true},
};

START_TEST(every_wait_ends_by_its_timeout) {
    proxy = proxy_open(test_url(ON_RABBITMQ));
    node =
        rig_node_at(proxy_url(proxy), &(warren_node_options){.log = in_log, .on_state = in_state});
    owner = places[_i].is_owner_idle ? rig_idle_process(node, "owner") : rig_process(node, "owner");
    open_handles("own");
    places[_i].start();
    tally_await(&was_started, 1);
    for (long done = 1; done <= (long)LENGTH_OF(operations); done++)
        ck_assert_msg(tally_reaches(&finished, done, LATE_MS), "\"%s\" is late", running);
    tally_add(&released);
    proxy_stall(proxy, PROXY_NEITHER);
    warren_node_close(node);
    proxy_close(proxy);
    if (base)
        event_base_free(base);
}

static void use_after_close(void *state) {
    block(NULL);
    for (size_t i = 0; i < LENGTH_OF(operations); i++) {
        warren_error failure = {0};
        running = operations[i].name;
        ck_assert_msg(!operations[i].run(&failure) && failure.kind == WARREN_CLOSED, "%s: %s",
                      running, failure.message);
        tally_add(&finished);
    }
}

START_TEST(a_callback_that_outlives_the_close_is_refused_at_once) {
    node = rig_node(_i, &(warren_node_options){.close_timeout_ms = BRIEF_MS});
    owner = rig_process(node, "owner");
    open_handles("own");
    ck_assert_ptr_nonnull(warren_basic(node)); /* A closed node does not make one. */
    ck_assert(warren_process_post(owner, use_after_close, NULL, NULL));
    tally_await(&blocked, 1);
    warren_node_close(node);
    tally_add(&released);
    ck_assert_msg(tally_reaches(&finished, LENGTH_OF(operations), LATE_MS), "\"%s\" is late",
                  running);
}

/* ---- Waits behind the program's own code ---- */

static void blocking_log(const warren_log_record *record, void *state) {
    block(NULL);
}

static void blocking_state(warren_node *changed, warren_node_state now, const warren_error *cause,
                           void *state) {
    block(NULL);
}

static void blocking_hook(warren_span *span, void *state) {
    block(NULL);
}

static bool blocking_interceptor(const warren_envelope *envelope, void *state,
                                 warren_error *refusal) {
    block(NULL);
    return true;
}

static void close_while_blocked(int64_t late_ms) {
    tally_await(&blocked, 1);
    const instant late = clock_after_ms(late_ms);
    warren_node_close(node);
    ck_assert_msg(clock_now() < late, "the close is late");
    tally_add(&released);
}

START_TEST(a_close_leaves_a_blocked_log_callback_and_does_not_call_it_again) {
    node = rig_node(ON_MEMORY, &(warren_node_options){.log = blocking_log,
                                                      .close_timeout_ms = BRIEF_MS,
                                                      .log_level = WARREN_LOG_ERROR});
    warren_log(warren_basic(node), WARREN_LOG_ERROR, "first");
    warren_log(warren_basic(node), WARREN_LOG_ERROR, "second");
    close_while_blocked(LATE_MS);
    ck_assert(!tally_reaches(&blocked, 2, GLANCE_MS));
}

START_TEST(a_close_leaves_a_blocked_state_callback) {
    node = rig_node(ON_MEMORY, &(warren_node_options){.on_state = blocking_state,
                                                      .close_timeout_ms = BRIEF_MS});
    close_while_blocked(LATE_MS);
}

START_TEST(a_close_leaves_a_blocked_span_hook) {
    node = rig_node(ON_MEMORY, &(warren_node_options){.close_timeout_ms = BRIEF_MS});
    ck_assert(warren_trace(node, &(warren_trace_options){.end = blocking_hook}, NULL));
    ck_assert(warren_publish(warren_publisher_open(warren_basic(node), "news", NULL, NULL), NULL,
                             NULL, NULL, NULL));
    close_while_blocked(DEFAULT_CLOSE_TIMEOUT_MS * 9 / 10);
}

static void read_outcome(void *future) {
    ck_assert(warren_future_wait(future, PATIENCE_MS, NULL));
}

START_TEST(a_wait_does_not_outlast_its_timeout_behind_an_interceptor_on_another_thread) {
    static const warren_operation served[] = {{"run", .handler = ignore_request}, {0}};
    node = rig_node(ON_MEMORY, NULL);
    owner = rig_process(node, "owner");
    rig_server(rig_process(node, "worker"), "other", served, NULL);
    ck_assert(warren_intercept(owner, WARREN_INBOUND, blocking_interceptor, NULL, NULL));
    warren_future *call = warren_call_future(rig_client(owner, "other"), "run", NULL, NULL, NULL);
    warren_future *race = warren_future_first(&call, 1, NULL);
    ck_assert(warren_process_post(owner, read_outcome, call, NULL));
    tally_await(&blocked, 1);

    ck_assert(!warren_future_wait(call, BRIEF_MS, &error));
    assert_error(&error, WARREN_TIMEOUT, "interceptor");
    ck_assert(!warren_future_wait(race, BRIEF_MS, NULL));
    ck_assert(!warren_future_wait_all(&call, 1, BRIEF_MS, NULL));
    tally_add(&released);
    assert_ok(warren_future_wait(race, PATIENCE_MS, &error), &error);
    ck_assert_ptr_nonnull(warren_future_result(race));
    warren_node_close(node);
    warren_future_release(race);
    warren_future_release(call);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("timeout");
    tcase_add_loop_test(test_case(suite, "places"), every_wait_ends_by_its_timeout, 0,
                        LENGTH_OF(places));
    TCase *tests = test_case(suite, "blocked");
    add_on_both_transports(tests, a_callback_that_outlives_the_close_is_refused_at_once);
    tcase_add_test(tests, a_close_leaves_a_blocked_log_callback_and_does_not_call_it_again);
    tcase_add_test(tests, a_close_leaves_a_blocked_state_callback);
    tcase_add_test(tests, a_close_leaves_a_blocked_span_hook);
    tcase_add_test(tests,
                   a_wait_does_not_outlast_its_timeout_behind_an_interceptor_on_another_thread);
    return suite;
}
