/* How many calls a client puts in a pack. The tests report the ends of calls themselves, so that
 * they do not depend on the machine's speed. */
#include "core/container.h"
#include "endpoints/rpc/client/call.h"
#include "support/rig.h"

static const struct load {
    int workers;
    unsigned in_flight;
    unsigned limit;
} loads[] = {
    {1, 4096, 256}, {1, 600, 150}, {2, 1024, 128}, {4, 1024, 64}, {0, 1024, 64},
};

static const struct load *load;
static warren_rpc_client *client;

struct observation {
    unsigned ended; /* Calls to report first. */
    unsigned limit;
    bool has_counted;
    bool has_reviewed; /* Since it counted. */
};

static void end_calls_and_read(void *argument) {
    struct observation *seen = argument;
    const struct pack_size *size = &client->pack_size;
    seen->limit = client->sender.send_queue.pack_limit;
    seen->has_counted = size->counted_at != 0;
    seen->has_reviewed = seen->has_counted && size->period_began > size->counted_at;
    for (unsigned i = 0; i < seen->ended; i++)
        pack_size_note_end(client, load->in_flight);
}

static struct observation after_calls(unsigned ended) {
    struct observation seen = {ended};
    ck_assert(loop_call(&client->sender.node->loop, end_calls_and_read, &seen));
    return seen;
}

static void ignore(warren_request *request, void *state) {
    warren_reply(request, NULL);
}

static warren_node *open_client(int transport) {
    static const warren_operation operations[] = {{"ignore", .handler = ignore}, {0}};
    warren_node *node = rig_node(transport, NULL);
    for (int i = 0; i < load->workers; i++)
        rig_server(rig_process(node, "worker"), "calc", operations, NULL);
    client = warren_rpc_client_open(warren_basic(node), "calc",
                                    &(warren_rpc_client_options){.packed = true}, NULL);
    ck_assert_ptr_nonnull(client);
    return node;
}

static bool has_settled_on(unsigned limit) {
    const struct observation seen = after_calls(50000);
    ck_assert_uint_le(seen.limit, limit);
    return seen.has_reviewed && seen.limit == limit;
}

START_TEST(each_worker_gets_four_packs_until_the_calls_slow_down) {
    load = &loads[_i / TRANSPORT_COUNT];
    warren_node *node = open_client(_i % TRANSPORT_COUNT);
    assert_eventually(has_settled_on(load->limit));
    assert_eventually(after_calls(1).limit == USUAL_CALLS_PER_PACK);
    warren_node_close(node);
}

START_TEST(a_slow_service_keeps_small_packs_and_is_not_counted) {
    load = &loads[0];
    warren_node *node = open_client(ON_MEMORY);
    for (const instant end = clock_after_ms((int64_t)2 * GLANCE_MS); test_pause_before(end);) {
        const struct observation seen = after_calls(10);
        ck_assert(seen.limit == USUAL_CALLS_PER_PACK && !seen.has_counted);
    }
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pack size");
    TCase *tests = test_case(suite, "calls");
    tcase_add_loop_test(tests, each_worker_gets_four_packs_until_the_calls_slow_down, 0,
                        TRANSPORT_COUNT * LENGTH_OF(loads));
    tcase_add_test(tests, a_slow_service_keeps_small_packs_and_is_not_counted);
    return suite;
}
