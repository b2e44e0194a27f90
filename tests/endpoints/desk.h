/* The service that the RPC tests call: "desk", with a worker and a caller on one node. */
#ifndef ENDPOINTS_DESK_H
#define ENDPOINTS_DESK_H

#include "support/rig.h"

#include <string.h>

static warren_node *node;
static warren_process *worker, *caller;
static warren_rpc_server *server;
static warren_rpc_client *client;
static warren_error error;
static struct tally echoed, holding;
static warren_request *held;

static void echo(warren_request *request, void *state) {
    tally_add(&echoed);
    warren_reply(request, warren_message_ref(warren_request_message(request)));
}

static void hold(warren_request *request, void *state) {
    warren_request_defer(request);
    held = request;
    tally_add(&holding);
}

/* `own` serves the operation "own". */
static inline void open_desk(warren_node *opened, warren_request_handler *own) {
    const warren_operation operations[] = {
        {.name = "echo", .handler = echo},
        {.name = "order", .params = "sku:string count?:integer", .handler = echo},
        {.name = "hold", .handler = hold},
        {.name = "own", .handler = own ? own : echo},
        {0},
    };
    node = opened;
    worker = rig_process(node, "worker");
    caller = rig_process(node, "caller");
    server = rig_server(worker, "desk", operations, NULL);
    client = rig_client(caller, "desk");
}

/* The reply to `text`, or "" with `error` set. Borrowed until the next call. */
static inline const char *ask(const char *operation, const char *text) {
    static struct outcome outcome;
    warren_message *reply =
        warren_call(client, operation, warren_message_from_text(text), NULL, &error);
    record_outcome(reply, NULL, &outcome);
    warren_message_release(reply);
    return outcome.body;
}

static inline void ask_later(const char *operation, struct outcome *outcome) {
    assert_ok(warren_call_async(client, operation, NULL, NULL, record_outcome, outcome, &error),
              &error);
}

#endif
