/*
 * A load generator, so that `warren top` has something to show. Its rate rises and falls, with a
 * burst now and then. It runs on its process's control thread.
 */
#include "shop.h"

#include <stdlib.h>

enum {
    TICK_MS = 20,
    TICKS_PER_WAVE = 1000,
    MIN_ORDERS = 3, /* Per tick. */
    PEAK_ORDERS = 12,
    TICKS_BETWEEN_BURSTS = 650,
    TICKS_PER_BURST = 75,
    BURST_ORDERS = 40,
    ORDERS_PER_KETTLE = 60, /* Kettles soon sell out, so these orders are refused. */
    MAX_CALLS = 2000,
};

static struct {
    warren_rpc_client *orders;
    warren_rpc_client *stock;
    int ticks;
    unsigned ordered;
} crowd;

static void ignore_result(warren_message *result, const warren_error *error, void *state) {
}

static void call(warren_rpc_client *client, const char *operation, const char *item, int count) {
    json_t *arguments = json_pack("{sssi}", "item", item, "count", count);
    warren_call_async(client, operation, warren_message_from_json(arguments), NULL, ignore_result,
                      NULL, NULL);
}

static int orders_in_tick(int tick) {
    if (tick % TICKS_BETWEEN_BURSTS >= TICKS_BETWEEN_BURSTS - TICKS_PER_BURST)
        return BURST_ORDERS;
    const int from_peak = abs(2 * (tick % TICKS_PER_WAVE) - TICKS_PER_WAVE);
    return PEAK_ORDERS - (PEAK_ORDERS - MIN_ORDERS) * from_peak / TICKS_PER_WAVE;
}

static void on_tick(void *state) {
    const int count = orders_in_tick(crowd.ticks);
    crowd.ticks = (crowd.ticks + 1) % (TICKS_PER_WAVE * TICKS_BETWEEN_BURSTS);
    call(crowd.stock, "restock", "mug", count);
    for (int i = 0; i < count; i++)
        call(crowd.orders, "place", ++crowd.ordered % ORDERS_PER_KETTLE ? "mug" : "kettle", 1);
}

warren_process *crowd_open(warren_node *node, warren_error *error) {
    const warren_process_options identity = {.actor = "the crowd",
                                             .roles = (const char *const[]){"customer", NULL}};
    const warren_rpc_client_options options = {.max_calls = MAX_CALLS};
    warren_process *process = warren_process_open(node, "crowd", &identity, error);
    crowd.orders = warren_rpc_client_open(process, "orders", &options, error);
    crowd.stock = warren_rpc_client_open(process, "stock", &options, error);
    return crowd.orders && crowd.stock &&
                   warren_timer_open(process, 0, TICK_MS, on_tick, NULL, error)
               ? process
               : NULL;
}
