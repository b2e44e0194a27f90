/* The work that one cancellation takes must not grow with the number of calls in flight. The files
 * on its path are compiled again for this program, so that each basic block reports to a counter.
 */
#include "support/rig.h"

#include <stdatomic.h>

enum { FEW = 40, MANY = 50 * FEW };

static atomic_long blocks_run;
static warren_error error;
static warren_request *requests[MANY];
static warren_future *cancellations[MANY];
static struct tally held;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the compiler
 * chooses the name. */
void __sanitizer_cov_trace_pc(void);
void __sanitizer_cov_trace_pc(void) {
    atomic_fetch_add_explicit(&blocks_run, 1, memory_order_relaxed);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void hold(warren_request *request, void *state) {
    const int64_t index = warren_param_integer(request, "index");
    requests[index] = request;
    cancellations[index] = warren_request_cancellation(request, NULL);
    warren_request_defer(request);
    tally_add(&held);
}

/* Cancels FEW of `count` calls, spread evenly. Each is cancelled when the one before has reached
 * the server, so no two share a notice. */
static long blocks_to_cancel_a_few_of(warren_rpc_client *client, int count) {
    static warren_future *calls[MANY];
    const long held_before = tally_count(&held);
    for (int i = 0; i < count; i++) {
        warren_message *arguments = warren_message_from_json(json_pack("{s:i}", "index", i));
        calls[i] = warren_call_future(client, "hold", arguments, NULL, &error);
        assert_ok(calls[i], &error);
    }
    tally_await(&held, held_before + count);

    const long blocks_before = blocks_run;
    for (int i = 0; i < count; i += count / FEW) {
        warren_future_cancel(calls[i]);
        assert_ok(warren_future_wait(cancellations[i], PATIENCE_MS, &error), &error);
        warren_reply(requests[i], NULL);
    }
    const long blocks = blocks_run - blocks_before;

    for (int i = 0; i < count; i++) {
        if (i % (count / FEW) != 0) {
            ck_assert(!warren_future_is_done(cancellations[i]));
            warren_reply(requests[i], NULL);
        }
        warren_future_release(cancellations[i]);
        warren_future_release(calls[i]);
    }
    return blocks;
}

START_TEST(cancelling_a_call_costs_the_same_among_many_as_among_few) {
    warren_node *node = rig_node(_i, NULL);
    assert_ok(warren_rpc_server_open(rig_process(node, "worker"), "desk",
                                     (warren_operation[]){{"hold", "index:integer", hold}, {0}},
                                     &(warren_rpc_server_options){.prefetch = MANY}, &error),
              &error);
    warren_rpc_client *client = rig_client(warren_basic(node), "desk");
    const long among_few = blocks_to_cancel_a_few_of(client, FEW);
    const long among_many = blocks_to_cancel_a_few_of(client, MANY);
    ck_assert_int_gt(among_few, FEW);
    ck_assert_int_lt(among_many, 2 * among_few);
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("the cost of cancelling");
    TCase *tests = test_case(suite, "cost");
    add_on_both_transports(tests, cancelling_a_call_costs_the_same_among_many_as_among_few);
    return suite;
}
