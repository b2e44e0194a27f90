/* A reply that reaches its caller twice, after a lost connection, counts once. */
#include "calls/json_rpc.h"
#include "support/outage.h"
#include "support/proxy.h"

static struct proxy *proxy;
static warren_node *far; /* Behind the proxy. `node` is not. */
static struct outcome outcome;

static void open_nodes(void) {
    proxy = proxy_open(test_url(ON_RABBITMQ));
    node = rig_node(ON_RABBITMQ, NULL);
    far = eager_node(proxy_url(proxy), NULL);
}

static void close_nodes(void) {
    warren_node_close(far);
    warren_node_close(node);
    proxy_close(proxy);
}

static void open_client(warren_node *on, const warren_dialect *dialect) {
    const warren_rpc_client_options options = {.queue = plain_queue(on, "work", NULL),
                                               .dialect = dialect};
    client = warren_rpc_client_open(rig_process(on, "caller"), NULL, &options, &error);
}

static void start_call(const char *operation, const warren_call_options *options,
                       struct outcome *into) {
    assert_ok(warren_call_async(client, operation, warren_message_from_text("{}"), options,
                                record_outcome, into, &error),
              &error);
}

static void reconnect(void) {
    proxy_cut(proxy);
    proxy_stall(proxy, PROXY_NEITHER);
    assert_eventually(warren_node_get_stats(far).connections == 2);
}

static void assert_call_succeeds(void) {
    tally_await(&outcome.done, 1);
    ck_assert_str_eq(outcome.body, "1");
}

/* ---- A failure, while the call makes its last attempt ---- */

static const warren_call_options twice = {.idempotent = true, .attempts = 2, .retry_delay_ms = 1};
static warren_request *held;

static void hold(warren_request *request, void *state) {
    warren_request_defer(request);
    held = request;
}

static void fail_once(warren_request *request, void *stalled) {
    if (tally_add(&handled) > 1) {
        warren_reply_json(request, json_integer(1));
        return;
    }
    proxy_stall(proxy, *(const enum proxy_direction *)stalled);
    warren_reply_failure(request, 503, NULL, NULL, "not yet");
    if (held)
        warren_reply(held, NULL);
}

static void open_server(warren_node *on, warren_rpc_server_options options) {
    static const warren_operation served[] = {{.name = "do", .handler = fail_once},
                                              {.name = "hold", .handler = hold},
                                              {.name = "echo", .handler = echo},
                                              {0}};
    options.queue = plain_queue(on, "work", NULL);
    assert_ok(warren_rpc_server_open(rig_process(on, "worker"), NULL, served, &options, &error),
              &error);
}

/* A worker with a dialect waits for the confirm of a failure, and sends it again without one. */
START_TEST(a_failure_that_is_sent_again_uses_no_further_attempt) {
    static enum proxy_direction stalled = PROXY_TO_CLIENT;
    open_server(
        far, (warren_rpc_server_options){.state = &stalled, .prefetch = 1, .dialect = &json_rpc});
    open_client(node, &json_rpc);
    assert_result(call("echo", "{}"), "{}"); /* The worker needs its channel before the stall. */
    start_call("do", &twice, &outcome);
    tally_await(&handled, 1);
    warren_queue *queue = plain_queue(node, "work", NULL);
    assert_eventually(stats_of(queue).messages == 1); /* The second attempt. */
    reconnect();
    assert_call_succeeds();
}

START_TEST(a_failure_that_is_delivered_again_uses_no_further_attempt) {
    static enum proxy_direction stalled = PROXY_TO_BROKER;
    static struct outcome after_failure;
    open_server(node, (warren_rpc_server_options){.state = &stalled, .prefetch = 2});
    open_client(far, NULL);
    start_call("hold", NULL, &after_failure);
    start_call("do", &twice, &outcome);
    tally_await(&after_failure.done, 1);
    reconnect();
    assert_call_succeeds();
}

/* ---- A result, while the call waits for the end of another framework's replies ---- */

static struct tally decoded;

static bool count_and_decode(warren_translation *reply, warren_error *refusal) {
    tally_add(&decoded);
    return decode_reply(reply, refusal);
}

START_TEST(a_result_that_is_delivered_again_is_no_second_result) {
    const warren_subscriber_options pulling = {.queue = plain_queue(node, "work", NULL)};
    warren_subscriber *worker = subscribe_with(node, NULL, NULL, &pulling);
    json_rpc.decode_reply = count_and_decode;
    open_client(far, &json_rpc);
    start_call("do", NULL, &outcome);
    warren_delivery *request = warren_pull(worker, PATIENCE_MS, &error);
    assert_ok(request, &error);

    proxy_stall(proxy, PROXY_TO_BROKER);
    publish_reply(warren_delivery_message(request),
                  warren_message_from_text("{\"result\":1,\"more\":true}"));
    tally_await(&decoded, 1);
    reconnect();
    publish_reply(warren_delivery_message(request), warren_message_from_text("{}"));
    warren_ack(request);
    assert_call_succeeds();
}

Suite *test_suite(void) {
    Suite *suite = suite_create("duplicate replies");
    TCase *tests = test_case(suite, "duplicate replies");
    tcase_add_checked_fixture(tests, open_nodes, close_nodes);
    tcase_add_test(tests, a_failure_that_is_sent_again_uses_no_further_attempt);
    tcase_add_test(tests, a_failure_that_is_delivered_again_uses_no_further_attempt);
    tcase_add_test(tests, a_result_that_is_delivered_again_is_no_second_result);
    return suite;
}
