/* The stock service. Its operations are transactional: each request changes the shelves once,
 * however often it is delivered. It runs on its process's control thread. */
#include "shelves.h"
#include "shop.h"

enum { BAD_REQUEST = 400, FORBIDDEN = 403, CONFLICT = 409 };
enum { SHELF_SIZE = 1000000 };

static sqlite3 *connection;
static warren_publisher *events;
static warren_exchange *stream_point;

/* These two answer the request if they fail. A failure rolls the transaction back. */
static bool read_shelf(warren_request *request, struct shelf *shelf) {
    warren_error error = {0};
    const bool is_read =
        shelves_read(connection, warren_param_string(request, "item"), shelf, &error);
    if (!is_read)
        warren_reply_error(request, &error);
    return is_read;
}

static bool write_shelf(warren_request *request, const struct shelf *shelf) {
    warren_error error = {0};
    const bool is_written =
        shelves_write(connection, warren_param_string(request, "item"), shelf, &error);
    if (!is_written)
        warren_reply_error(request, &error);
    return is_written;
}

/* A refusal rolls back, so its event does not go through the outbox. The event's actor is the
 * customer, because it is emitted within the customer's conversation. */
static void announce_refusal(const char *type, const char *item) {
    warren_emit(events, type, NULL, &(warren_emit_options){.sub_type = item}, NULL);
}

/* The sale reaches the stream if and only if the transaction commits. */
static void record_sale(const char *item, json_int_t price) {
    warren_outbox_publish_json(warren_database_current(), SALES_ROUTE,
                               json_pack("{sssI}", "item", item, "price", price),
                               &(warren_outbox_options){.exchange = stream_point}, NULL);
}

static void reserve(warren_request *request, void *self) {
    const char *item = warren_param_string(request, "item");
    const json_int_t count = warren_param_integer(request, "count");
    struct shelf shelf;
    if (!read_shelf(request, &shelf))
        return;

    /* The caller is an order worker, but the conversation is still the customer's. */
    const warren_conversation *conversation = warren_request_conversation(request);
    const char *actor = warren_conversation_actor(conversation);
    const char *buyer = actor ? actor : "a stranger";

    if (count < 1) {
        warren_reply_failure(request, BAD_REQUEST, NULL, NULL, "count must be at least 1");
    } else if (!warren_conversation_has_role(conversation, shelf.role)) {
        say(self, "sees that %s lacks the role \"%s\"", buyer, shelf.role);
        announce_refusal("sale.refused.forbidden", item);
        warren_reply_failure(request, FORBIDDEN, NULL, json_pack("{ss}", "role", shelf.role),
                             "%s may not buy a %s", buyer, item);
    } else if (count > shelf.available) {
        say(self, "cannot spare %lld x %s for %s", count, item, buyer);
        announce_refusal("sale.refused.out_of_stock", item);
        json_t *details = json_pack("{sIsI}", "wanted", count, "available", shelf.available);
        warren_reply_failure(request, CONFLICT, "out_of_stock", details, "too few in stock");
    } else {
        shelf.available -= count;
        shelf.sold += count;
        if (!write_shelf(request, &shelf))
            return;
        say(self, "reserves %lld x %s for %s, leaving %lld", count, item, buyer, shelf.available);
        record_sale(item, count * shelf.price);
        warren_reply_json(request, json_pack("{sI}", "price", count * shelf.price));
    }
}

/* SQLite calls this right after a commit, so before Warren has sent the reply. */
static int crash_after_commit(void *self, sqlite3 *unused, const char *name, int pages) {
    crash(self, "has committed, and not yet replied");
    return SQLITE_OK;
}

static void restock(warren_request *request, void *self) {
    const json_int_t count = warren_param_integer(request, "count");
    struct shelf shelf;
    if (!read_shelf(request, &shelf))
        return;
    if (count < 1 || count > SHELF_SIZE - shelf.available) {
        warren_reply_failure(request, BAD_REQUEST, NULL, NULL, "there is room for 1 to %lld",
                             SHELF_SIZE - shelf.available);
        return;
    }
    shelf.available += count;
    if (!write_shelf(request, &shelf))
        return;
    say(self, "adds %lld x %s, making %lld", count, warren_param_string(request, "item"),
        shelf.available);
    warren_reply_json(request, json_pack("{sI}", "available", shelf.available));
    if (warren_param_boolean(request, "crash"))
        sqlite3_wal_hook(connection, crash_after_commit, self);
}

static void count_items(warren_request *request, void *self) {
    struct shelf shelf;
    if (read_shelf(request, &shelf))
        warren_reply_json(request,
                          json_pack("{sIsI}", "available", shelf.available, "sold", shelf.sold));
}

static const warren_operation operations[] = {
    {.name = "reserve",
     .params = "item:string count:integer",
     .handler = reserve,
     .transactional = true,
     .description = "Takes items off the shelf and returns their price."},
    {.name = "restock",
     .params = "item:string count:integer crash?:boolean",
     .handler = restock,
     .transactional = true,
     .description = "Puts items on the shelf and returns how many are there."},
    {.name = "count",
     .params = "item:string",
     .handler = count_items,
     .description = "Returns how many are on the shelf, and how many were sold."},
    {0},
};

bool stock_open(warren_process *process, warren_error *error) {
    events = warren_event_publisher_open(process, NULL, error);
    stream_point = warren_exchange_open(warren_process_node(process), WARREN_POINT, NULL, error);
    if (!events || !warren_exchange_declare(stream_point, error))
        return false;
    connection = shelves_open(database_path(), error);
    const warren_rpc_server_options options = {.state = process};
    return connection && warren_sqlite_open(process, connection, NULL, error) &&
           warren_rpc_server_open(process, "stock", operations, &options, error);
}

void stock_close(void) {
    sqlite3_close(connection);
}
