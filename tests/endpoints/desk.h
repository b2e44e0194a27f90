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

static inline bool desk_has_consumers(uint64_t count) {
    warren_queue_stats stats;
    return warren_listener_get_stats(warren_rpc_server_listener(server), &stats, NULL) &&
           stats.consumers == count;
}

/* Returns once requests stay in the queue. On a quorum queue, a paused worker stops consuming only
 * when it sees another consumer. */
static inline void pause_desk(int transport) {
    static const warren_operation echoing[] = {{.name = "echo", .handler = echo}, {0}};
    warren_rpc_server *other =
        test_defaults_to_quorum(transport) ? rig_server(worker, "desk", echoing, NULL) : NULL;
    warren_listener_pause(warren_rpc_server_listener(server));
    if (other) {
        assert_eventually(desk_has_consumers(1));
        warren_rpc_server_close(other);
    }
    assert_eventually(desk_has_consumers(0));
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
