/* Where a service is at the broker, for its servers and its clients. Any thread. */
#ifndef ENDPOINTS_RPC_SERVER_SERVICE_LOCATION_H
#define ENDPOINTS_RPC_SERVER_SERVICE_LOCATION_H

#include "endpoints/dialects/translation.h"

#include <warren/queue.h>

/* The commands' arguments are borrowed from the queue's handle. */
struct service_location {
    char name[NAME_SIZE];
    struct command queue;
    struct command exchange; /* Its name is empty if calls go straight to the queue. */
    struct command binding;  /* Of the consumer's own queue to that exchange. */
    bool routes_replies;
    bool one_way_creates_queue;
    bool is_in_space;
};

/* The service is given by `name` or by `queue`, or in a dialect by both. */
bool service_locate(struct service_location *location, const warren_node *node,
                    const struct dialect *dialect, const char *name, const warren_queue *queue,
                    warren_error *error);

#endif
