/* Keeps a slow consumer from hoarding. The I/O thread owns it.
 *
 * When deliveries have been waiting for their handler while the queue is empty and has other
 * consumers, one of those may be idle. So this one hands them back and takes two at a time, until
 * nothing has had to wait for a while. Two packs are many deliveries, so it takes none while the
 * prefetch is full. */
#ifndef CHANNEL_PACE_H
#define CHANNEL_PACE_H

#include "core/alarm.h"
#include "transport/command.h"

struct consumer;

struct pace {
    bool is_kept; /* Set by the owner before consumer_start. */
    bool is_narrow;
    bool must_count; /* The consumer is to ask the broker about its queue. */
    uint64_t latest_tag;
    uint64_t earlier_tag; /* The latest at the last look: up to it, deliveries have waited. */
    unsigned calm_looks;
    struct alarm look;
};

void pace_note_arrival(struct consumer *consumer, uint64_t tag);

/* The broker's answer after `must_count`. */
void pace_note_counts(struct consumer *consumer, const struct answer *counts);

/* Whether the consumer, which has handed back, is to wait for room before it consumes again. */
bool pace_must_rest(const struct consumer *consumer);

/* The prefetch to ask the broker for. */
uint16_t pace_window(const struct consumer *consumer);

/* The channel has ended. */
void pace_reset(struct consumer *consumer);

#endif
