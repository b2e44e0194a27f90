/* Chooses when a consumer of a quorum queue cancels. The I/O thread owns it.
 *
 * The broker itself returns the deliveries that are on their way at a cancel, which reorders them
 * and counts towards their delivery limit. So the cancel waits until none can be: the prefetch is
 * full, or the queue is empty. A pause does not cancel at all while the queue has no other
 * consumer, since handing back would only change the order. */
#ifndef CHANNEL_CANCEL_TIMING_H
#define CHANNEL_CANCEL_TIMING_H

#include "core/timer.h"
#include "transport/command.h"

struct consumer;

struct cancel_timing {
    uint16_t prefetch; /* That the present consumer began with. */
    bool must_count;   /* The queue's messages and consumers. */
    bool has_counted;  /* Since it began to want this cancel. */
    bool was_empty;    /* At the latest count. */
    bool is_empty;     /* At the latest two, and nothing arrived between them. */
    uint64_t tag_at_count;
    bool is_pause_waiting;
    bool has_seen_other; /* The latest count showed another consumer. */
    size_t cancels;      /* At least as many as its own cancelled consumers that hold deliveries. */
    instant cancel_by;   /* 0 while no cancel is waiting. */
    struct timer timer;
};

/* The consumer wants to cancel. If this returns false, it is advanced again later. */
bool cancel_timing_is_due(struct consumer *consumer);

/* The most that the queue can be counting for this consumer. That includes each cancelled one that
 * holds a delivery, or held one of `just_settled`. */
size_t cancel_timing_own_consumers(const struct consumer *consumer, size_t just_settled);

/* Returns true if the pause or resumption needs nothing more for now. */
bool cancel_timing_defers_pause(struct consumer *consumer, bool paused);

/* Returns true if a pause that was waiting must now hand back. */
bool cancel_timing_note_counts(struct consumer *consumer, const struct answer *counts);

/* The channel has ended. Returns true if a pause was waiting. */
bool cancel_timing_reset(struct consumer *consumer);

#endif
