/* Finds the queues that a message goes to. The broker's lock must be held. */
#ifndef TRANSPORT_MEMORY_ROUTING_H
#define TRANSPORT_MEMORY_ROUTING_H

#include "transport/memory/exchange.h"

struct mem_targets {
    struct mem_queue *first; /* Each queue once, linked through `next_target`. */
    bool read_headers;       /* Another message on the same route may go elsewhere. */
};

/*
 * `exchange` is the one that the route names, or NULL for the default exchange. The list is valid
 * until the next call.
 */
struct mem_targets mem_route(struct mem_broker *broker, struct mem_exchange *exchange,
                             struct mem_routed_message routed);

#endif
