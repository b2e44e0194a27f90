/* Keeps a slow consumer from holding messages that an idle one could handle. The I/O thread owns
 * it.
 *
 * When deliveries have been waiting for their handler while the queue is empty and has other
 * consumers, one of those may be idle. So this one hands them back and takes two at a time, until
 * nothing has had to wait for a while. pack_share.h does the like for packs. */
#ifndef CHANNEL_ADAPTIVE_PREFETCH_H
#define CHANNEL_ADAPTIVE_PREFETCH_H

#include "core/timer.h"
#include "transport/command.h"

struct consumer;

struct adaptive_prefetch {
    bool is_enabled; /* Set by the owner before consumer_start. */
    bool is_narrow;
    bool must_count; /* The consumer is to ask the broker about its queue. */
    uint64_t latest_tag;
    uint64_t earlier_tag; /* The latest at the last review: up to it, deliveries have waited. */
    unsigned calm_reviews;
    struct timer timer;
};

void adaptive_prefetch_note_arrival(struct consumer *consumer, uint64_t tag);

/* The broker's answer after `must_count`. */
void adaptive_prefetch_note_counts(struct consumer *consumer, const struct answer *counts);

/* The prefetch to ask the broker for. */
uint16_t adaptive_prefetch_window(const struct consumer *consumer);

/* The channel has ended. */
void adaptive_prefetch_reset(struct consumer *consumer);

#endif
