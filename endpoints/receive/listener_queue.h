/* Working on a running listener's queue, from any thread but the I/O thread. */
#ifndef ENDPOINTS_RECEIVE_LISTENER_QUEUE_H
#define ENDPOINTS_RECEIVE_LISTENER_QUEUE_H

#include "endpoints/receive/listener.h"

/* Adds the commands to the list of declarations of any consumer of the node. If the node is
 * connected, waits for the last. */
bool change_declarations(warren_node *node, struct consumer *consumer,
                         const struct command *commands, size_t count, warren_error *error);

/* Adds a binding to the consumer's list of declarations, or removes one. `exchange` declares its
 * source. If the node is connected, waits for the broker. */
bool listener_change_binding(warren_listener *listener, const struct command *exchange,
                             const struct command *binding, warren_error *error);

#endif
