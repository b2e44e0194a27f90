/* Keeps a quorum queue from dropping a consumer's messages. The I/O thread owns it.
 *
 * Such a queue counts each return of a message, whatever the cause, and drops the message at its
 * delivery limit. A policy can set that limit as low as 0, and a client cannot read it. So instead
 * of returning a message, the consumer publishes a copy to the same queue and acknowledges the
 * original. The copy's count starts again from 0. It does the same with a message that arrives with
 * a count, so that the next failure cannot drop it.
 *
 * A copy goes to the tail. Where the order matters, the consumer therefore rotates the queue: it
 * copies every later message too, until its first copy arrives. */
#ifndef CHANNEL_DELIVERY_LIMIT_H
#define CHANNEL_DELIVERY_LIMIT_H

#include "channel/receipt.h"

/* A listener assumes the worst limit that leaves room for one failure. Where a copy does harm, it
 * assumes room for one return as well. */
enum { ASSUMED_LIMIT = 1, ASSUMED_LIMIT_IN_PLACE = 2 };

struct consumer;

struct delivery_limit {
    /* Set by the owner before consumer_start. */
    bool applies;     /* The queue is, or may be, a quorum queue. */
    bool is_quorum;   /* As stated, asked, or shown by a delivery's count. */
    bool asks_type;   /* The first declaration is passive, or states no type. */
    bool keeps_order; /* The order matters, and no other consumer shares the messages. */
    bool is_stated;   /* The user has given `assumed`. */
    uint64_t assumed; /* The least that the queue's limit is taken to be. At least 1. */

    bool has_asked;
    bool may_not_copy; /* The broker has refused the user that permission. */
    bool has_warned;
    bool is_shared;         /* At the latest count, other consumers were receiving too. */
    bool is_too_long;       /* The consumer is closing, and has no time to rotate the queue. */
    bool has_rotated;       /* The present rotation has sent a copy. */
    uint64_t last_near_tag; /* The latest delivery that cannot go back in place. */
    int64_t rotation;       /* The id of the latest rotation: its start, in microseconds. */
    instant rotates_until;  /* 0 while there is no rotation. */
};

/* Whether the owner counts on messages keeping their place, which repeated returns would end. */
static inline bool delivery_limit_endangers_order(const struct delivery_limit *limit) {
    return limit->is_quorum && (limit->keeps_order || limit->assumed > ASSUMED_LIMIT);
}

/* ---- The queue's type ---- */

bool delivery_limit_must_ask_type(const struct consumer *consumer);

/* Declares the queue once more, as a classic one. The broker agrees silently if it is one, and
 * closes the channel if not. The caller releases the arguments, which are NULL without memory. For
 * a queue that Warren does not declare, it is the query of queue_type.h. */
struct command delivery_limit_type_question(const struct consumer *consumer);

/* `error` is NULL if the broker agreed. Returns false if it is an error of some other kind. */
bool delivery_limit_note_type(struct consumer *consumer, const warren_error *error);

/* ---- Copying ---- */

/* Restores what a copy's header says of the original. Returns whether the arrival must be replaced
 * by a copy before anyone handles it. */
bool delivery_limit_note_arrival(struct consumer *consumer, struct arrival *arrival);

/* Whether the broker might drop the delivery if it got it back, now or after one more failure. */
bool delivery_limit_needs_copy(const struct consumer *consumer, const struct arrival *arrival,
                               enum settlement settlement);

/* How often the queue has had the delivery back. */
uint64_t delivery_limit_returns(const struct arrival *arrival);

enum copy_target {
    COPY_TO_QUEUE,
    COPY_TO_RETRY_QUEUE, /* Its own queue is full. A retry queue waits for room there. */
    COPY_NOWHERE,
};

/* Publishes a copy, and acknowledges `receipt` after the confirm. If the queue does not take it,
 * unpacker_note_refusal follows. Returns false if there is no way to send one. */
bool delivery_limit_send_copy(struct consumer *consumer, struct receipt *receipt,
                              const struct arrival *arrival, enum copy_target target);

/* A copy has failed. Returns where to try next. */
enum copy_target delivery_limit_note_failure(struct consumer *consumer, const warren_error *error);

/* Whether only a rotation can keep the order of what a hand-back would return. */
bool delivery_limit_needs_rotation(const struct consumer *consumer);

/* Around a hand-back, which starts that rotation. */
void delivery_limit_begin_hand_back(struct consumer *consumer);
void delivery_limit_end_hand_back(struct delivery_limit *limit);

bool delivery_limit_is_rotating(const struct delivery_limit *limit);

/* The channel has ended. */
void delivery_limit_reset(struct delivery_limit *limit);

#endif
