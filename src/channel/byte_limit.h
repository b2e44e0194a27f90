/* Bounds the bytes of the message bodies that a consumer holds. The I/O thread owns it.
 *
 * RabbitMQ's prefetch counts messages, and their sizes are known only when they arrive. So an
 * arrival that would pass the limit is dropped from memory, and so are all after it, to keep the
 * order. The consumer then cancels, hands those back, and consumes again with a prefetch that fits.
 * A message that is larger than the limit is held alone. */
#ifndef CHANNEL_BYTE_LIMIT_H
#define CHANNEL_BYTE_LIMIT_H

#include "core/timer.h"
#include "transport/transport.h"

struct consumer;

struct byte_limit {
    size_t max_bytes; /* Set by the owner before consumer_start. 0 is no limit. */
    size_t held_bytes;
    enum {
        BYTE_LIMIT_FLOWING,
        BYTE_LIMIT_DROPPING,   /* Until nothing has arrived or been settled for a moment. */
        BYTE_LIMIT_CANCELLING, /* It still drops, until the cancel is answered. */
        BYTE_LIMIT_WAITING,    /* For room to consume again. */
    } state;
    uint16_t prefetch;      /* What fits the limit, or 0 if the owner's prefetch does. */
    size_t largest;         /* Body, among recent arrivals. */
    size_t largest_lately;  /* The same since the last review. */
    bool was_active;        /* Since the timer was set. */
    uint64_t first_dropped; /* Delivery tags, which are consecutive. 0 if there are none. */
    uint64_t last_dropped;
    struct timer timer;
};

/* False if the arrival was dropped. Otherwise its body counts until byte_limit_release. */
bool byte_limit_admit(struct consumer *consumer, const struct arrival *arrival);
void byte_limit_release(struct consumer *consumer, size_t size);

/* Whether the consumer must not be consuming now. */
static inline bool byte_limit_must_rest(const struct byte_limit *limit) {
    return limit->state >= BYTE_LIMIT_CANCELLING;
}

/* The consumer is not consuming: hands back what was dropped. */
void byte_limit_hand_back(struct consumer *consumer);

/* Whether the limit is what keeps the broker from delivering more. */
bool byte_limit_is_reached(const struct consumer *consumer);

/* The channel has ended. */
void byte_limit_reset(struct consumer *consumer);

#endif
