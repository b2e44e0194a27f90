/* Finds a way to a retry or dead-letter queue that the user's permissions allow. The I/O thread
 * owns it. */
#ifndef CHANNEL_COPY_ROUTE_H
#define CHANNEL_COPY_ROUTE_H

#include "channel/send_queue.h"

/* The ways to send a copy, which are tried in turn while the broker denies them. */
enum way {
    WAY_DECLARING,
    WAY_EXISTING,     /* Someone with more permissions may have declared the queue. */
    WAY_OWN_EXCHANGE, /* For a dead letter, of a user who may not write to the default exchange. */
    WAY_NONE,
};

struct copy_route {
    struct command declaration;   /* Its queue is empty if there is nothing to declare. */
    struct command *via_exchange; /* That, an exchange of the same name and a binding; or NULL. */
    enum way way;
};

/* Both choose a way, and tell `send_queue` what to declare for it. */
void copy_route_try_next(struct copy_route *route, struct send_queue *send_queue,
                         const struct send *denied);
void copy_route_start_again(struct copy_route *route, struct send_queue *send_queue);

void copy_route_destroy(struct copy_route *route);

#endif
