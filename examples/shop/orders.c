/* A worker of the order service. Any number of them share its queue, in one program or many. */
#include "shop.h"

enum { MAX_WORKERS = 8, UNAVAILABLE = 503 };

/* Each belongs to its process's control thread. */
static struct worker {
    warren_process *process;
    warren_rpc_client *stock;
} workers[MAX_WORKERS];
static size_t worker_count;

static void place(warren_request *request, void *state) {
    const struct worker *worker = state;
    const char *item = warren_param_string(request, "item");
    const json_int_t count = warren_param_integer(request, "count");
    say(worker->process, "asks stock for %lld x %s", count, item);

    /* The call has the order's id. If this worker dies and another gets the order, the stock
     * service sees a copy, and repeats its reply instead of selling again. */
    warren_message *wanted =
        warren_message_from_json(json_pack("{sssI}", "item", item, "count", count));
    if (warren_request_id(request))
        warren_message_set_id(wanted, warren_request_id(request));

    /* It also inherits the customer's name, roles and deadline. */
    warren_error error = {0};
    warren_message *reserved = warren_call(worker->stock, "reserve", wanted, NULL, &error);
    if (!reserved) {
        warren_reply_error(request, &error); /* Its code, name and details go on to the customer. */
        return;
    }
    if (warren_param_boolean(request, "crash") && !warren_request_is_redelivered(request))
        crash(worker->process, "has the items, and has sent no receipt");

    json_t *price = json_object_get(warren_message_json(reserved, NULL), "price");
    warren_reply_json(request, json_pack("{sOss}", "total", price, "clerk",
                                         warren_process_name(worker->process)));
    warren_message_release(reserved);
}

static const warren_operation operations[] = {
    {.name = "place",
     .params = "item:string count:integer crash?:boolean",
     .handler = place,
     .description = "Reserves the items and returns a receipt."},
    {0},
};

bool orders_open(warren_process *process, warren_error *error) {
    if (worker_count == MAX_WORKERS)
        return warren_error_set(error, UNAVAILABLE, NULL, "too many order workers in one program");
    struct worker *worker = &workers[worker_count++];
    worker->process = process;
    worker->stock = warren_rpc_client_open(process, "stock", NULL, error);

    /* One order at a time, so that the next goes to a worker that is free. */
    const warren_rpc_server_options options = {.state = worker, .prefetch = 1};
    return worker->stock && warren_rpc_server_open(process, "orders", operations, &options, error);
}
