/* What every endpoint that consumes a queue can do. Get one with warren_rpc_server_listener and
 * its like; it lives as long as its endpoint. */
#ifndef WARREN_LISTENER_H
#define WARREN_LISTENER_H

#include <warren/future.h>
#include <warren/mailbox.h>
#include <warren/ordering.h>
#include <warren/queue.h>

WARREN_BEGIN_API

/* The consuming side of a server or a subscriber. */
typedef struct warren_listener warren_listener;

/* The way from the queue to the handler: first into order, then to a worker. It is part of the
 * options of every endpoint that has a handler, as in `{.dispatch.ordered = true}`. */
typedef struct warren_dispatch_options {
    /* Numbered messages reach the handler in order, without duplicates. Those that wait stay
     * unacknowledged, and come on top of the prefetch. One that is requeued is waited for again. */
    bool ordered;
    const warren_ordering_options *ordering; /* As `ordered`, with your own settings. */
    /* Ends with NULL. Handlers run on these processes in turn, while the endpoint's own deals the
     * messages out. One that closes leaves its share to the others; after the last, the listener
     * stops and its messages stay in the queue. */
    warren_process *const *workers;
    warren_key_function *key; /* Picks the worker in place of turns. Gets the endpoint's state. */
    /* Remembers this many message ids, and does not handle one of them again: a copy is just
     * acknowledged, and a request gets the reply that the first one got. Default: none. */
    unsigned remembered_ids;
    WARREN_RESERVED;
} warren_dispatch_options;

/* New: succeeds when the listener first consumes. An endpoint that was opened while its node was
 * connected is ready by the time it is returned. */
warren_future *warren_listener_ready(warren_listener *listener, warren_error *error);

/* No further handler starts, and nothing can be pulled, until warren_listener_resume. Nothing is
 * lost or reordered. A worker, or a subscriber on a shared classic queue, leaves its messages to
 * the others; any other holds up to its prefetch. Calls to a process's id are still served. */
void warren_listener_pause(warren_listener *listener);
void warren_listener_resume(warren_listener *listener);

/* Asks the broker, and waits for its answer. */
bool warren_listener_get_stats(warren_listener *listener, warren_queue_stats *stats,
                               warren_error *error);

/* All zeros unless it is ordered. */
warren_ordering_stats warren_listener_get_ordering_stats(const warren_listener *listener);

WARREN_END_API

#endif
