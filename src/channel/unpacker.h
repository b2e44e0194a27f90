/* The packs that a consumer holds. Their parts go to its owner one by one, no more at once than the
 * prefetch, and a pack is acknowledged when all its parts are settled. The I/O thread owns it.
 *
 * A plain message is kept here too, as a pack of one, while the owner does not hold it and the
 * broker has not got it back. */
#ifndef CHANNEL_UNPACKER_H
#define CHANNEL_UNPACKER_H

#include "channel/pack_progress.h"
#include "channel/receipt.h"
#include "transport/pack.h"

struct consumer;

struct unpacker {
    TAILQ_HEAD(received_pack_list, received_pack) packs; /* By tag. */
    size_t waiting;                                      /* Parts that the owner has not got. */
    struct received_pack *offered; /* With `offered_part`: what the owner is being given. */
    uint16_t offered_part;
    size_t copying;     /* Those that wait for the confirm of a copy: see delivery_limit.h. */
    bool is_collecting; /* What is returned stays until unpacker_give_back, to go in order. */
    struct deferred_call feed;
    struct pack_progress progress;
};

void unpacker_init(struct unpacker *unpacker);

/* A plain message waits its turn too, if parts are ahead of it or have filled the prefetch. */
static inline bool unpacker_wants(const struct unpacker *unpacker, const struct arrival *arrival,
                                  bool is_full) {
    return unpacker->waiting || is_pack(arrival->message) ||
           (is_full && !TAILQ_EMPTY(&unpacker->packs));
}

void unpacker_add(struct consumer *consumer, const struct arrival *arrival);

/* Instead of unpacker_add: replaces the arrival by a copy, or adds it if that fails. */
void unpacker_replace(struct consumer *consumer, const struct arrival *arrival);

/* Takes over a plain delivery that its owner returns, if the queue would count that. */
bool unpacker_take_back(struct consumer *consumer, struct receipt *receipt,
                        enum settlement settlement);

/* The broker has refused the copy that `whole` waited for. */
void unpacker_note_refusal(struct consumer *consumer, struct receipt *whole,
                           const warren_error *error);

/* Frees what went back under a return check, but sends copies of what is `missing`. */
void unpacker_finish_check(struct consumer *consumer, size_t missing);

/* The message that the broker delivered: the pack, if `arrival` is a part that is being offered. */
const warren_message *unpacker_whole_message(const struct unpacker *unpacker,
                                             const struct arrival *arrival);

/* Ties the receipt to the part that is being offered. */
void unpacker_hold(struct unpacker *unpacker, struct receipt *receipt);

/* A part that is requeued or handed back comes again from here, since the broker could only take
 * the whole pack. For the same reason, a part that is rejected has its whole pack rejected, once
 * the other parts are settled. */
void unpacker_settle(struct consumer *consumer, struct receipt *receipt,
                     enum settlement settlement);

/* Offers more parts if there is room, or gives packs back if the consumer takes no more. */
void unpacker_review(struct consumer *consumer);

/* Requeues the packs of which the owner holds no part. Nothing is being delivered. */
void unpacker_give_back(struct consumer *consumer);

bool unpacker_holds(const struct unpacker *unpacker, uint64_t tag);

/* Whether any part waits, of a delivery with a tag up to `tag`. */
bool unpacker_has_waiting(const struct unpacker *unpacker, uint64_t tag);

/* Whether it holds a delivery with a lower tag. */
bool unpacker_precedes(const struct unpacker *unpacker, uint64_t tag);

/* The deliveries of which the owner has had no part. */
size_t unpacker_count_unbegun(const struct unpacker *unpacker);

enum pack_filter {
    PACKS_ALL,
    PACKS_BEGUN,   /* Some parts wait, and some do not. */
    PACKS_RUNNING, /* Some parts wait, and the owner holds some. */
    PACKS_RESTING, /* Some parts wait, and the owner holds none. */
};

/* When the oldest of those packs arrived, or NEVER. */
instant unpacker_oldest(const struct unpacker *unpacker, enum pack_filter filter);

/* The channel has ended, and the owner holds no part. */
void unpacker_clear(struct consumer *consumer);

#endif
