/* A short-lived consumer of a retry queue, on a channel of its own. The I/O thread owns it.
 *
 * Only a consumer counts as use of a quorum queue, and AMQP 0-9-1 has no prefetch of zero. So this
 * one takes the oldest retry, holds it until it is due, and returns it by closing the channel. It
 * never settles a retry: the queue's TTL still decides when that goes back to its listener. */
#ifndef ENDPOINTS_RECEIVE_RETRY_CONSUMER_H
#define ENDPOINTS_RECEIVE_RETRY_CONSUMER_H

#include "channel/connection.h"

struct retry_consumer;

struct retry_consumer_events {
    void (*started)(void *owner);
    /* It has taken a retry that is due then. */
    void (*took)(void *owner, instant due);
    /* It is freed after this. `refusal` is NULL unless the broker would not let it start. */
    void (*ended)(void *owner, const warren_error *refusal);
};

/* Runs `declaration` and consumes that queue. Returns NULL if no channel can be spared. */
struct retry_consumer *retry_consumer_open(struct connection *connection,
                                           const struct command *declaration, unsigned delay_ms,
                                           const struct retry_consumer_events *events, void *owner,
                                           warren_error *error);

/* Until then it waits for a retry to arrive. Returns whether it has started. */
bool retry_consumer_stay_until(struct retry_consumer *consumer, instant deadline);

/* No event follows. */
void retry_consumer_close(struct retry_consumer *consumer);

#endif
