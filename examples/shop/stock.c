/* The stock service. Its one process owns the shelves, so they need no lock. */
#include "shop.h"

#include <string.h>

enum { BAD_REQUEST = 400, FORBIDDEN = 403, NOT_FOUND = 404, CONFLICT = 409 };
enum { SHELF_SIZE = 1000000 };

static struct shelf {
    const char *item;
    json_int_t price; /* In euros. */
    json_int_t available;
    const char *role; /* The role that a buyer needs. */
} shelves[] = {
    {"kettle", 35, 3, "customer"},
    {"mug", 8, 40, "customer"},
    {"roaster", 2400, 2, "trade"},
    {0},
};

static warren_publisher *events;
static warren_publisher *sales;

static struct shelf *find_shelf(const char *item) {
    for (struct shelf *shelf = shelves; shelf->item; shelf++)
        if (strcmp(shelf->item, item) == 0)
            return shelf;
    return NULL;
}

/* The event's actor is the customer, because it is emitted within the customer's conversation. */
static void announce_refusal(const char *type, const char *item) {
    warren_emit(events, type, NULL, &(warren_emit_options){.sub_type = item}, NULL);
}

static void reserve(warren_request *request, void *state) {
    const warren_process *self = state;
    const char *item = warren_param_string(request, "item");
    const json_int_t count = warren_param_integer(request, "count");
    struct shelf *shelf = find_shelf(item);

    /* The caller is an order worker, but the conversation is still the customer's. */
    const warren_conversation *conversation = warren_request_conversation(request);
    const char *actor = warren_conversation_actor(conversation);
    const char *buyer = actor ? actor : "a stranger";

    if (!shelf) {
        warren_reply_failure(request, NOT_FOUND, "unknown_item", NULL, "we sell no %s", item);
    } else if (count < 1) {
        warren_reply_failure(request, BAD_REQUEST, NULL, NULL, "count must be at least 1");
    } else if (!warren_conversation_has_role(conversation, shelf->role)) {
        say(self, "sees that %s lacks the role \"%s\"", buyer, shelf->role);
        announce_refusal("sale.refused.forbidden", item);
        warren_reply_failure(request, FORBIDDEN, NULL, json_pack("{ss}", "role", shelf->role),
                             "%s may not buy a %s", buyer, item);
    } else if (count > shelf->available) {
        say(self, "cannot spare %lld x %s for %s", count, item, buyer);
        announce_refusal("sale.refused.out_of_stock", item);
        json_t *details = json_pack("{sIsI}", "wanted", count, "available", shelf->available);
        warren_reply_failure(request, CONFLICT, "out_of_stock", details, "too few in stock");
    } else {
        shelf->available -= count;
        say(self, "reserves %lld x %s for %s, leaving %lld", count, item, buyer, shelf->available);
        const json_int_t price = count * shelf->price;
        warren_stream_send_json(sales, json_pack("{sssI}", "item", item, "price", price), NULL,
                                NULL);
        warren_reply_json(request, json_pack("{sI}", "price", price));
    }
}

static void restock(warren_request *request, void *state) {
    const char *item = warren_param_string(request, "item");
    const json_int_t count = warren_param_integer(request, "count");
    struct shelf *shelf = find_shelf(item);
    if (!shelf) {
        warren_reply_failure(request, NOT_FOUND, "unknown_item", NULL, "we sell no %s", item);
    } else if (count < 1 || count > SHELF_SIZE - shelf->available) {
        warren_reply_failure(request, BAD_REQUEST, NULL, NULL, "there is room for 1 to %lld",
                             SHELF_SIZE - shelf->available);
    } else {
        shelf->available += count;
        warren_reply_json(request, json_pack("{sI}", "available", shelf->available));
    }
}

static const warren_operation operations[] = {
    {.name = "reserve",
     .params = "item:string count:integer",
     .handler = reserve,
     .description = "Takes items off the shelf and returns their price."},
    {.name = "restock",
     .params = "item:string count:integer",
     .handler = restock,
     .description = "Puts items on the shelf and returns how many are there."},
    {0},
};

bool stock_open(warren_process *process, warren_error *error) {
    events = warren_event_publisher_open(process, NULL, error);
    sales = warren_stream_publisher_open(process, SALES_ROUTE, NULL, error);
    const warren_rpc_server_options options = {.state = process};
    return events && sales && warren_rpc_server_open(process, "stock", operations, &options, error);
}
