/* Keeps a listener's retry queues and dead letters in use, so that an `expires` policy does not
 * delete them with their messages. AMQP cannot tell whether there is such a policy, and no queue
 * argument overrides one. The I/O thread owns all this. docs/retries.md has the behaviour. */
#ifndef ENDPOINTS_RECEIVE_QUEUE_KEEPALIVE_H
#define ENDPOINTS_RECEIVE_QUEUE_KEEPALIVE_H

#include "transport/command.h"

#include <sys/queue.h>
#include <warren/listener.h>

/* Embedded in the listener. It starts as zeros. */
struct queue_keepalives {
    LIST_HEAD(, queue_keepalive) list;
    bool has_started;
};

/* The listener is consuming. Looks for the retries that other workers have left waiting. */
void queue_keepalives_start(warren_listener *listener);

/* Call this before a copy is published to that queue. `delay_ms` is 0 for the dead letters. */
void queue_keepalives_add(warren_listener *listener, const struct command *declaration,
                          unsigned delay_ms);

/* The listener's consumer has closed. */
void queue_keepalives_close(warren_listener *listener);

#endif
