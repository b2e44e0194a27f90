/* The failed deliveries that a consumer leaves unacknowledged, because it may not publish a copy of
 * them. The I/O thread owns it.
 *
 * Of a rejected delivery only the tag is kept. It still takes a place in the broker's prefetch, but
 * that counts for each consumer apart. So when half of it is taken, the channel gets a new
 * consumer. The same goes for retries that wait in memory.
 *
 * Before the consumer timeout, the rejected deliveries go back to the queue, and then come again. A
 * quorum queue counts that. So the consumer stops for good before they could pass its limit. */
#ifndef CHANNEL_UNACKED_H
#define CHANNEL_UNACKED_H

#include "channel/problems.h"
#include "channel/receipt.h"

struct consumer;

struct unacked {
    uint64_t *tags; /* Of the rejected deliveries. */
    size_t count;
    size_t capacity;
    instant since;           /* When the oldest of them arrived, or 0. */
    uint64_t most_returns;   /* That a quorum queue has counted for one of them. */
    size_t waiting;          /* Receipts that the owner holds only until their retry is due. */
    size_t left_in_prefetch; /* These two count what came to the present consumer. */
    size_t waits_in_prefetch;
    bool must_renew; /* The consumer is to be replaced, without a moment in which there is none. */
    bool has_stopped;
    struct problem problem;
    struct timer timer;
    struct deferred_call review;
};

/* How long after its arrival a delivery may still be unacknowledged. */
int64_t unacked_limit_ms(const struct consumer *consumer);

/* Releases the receipt without settling it. `problem` is for the node's state. */
void unacked_leave(struct consumer *consumer, struct receipt *receipt, instant arrived_at,
                   const warren_error *problem);

/* The owner keeps the receipt, which does not count against the prefetch meanwhile. */
void unacked_begin_wait(struct consumer *consumer, const struct receipt *receipt);
void unacked_end_wait(struct consumer *consumer);

/* Sends the rejected deliveries back to their queue. */
void unacked_return(struct consumer *consumer);

/* ---- For the consumer's own parts ---- */

/* Keeps the tag of a delivery that is settled with SETTLE_LEAVE. False if out of memory. */
bool unacked_add(struct consumer *consumer, uint64_t tag);

/* A receipt was released, so there may be room for a new consumer. */
void unacked_review_soon(struct consumer *consumer);

/* The channel is about to get a new consumer. */
void unacked_note_consume(struct consumer *consumer);

/* The channel has ended. */
void unacked_reset(struct consumer *consumer);

#endif
