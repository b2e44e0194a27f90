/* Working on a running listener's queue, from any thread but the I/O thread. */
#ifndef ENDPOINTS_RECEIVE_LISTENER_QUEUE_H
#define ENDPOINTS_RECEIVE_LISTENER_QUEUE_H

#include "endpoints/receive/listener.h"

/* Adds the commands to the consumer's list of declarations. If the node is connected, waits for the
 * last. */
bool listener_change(warren_listener *listener, const struct command *commands, size_t count,
                     warren_error *error);

#endif
