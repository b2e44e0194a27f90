/* A slow worker leaves its requests to a fast one. */
#include "support/rig.h"

enum { CALLS = 40, NARROW_WINDOW = 2, DEFAULT_PREFETCH = 32 };

static struct tally stuck, released, deferred;
static struct outcome outcome;
static warren_request *kept[DEFAULT_PREFETCH];
static warren_error error;

static void answer(warren_request *request, void *state) {
    warren_reply(request, NULL);
}

static void answer_when_released(warren_request *request, void *state) {
    tally_add(&stuck);
    tally_reaches(&released, 1, 2 * PATIENCE_MS);
    warren_reply(request, NULL);
}

static void keep(warren_request *request, void *state) {
    warren_request_defer(request);
    kept[tally_count(&deferred)] = request;
    tally_add(&deferred);
}

static const warren_operation fast[] = {{.name = "work", .handler = answer}, {0}};
static const warren_operation slow[] = {
    {.name = "work", .handler = answer_when_released}, {.name = "keep", .handler = keep}, {0}};

static void call(warren_rpc_client *client, const char *operation, int count) {
    for (int i = 0; i < count; i++)
        assert_ok(
            warren_call_async(client, operation, NULL, NULL, record_outcome, &outcome, &error),
            &error);
}

START_TEST(a_slow_worker_leaves_its_requests_to_an_idle_one_and_recovers_its_prefetch) {
    warren_node *node = rig_node(_i, NULL);
    warren_rpc_client *client = rig_client(rig_process(node, "caller"), "job");
    rig_server(rig_process(node, "slow"), "job", slow, NULL);
    call(client, "work", CALLS);
    tally_await(&stuck, 1);
    warren_rpc_server *helper = rig_server(rig_process(node, "fast"), "job", fast, NULL);
    tally_await(&outcome.done, CALLS - 1 - NARROW_WINDOW);
    ck_assert_int_eq(tally_count(&stuck), 1);

    tally_add(&released);
    tally_await(&outcome.done, CALLS);
    warren_rpc_server_close(helper);
    call(client, "keep", DEFAULT_PREFETCH);
    tally_await(&deferred, DEFAULT_PREFETCH);
    for (int i = 0; i < DEFAULT_PREFETCH; i++)
        warren_reply(kept[i], NULL);
    tally_await(&outcome.done, CALLS + DEFAULT_PREFETCH);
    ck_assert_int_eq(outcome.error.kind, WARREN_OK);
    warren_node_close(node);
}

START_TEST(a_worker_keeps_a_prefetch_that_it_was_given) {
    enum { PREFETCH = 8, SEVERAL_LOOKS_MS = 400 };
    warren_node *node = rig_node(_i, NULL);
    warren_rpc_client *client = rig_client(rig_process(node, "caller"), "job");
    assert_ok(warren_rpc_server_open(rig_process(node, "slow"), "job", slow,
                                     &(warren_rpc_server_options){.prefetch = PREFETCH}, &error),
              &error);
    call(client, "work", CALLS);
    assert_eventually(rig_queue_length(node, "rpc.job") == CALLS - PREFETCH);
    rig_server(rig_process(node, "fast"), "job", fast, NULL);
    tally_await(&outcome.done, CALLS - PREFETCH);
    ck_assert(!tally_reaches(&outcome.done, CALLS - PREFETCH + 1, SEVERAL_LOOKS_MS));
    tally_add(&released);
    tally_await(&outcome.done, CALLS);
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("adaptive_prefetch");
    TCase *tests = test_case(suite, "adaptive_prefetch");
    add_on_both_transports(
        tests, a_slow_worker_leaves_its_requests_to_an_idle_one_and_recovers_its_prefetch);
    add_on_both_transports(tests, a_worker_keeps_a_prefetch_that_it_was_given);
    return suite;
}
