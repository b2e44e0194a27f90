/* What a listener of requests hears past its queue: notices from callers, and calls to every
 * worker. The I/O thread owns it. */
#ifndef ENDPOINTS_REQUEST_LINE_H
#define ENDPOINTS_REQUEST_LINE_H

#include "dispatch/future.h"
#include "endpoints/delivery.h"
#include "endpoints/switchboard.h"

enum { WORKER_KEY_SIZE = sizeof "worker." + 16 };

/* Embedded in the listener. */
struct request_line {
    struct switchboard *switchboard;
    struct line shared; /* On the name of the queue, like every other worker's. */
    struct line own;    /* On `key`, for credit, if an operation streams. */
    char key[WORKER_KEY_SIZE];
    bool takes_credit;
    unsigned unconnected; /* Of those two lines. */
    warren_future *connected;
    struct work pick_up;
    struct watcher on_closed;
    struct parts *streams;       /* Under way, by their source. */
    atomic_uint broadcast_count; /* Of those that are in memory. Any thread. */
};

/* Any thread. In place of listener_open, for a listener of requests whose type has the next two. */
bool request_line_open(warren_listener *listener, bool takes_credit, warren_error *error);
void request_line_start(warren_listener *listener);
bool request_line_divert(struct delivery *delivery);

/* Any thread. Whether the request is a call to every worker. */
bool request_is_broadcast(const struct delivery *delivery);

/* Any thread. Says on a reply to such a call whose it is. */
void request_line_name_worker(const struct delivery *delivery, warren_message *reply);

#endif
