/* A crowd that keeps ordering, so that `warren top` has something to show. It swells and thins out,
 * with a rush now and then. All of it runs on its process's control thread. */
#include "shop.h"

#include <stdlib.h>

enum {
    BEAT_MS = 20,
    BEATS_A_TIDE = 1000,
    ORDERS_AT_LOW_TIDE = 3, /* In each beat. */
    ORDERS_AT_HIGH_TIDE = 12,
    BEATS_BETWEEN_RUSHES = 650,
    BEATS_A_RUSH = 75,
    ORDERS_IN_A_RUSH = 40,
    ORDERS_PER_KETTLE = 60, /* Those soon run out, and from then on they are refused. */
    MOST_WAITING = 2000,
};

static struct {
    warren_rpc_client *orders;
    warren_rpc_client *stock;
    int beats;
    unsigned ordered;
} crowd;

static void shrug(warren_message *result, const warren_error *error, void *state) {
}

static void ask(warren_rpc_client *client, const char *operation, const char *item, int count) {
    json_t *arguments = json_pack("{sssi}", "item", item, "count", count);
    warren_call_async(client, operation, warren_message_from_json(arguments), NULL, shrug, NULL,
                      NULL);
}

static int orders_in_beat(int beat) {
    if (beat % BEATS_BETWEEN_RUSHES >= BEATS_BETWEEN_RUSHES - BEATS_A_RUSH)
        return ORDERS_IN_A_RUSH;
    const int ebb = abs(2 * (beat % BEATS_A_TIDE) - BEATS_A_TIDE);
    return ORDERS_AT_HIGH_TIDE - (ORDERS_AT_HIGH_TIDE - ORDERS_AT_LOW_TIDE) * ebb / BEATS_A_TIDE;
}

static void on_beat(void *state) {
    const int count = orders_in_beat(crowd.beats);
    crowd.beats = (crowd.beats + 1) % (BEATS_A_TIDE * BEATS_BETWEEN_RUSHES);
    ask(crowd.stock, "restock", "mug", count);
    for (int i = 0; i < count; i++)
        ask(crowd.orders, "place", ++crowd.ordered % ORDERS_PER_KETTLE ? "mug" : "kettle", 1);
}

warren_process *crowd_open(warren_node *node, warren_error *error) {
    const warren_process_options who = {.actor = "the crowd",
                                        .roles = (const char *const[]){"customer", NULL}};
    const warren_rpc_client_options options = {.max_calls = MOST_WAITING};
    warren_process *process = warren_process_open(node, "crowd", &who, error);
    crowd.orders = warren_rpc_client_open(process, "orders", &options, error);
    crowd.stock = warren_rpc_client_open(process, "stock", &options, error);
    return crowd.orders && crowd.stock &&
                   warren_timer_open(process, 0, BEAT_MS, on_beat, NULL, error)
               ? process
               : NULL;
}
