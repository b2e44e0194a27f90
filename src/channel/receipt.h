/* An unsettled delivery. The I/O thread owns all of it but the atomics. */
#ifndef CHANNEL_RECEIPT_H
#define CHANNEL_RECEIPT_H

#include "transport/transport.h"

enum claim { CLAIM_OPEN, CLAIM_TAKEN, CLAIM_RECALLED };

/* Embedded in whatever the consumer's owner makes of the delivery. Zero it. */
struct receipt {
    /* A handler's thread takes the delivery or the consumer recalls it, whichever comes first. So
     * one that waits behind a stuck handler can still go back, and a stale one never runs. */
    _Atomic(enum claim) claim;
    /* It is taken, but waits to be tried again, so a hand-back includes it. Whoever clears this has
     * the delivery: the handler's thread for the next try, or the consumer. */
    atomic_bool is_between_tries;
    bool is_held;   /* Its tag belongs to the present channel. */
    bool is_packed; /* It came as a part of a pack, whose tag all parts share. */
    /* The broker redelivered it, and not because this consumer had returned it. */
    bool may_follow_crash;
    uint16_t part;             /* Its place in `received`. */
    uint16_t lowered_prefetch; /* What the byte limit allowed when it arrived, or 0. */
    uint32_t size;             /* What it counts against the byte limit. A part counts nothing. */
    uint64_t tag;
    instant arrived_at;             /* Up to a quarter of a second early. */
    int64_t offset;                 /* In a stream. */
    struct received_pack *received; /* What it came out of, while it is held; or NULL. */
    struct confirmed_publish
        *pending; /* What must be confirmed before it is acknowledged, or NULL. */
    TAILQ_ENTRY(receipt) link;
};

TAILQ_HEAD(receipt_list, receipt);

static inline bool settlement_returns(enum settlement settlement) {
    return settlement == SETTLE_REQUEUE || settlement == SETTLE_HAND_BACK;
}

/* Any thread. False if the consumer has recalled the delivery. */
static inline bool receipt_claim(struct receipt *receipt) {
    enum claim open = CLAIM_OPEN;
    return atomic_compare_exchange_strong(&receipt->claim, &open, CLAIM_TAKEN);
}

#endif
