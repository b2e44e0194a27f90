/* Keeps a consumer from holding more packs than its share of a queue that has other consumers. The
 * I/O thread owns it.
 *
 * The broker's prefetch counts packs, not parts. So the consumer lowers it to the packs that it
 * needs, which is the only bound on a program that is stopped. If its handlers are stuck, or are
 * slow while the queue is empty, it also hands back every part that has not started, and becomes a
 * backup: a consumer of the lowest priority that takes one pack at a time. It stays a consumer, so
 * that its queue cannot expire and the detection of deadlocks still counts it. */
#ifndef CHANNEL_PACK_SHARE_H
#define CHANNEL_PACK_SHARE_H

#include "channel/pack_demand.h"
#include "core/timer.h"
#include "transport/command.h"

struct consumer;

struct pack_share {
    /* Set by the owner before consumer_start. What goes back might push other messages out. */
    bool has_length_limit;

    struct pack_demand demand;
    uint16_t prefetch;      /* In packs, or 0 if it is not lowered. */
    uint16_t next_prefetch; /* Waits for a safe moment to cancel, or is 0. */
    uint16_t lower_to;      /* If the count shows other consumers, or 0. */
    uint16_t most_needed;   /* In this period. */
    bool has_resized;       /* Earlier consumers of the channel may hold deliveries. */
    /* No part starts until the prefetch is full, which makes a cancel safe, or the next review. */
    bool is_filling;
    bool is_backup;
    bool has_recovered; /* It stops being a backup at the next safe moment. */
    bool is_splitting;  /* The coming hand-back includes the waiting parts of begun packs. */
    bool may_not_split; /* The broker has refused the user that permission. */

    bool must_count; /* The consumer is to ask the broker about its queue. */
    instant asked_at;
    bool is_quiet;        /* Nothing has arrived since the review before the latest. */
    bool was_waiting;     /* At the latest review, its handlers were waiting for packs. */
    bool was_active;      /* In this period. */
    uint64_t earlier_tag; /* The latest at the last review: up to it, deliveries have waited. */
    uint64_t settled;     /* The consumer's total at that review. */
    /* A part has waited between two reviews, and more are left than were settled in that time. */
    bool is_behind;
    instant reviewed_at;

    /* These count reviews. */
    unsigned period_left;
    unsigned stalled;     /* With work in hand and no settlement. */
    unsigned calm;        /* With room for more work. */
    unsigned count_pause; /* Until it may count the queue again for a hand-back. */
    unsigned backoff;     /* That pause after the next hand-back. */
    struct timer timer;
};

/* Whether it has had a pack on this channel, and so is told of plain messages too. */
static inline bool pack_share_is_active(const struct pack_share *share) {
    return share->demand.deliveries > 0;
}

void pack_share_note_arrival(struct consumer *consumer);

/* The broker's answer after `must_count`. */
void pack_share_note_counts(struct consumer *consumer, const struct answer *counts);

/* Whether this, and not adaptive_prefetch.h, decides on handing back what the consumer holds. */
bool pack_share_is_in_charge(const struct consumer *consumer);

static inline uint16_t pack_share_lower(const struct pack_share *share, uint16_t prefetch) {
    if (share->is_backup)
        return 1;
    return share->prefetch && share->prefetch < prefetch ? share->prefetch : prefetch;
}

static inline int32_t pack_share_priority(const struct pack_share *share, int32_t priority) {
    return share->is_backup ? INT32_MIN : priority;
}

/* The channel has ended. */
void pack_share_reset(struct consumer *consumer);

#endif
