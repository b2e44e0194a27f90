/* Bounds the bytes of the message bodies that a consumer holds. The I/O thread owns it.
 *
 * RabbitMQ's prefetch counts messages, and their sizes are known only when they arrive. So an
 * arrival that would pass the limit is dropped from memory, and so are all after it, to keep the
 * order. The consumer then cancels, hands those back, and at once consumes again with a prefetch
 * that fits. It never rests without a consumer, since the queue might expire meanwhile.
 * A message that is larger than the limit is held alone.
 *
 * A quorum queue does not keep the order of returned messages, and counts their deliveries. So
 * there nothing is dropped: the consumer only changes its prefetch, when no message is on its way.
 */
#ifndef CHANNEL_BYTE_LIMIT_H
#define CHANNEL_BYTE_LIMIT_H

#include "core/timer.h"
#include "transport/transport.h"

struct consumer;

struct byte_limit {
    /* Set by the owner before consumer_start. */
    size_t max_bytes; /* 0 is no limit. */
    bool never_drops; /* The queue is, or may be, a quorum queue. */
    bool only_warns;  /* A cancel might delete the queue, or activate another consumer. */
    /* Optional: how many deliveries the owner holds until some other message arrives. */
    const _Atomic uint64_t *awaiting_count;

    size_t held_bytes;
    enum {
        BYTE_LIMIT_FLOWING,
        BYTE_LIMIT_RESIZING,   /* It drops arrivals, and waits for the moment to cancel. */
        BYTE_LIMIT_CANCELLING, /* It still drops, until the cancel is answered. */
    } state;
    uint16_t prefetch;     /* What fits the limit, or 0 if the owner's prefetch does. */
    size_t largest;        /* Body, among recent arrivals. */
    size_t largest_lately; /* The same since the last review. */
    bool had_arrival;      /* These two are since the timer was set. */
    bool had_release;
    bool has_warned;
    uint64_t earlier_tag; /* The last that went to an earlier consumer of this channel. */
    uint64_t latest_tag;
    size_t unsettled; /* Of those that count against the present prefetch. */
    /* Requeued messages that have not come again. They are let past the limit, since what has taken
     * their room may be waiting for them. */
    size_t requeued;
    bool must_renew;        /* One of those can come only to a new consumer. */
    uint64_t first_dropped; /* All from this tag to the latest were dropped. 0 if none was. */
    struct timer timer;
};

/* False if the arrival was dropped. Otherwise its body counts until byte_limit_release. */
bool byte_limit_admit(struct consumer *consumer, const struct arrival *arrival);
void byte_limit_release(struct consumer *consumer, size_t size);

void byte_limit_note_settled(struct consumer *consumer, uint64_t tag, enum settlement settlement);

/* For a delivery that was requeued as a copy, and so is acknowledged. */
void byte_limit_note_requeued(struct consumer *consumer, uint64_t tag);

static inline bool byte_limit_must_cancel(const struct byte_limit *limit) {
    return limit->state == BYTE_LIMIT_CANCELLING;
}

/* The consumer is not consuming: hands back what was dropped, and chooses the next prefetch. */
void byte_limit_hand_back(struct consumer *consumer);

/* Whether the limit is what keeps the broker from delivering more. */
bool byte_limit_is_reached(const struct consumer *consumer);

/* The channel has ended. */
void byte_limit_reset(struct consumer *consumer);

#endif
