/* The demo's last steps: an order and a restock are each delivered twice, and count once. They call
 * from the main thread. */
#include "shop.h"

#include <stdio.h>

enum { MUGS_ORDERED = 5, MUGS_RESTOCKED = 10, INTERNAL = 500 };

struct mugs {
    json_int_t available;
    json_int_t sold;
};

struct caller {
    warren_process *process;
    bool may_kill;
    warren_error *error;
};

/* Takes `arguments`, and returns the new result. A NULL `id` leaves the id to Warren. */
static warren_message *call(const struct caller *caller, const char *service, const char *operation,
                            json_t *arguments, const char *id) {
    warren_message *message = warren_message_from_json(arguments);
    if (id)
        warren_message_set_id(message, id);
    warren_rpc_client *client =
        warren_rpc_client_open(caller->process, service, NULL, caller->error);
    warren_message *result = warren_call(client, operation, message, NULL, caller->error);
    warren_rpc_client_close(client);
    return result;
}

static bool count_mugs(const struct caller *caller, struct mugs *mugs) {
    warren_message *result = call(caller, "stock", "count", json_pack("{ss}", "item", "mug"), NULL);
    const json_t *counts = result ? warren_message_json(result, NULL) : NULL;
    mugs->available = json_integer_value(json_object_get(counts, "available"));
    mugs->sold = json_integer_value(json_object_get(counts, "sold"));
    warren_message_release(result);
    return result != NULL;
}

/* After a crash, the broker delivers the request again. In one program, a kill would end the whole
 * shop, so the caller sends the request again instead. */
static bool deliver_twice(const struct caller *caller, const char *service, const char *operation,
                          int count) {
    for (int sends = caller->may_kill ? 1 : 2; sends > 0; sends--) {
        say(caller->process, "calls %s with %d x mug", operation, count);
        json_t *arguments =
            json_pack("{sssisb}", "item", "mug", "count", count, "crash", caller->may_kill);
        warren_message *result =
            call(caller, service, operation, arguments, warren_process_id(caller->process));
        if (!result)
            return false;
        say(caller->process, "gets %s", (const char *)warren_message_data(result));
        warren_message_release(result);
    }
    return true;
}

bool crashes_show(warren_node *node, bool may_kill, warren_error *error) {
    const warren_process_options identity = {.actor = "bob",
                                             .roles = (const char *const[]){"customer", NULL}};
    const struct caller bob = {warren_process_open(node, "bob", &identity, error), may_kill, error};
    struct mugs before;
    struct mugs after;
    if (!warren_process_start(bob.process, error) || !count_mugs(&bob, &before))
        return false;

    puts(may_kill ? "\n8. A worker is killed in mid-order. Another takes the order over."
                  : "\n8. An order comes twice, as after a worker's crash. It is sold once.");
    if (!deliver_twice(&bob, "orders", "place", MUGS_ORDERED))
        return false;

    puts(may_kill ? "\n9. The stock service is killed after a commit. Its reply was in that commit."
                  : "\n9. A restock comes twice. Its reply was committed with it, and is reused.");
    if (!deliver_twice(&bob, "stock", "restock", MUGS_RESTOCKED) || !count_mugs(&bob, &after))
        return false;

    puts("\n10. The database shows that no mug was lost or sold twice.");
    say(bob.process, "expects %lld - %d + %d mugs on the shelf, and finds %lld", before.available,
        MUGS_ORDERED, MUGS_RESTOCKED, after.available);
    say(bob.process, "expects %lld + %d mugs sold, and finds %lld", before.sold, MUGS_ORDERED,
        after.sold);
    return (after.available == before.available - MUGS_ORDERED + MUGS_RESTOCKED &&
            after.sold == before.sold + MUGS_ORDERED) ||
           warren_error_set(error, INTERNAL, NULL, "the totals are wrong");
}
