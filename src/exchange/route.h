/* Exchange points, routes, and the stream queues that retain them. Any thread but the I/O thread.
 */
#ifndef EXCHANGE_ROUTE_H
#define EXCHANGE_ROUTE_H

#include "exchange/exchange.h"

#include <warren/queue.h>
#include <warren/retention.h>

/* Fills in the command that declares a point, given by `name` or by `handle`. If both are NULL, it
 * is the default point. */
bool point_choose(struct command *declaration, const warren_node *node, const char *name,
                  const warren_exchange *handle, warren_error *error);

/* Returns a point's name without the space's prefix, or the whole name of any other exchange. It is
 * borrowed from `exchange`. */
const char *point_name(const warren_node *node, const char *exchange);

bool route_has_wildcard(const char *route);

/* In the functions below, `point` is the command that declares the exchange. `retention` may be
 * NULL. */
bool route_retain(warren_node *node, const struct command *point, const char *route,
                  const warren_retention *retention, warren_error *error);

/* Fails with WARREN_NOT_FOUND unless the route is retained. */
bool route_check_retained(warren_node *node, const struct command *point, const char *route,
                          warren_error *error);

/* Returns a new handle for the route's stream queue. The handle does not create the queue. */
warren_queue *route_open_queue(warren_node *node, const struct command *point, const char *route,
                               const warren_retention *retention, warren_error *error);

#endif
