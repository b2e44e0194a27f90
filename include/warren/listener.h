/* What every endpoint that consumes a queue can do. Get one with warren_rpc_server_listener and
 * its like; it lives as long as its endpoint. */
#ifndef WARREN_LISTENER_H
#define WARREN_LISTENER_H

#include <warren/exchange.h>
#include <warren/future.h>

WARREN_BEGIN_API

typedef struct warren_listener warren_listener;

/* Succeeds when the listener first consumes. An endpoint that was opened while its node was
 * connected is ready by the time it is returned. Borrowed. */
warren_future *warren_listener_ready(warren_listener *listener);

/* No further handler starts, and nothing can be pulled, until warren_listener_resume. Nothing is
 * lost or reordered. A worker, or a subscriber on a shared classic queue, leaves its messages to
 * the others; any other holds up to its prefetch. Calls to a process's id are still served. */
void warren_listener_pause(warren_listener *listener);
void warren_listener_resume(warren_listener *listener);

/* Asks the broker, and waits for its answer. */
bool warren_listener_stats(warren_listener *listener, warren_queue_stats *stats,
                           warren_error *error);

WARREN_END_API

#endif
