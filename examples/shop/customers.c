/* The customers, whose orders drive the demo. They call from the main thread. */
#include "shop.h"

#include <stdio.h>

enum { TIMEOUT_MS = 20000, CONCURRENT_ORDERS = 3 };

struct customer {
    const char *name;
    const char *const *roles;
};

static const struct customer ada = {"ada", (const char *const[]){"customer", NULL}};
static const struct customer cafe = {"corner-cafe",
                                     (const char *const[]){"customer", "trade", NULL}};

struct visit {
    warren_process *process;
    warren_rpc_client *orders;
    warren_error *error;
};

/* Takes ownership of `order`, and returns without waiting for the reply. */
static warren_future *send_order(const struct visit *visit, const struct customer *customer,
                                 json_t *order) {
    warren_message *message = warren_message_from_json(order);
    say(visit->process, "%s orders %s", customer->name, (const char *)warren_message_data(message));

    const warren_conversation_options identity = {
        .actor = customer->name, .roles = customer->roles, .timeout_ms = TIMEOUT_MS};
    const warren_call_options options = {.conversation =
                                             warren_conversation_new(&identity, visit->error)};
    warren_future *receipt =
        warren_call_future(visit->orders, "place", message, &options, visit->error);
    warren_conversation_release(options.conversation);
    return receipt;
}

/* Waits for `receipt` and releases it. A refusal is expected; any other error ends the demo. */
static void await_receipt(const struct visit *visit, warren_future *receipt) {
    warren_error error = *visit->error;
    if (warren_future_wait(receipt, TIMEOUT_MS, &error))
        say(visit->process, "receipt: %s",
            (const char *)warren_message_data(warren_future_result(receipt)));
    else if (error.kind == WARREN_FAILED && error.code < 500)
        say(visit->process, "refused: %d %s: %s %s", error.code, error.name, error.message,
            error.details);
    else
        *visit->error = error;
    warren_future_release(receipt);
}

static json_t *order_of(int count, const char *item) {
    return json_pack("{sssi}", "item", item, "count", count);
}

static void buy(const struct visit *visit, const struct customer *customer, json_t *order) {
    await_receipt(visit, send_order(visit, customer, order));
}

bool customers_visit(warren_process *process, warren_error *error) {
    const struct visit visit = {process, warren_rpc_client_open(process, "orders", NULL, error),
                                error};
    if (!visit.orders)
        return false;

    puts("\n1. An order goes to a worker, which calls the stock service.");
    buy(&visit, &ada, order_of(2, "kettle"));

    puts("\n2. Orders that come together are shared among the workers.");
    warren_future *receipts[CONCURRENT_ORDERS];
    for (int i = 0; i < CONCURRENT_ORDERS; i++)
        receipts[i] = send_order(&visit, &cafe, order_of(4 * (i + 1), "mug"));
    for (int i = 0; i < CONCURRENT_ORDERS; i++)
        await_receipt(&visit, receipts[i]);

    puts("\n3. A failure comes back through both calls, with its details.");
    buy(&visit, &ada, order_of(5, "kettle"));

    puts("\n4. The customer's roles reach the stock service, though no worker passes them on.");
    buy(&visit, &ada, order_of(1, "roaster"));
    buy(&visit, &cafe, order_of(1, "roaster"));

    puts("\n5. Wrong arguments never reach a handler.");
    buy(&visit, &ada, json_pack("{ssss}", "item", "mug", "count", "a few"));

    return error->kind == WARREN_OK;
}
