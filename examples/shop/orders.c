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
    say(worker->process, "asks stock for %lld x %s",
        (long long)warren_param_integer(request, "count"), warren_param_string(request, "item"));

    /* This call inherits the customer's name, roles and deadline. */
    warren_error error = {0};
    json_t *wanted = json_incref(warren_request_json(request));
    json_t *reserved = warren_call_json(worker->stock, "reserve", wanted, NULL, &error);
    if (!reserved) {
        warren_reply_error(request, &error); /* Its code, name and details go on to the customer. */
        return;
    }
    warren_reply_json(request, json_pack("{sOss}", "total", json_object_get(reserved, "price"),
                                         "clerk", warren_process_name(worker->process)));
    json_decref(reserved);
}

static const warren_operation operations[] = {
    {.name = "place",
     .params = "item:string count:integer",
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
