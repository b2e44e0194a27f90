/* What a listener of requests receives besides its queue: notices from callers, and calls to every
 * worker. The I/O thread owns it. */
#ifndef ENDPOINTS_RPC_SERVER_SERVER_CONTROL_H
#define ENDPOINTS_RPC_SERVER_SERVER_CONTROL_H

#include "dispatch/future.h"
#include "endpoints/control/control_bus.h"
#include "endpoints/receive/delivery.h"

enum { WORKER_KEY_SIZE = sizeof "worker." + 16 };

/* Embedded in the listener. */
struct server_control {
    struct control_bus *bus;
    struct subscription shared; /* On the name of the queue, like every other worker's. */
    struct subscription own;    /* On `key`, for credit, if an operation streams. */
    char key[WORKER_KEY_SIZE];
    bool takes_credit;
    unsigned unconnected; /* Of those two subscriptions. */
    warren_future *connected;
    struct work subscribe;
    struct watcher on_closed;
    struct reply_stream *streams; /* Under way, by their source. */
};

/* Any thread. In place of listener_open, for a listener of requests whose type calls the next. */
bool server_control_open(warren_listener *listener, bool takes_credit, warren_error *error);
void server_control_start(warren_listener *listener);

/* Any thread. Whether the request is a call to every worker. */
bool request_is_broadcast(const struct delivery *delivery);

/* Any thread. Says on a reply to such a call whose it is. */
void server_control_name_worker(const struct delivery *delivery, warren_message *reply);

#endif
