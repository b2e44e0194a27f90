/* Exchange points, routes, and the stream queues that retain them. Any thread but the I/O thread.
 */
#ifndef EXCHANGE_ROUTE_H
#define EXCHANGE_ROUTE_H

#include "exchange/exchange.h"

#include <warren/queue.h>
#include <warren/retention.h>

/* The command that declares the point which was given by `name` or by `handle`, or by neither. */
bool point_choose(struct command *declaration, const warren_node *node, const char *name,
                  const warren_exchange *handle, warren_error *error);

/* A point's name as a user gives it; any other exchange's name whole. Borrowed from `exchange`. */
const char *point_name(const warren_node *node, const char *exchange);

bool route_has_wildcard(const char *route);

/* In the rest, `point` declares the exchange. `retention` may be NULL. */
bool route_retain(warren_node *node, const struct command *point, const char *route,
                  const warren_retention *retention, warren_error *error);

/* WARREN_NOT_FOUND unless the route is retained. */
bool route_check_retained(warren_node *node, const struct command *point, const char *route,
                          warren_error *error);

/* New: the route's stream queue, as one that must exist. */
warren_queue *route_open_queue(warren_node *node, const struct command *point, const char *route,
                               const warren_retention *retention, warren_error *error);

#endif
