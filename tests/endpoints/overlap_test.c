/* A close that overlaps its owner's close, or a use of the handle. */
#include "dispatch/process.h"
#include "support/proxy.h"
#include "support/rig.h"

static warren_error error;
static warren_node *node;
static warren_process *process;
static warren_rpc_client *client;
static warren_publisher *publisher;
static struct outcome outcome;
static struct tally started, ended;
static long outcomes_at_the_end;

static bool is_owner_closing(void) {
    pthread_mutex_lock(&process->handles.lock);
    const bool is_closing = process->handles.closing;
    pthread_mutex_unlock(&process->handles.lock);
    return is_closing;
}

static void count_outcomes(void *request) {
    outcomes_at_the_end = tally_count(&outcome.done);
    warren_reply(request, NULL);
}

static void close_client_in_the_drain(warren_request *request, void *state) {
    warren_request_defer(request);
    tally_add(&started);
    assert_eventually(is_owner_closing());
    warren_rpc_client_close(client);
    warren_process_post(process, count_outcomes, request, NULL);
}

START_TEST(a_client_that_closes_while_its_node_drains_ends_its_calls_at_once) {
    static const warren_operation operations[] = {{"run", NULL, close_client_in_the_drain}, {0}};
    node = rig_node(_i, NULL);
    process = rig_process(node, "host");
    warren_rpc_server_close(rig_server(process, "nobody", operations, NULL));
    rig_server(process, "desk", operations, NULL);
    client = rig_client(process, "nobody");
    ck_assert(warren_call_async(client, "run", NULL, NULL, record_outcome, &outcome, NULL));
    warren_future_release(warren_call_future(rig_client(process, "desk"), "run", NULL, NULL, NULL));
    tally_await(&started, 1);
    warren_node_close(node);
    ck_assert_int_eq(outcomes_at_the_end, 1);
}

static void close_process(void *state) {
    warren_process_close(process);
    tally_add(&ended);
}

static void close_publisher_or_its_process(int index, void *proxy) {
    if (index == 0) {
        warren_publisher_close(publisher);
        return;
    }
    ck_assert(!tally_reaches(&outcome.done, 1, GLANCE_MS));
    ck_assert(warren_process_post(process, close_process, NULL, NULL));
    ck_assert(!tally_reaches(&ended, 1, GLANCE_MS));
    proxy_stall(proxy, PROXY_NEITHER);
}

START_TEST(a_process_that_closes_waits_for_a_publisher_that_is_closing) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    node = rig_node_at(proxy_url(proxy), NULL);
    process = rig_process(node, "host");
    publisher = warren_publisher_open(process, "news", NULL, &error);
    proxy_stall(proxy, PROXY_TO_CLIENT);
    const warren_publish_options options = {.done = record_outcome, .state = &outcome};
    assert_ok(warren_publish(publisher, NULL, NULL, &options, &error), &error);
    run_on_threads(2, close_publisher_or_its_process, proxy);
    tally_await(&outcome.done, 1);
    ck_assert_int_eq(outcome.error.kind, WARREN_OK);
    warren_node_close(node);
    proxy_close(proxy);
}

static bool close_publisher(const warren_envelope *envelope, void *state, warren_error *refusal) {
    warren_publisher_close(publisher);
    return true;
}

START_TEST(an_interceptor_may_close_the_publisher_that_it_runs_for) {
    node = rig_node(_i, NULL);
    process = rig_process(node, "host");
    publisher = warren_publisher_open(process, "news", NULL, &error);
    warren_intercept(process, WARREN_OUTBOUND, close_publisher, NULL, &error);
    ck_assert(!warren_publish(publisher, NULL, NULL, NULL, &error));
    assert_error(&error, WARREN_CLOSED, "closed");
    warren_node_close(node);
}

static void close_queue(void *queue) {
    warren_queue_close(queue);
}

static warren_message *declare(void *queue, warren_error *failure) {
    warren_process_post(process, close_queue, queue, failure);
    warren_queue_declare(queue, failure);
    return NULL;
}

START_TEST(a_queue_may_be_closed_while_a_task_declares_it) {
    node = rig_node(_i, NULL);
    process = rig_process(node, "host");
    warren_queue *queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, "jobs", NULL, &error);
    warren_future *task =
        warren_task_start(process, warren_task_new(declare, queue, NULL, &error), &error);
    assert_ok(warren_future_wait(task, PATIENCE_MS, &error), &error);
    warren_future_release(task);
    ck_assert_int_eq(rig_queue_length(node, "q.jobs"), 0);
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("overlapping closes");
    TCase *tests = test_case(suite, "closing");
    add_on_both_transports(tests,
                           a_client_that_closes_while_its_node_drains_ends_its_calls_at_once);
    tcase_add_test(tests, a_process_that_closes_waits_for_a_publisher_that_is_closing);
    add_on_both_transports(tests, an_interceptor_may_close_the_publisher_that_it_runs_for);
    add_on_both_transports(tests, a_queue_may_be_closed_while_a_task_declares_it);
    return suite;
}
