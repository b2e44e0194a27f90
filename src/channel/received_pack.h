/* What unpacker.c and unpacker_return.c share. The I/O thread owns it. */
#ifndef CHANNEL_RECEIVED_PACK_H
#define CHANNEL_RECEIVED_PACK_H

#include "channel/delivery_limit.h"
#include "channel/unpacker.h"

/* A rejected part is safe only once the broker has the pack's `ending`. A skipped part was done
 * before the pack last went back to its queue, or is in another pack now. A moving part is in
 * another pack that the broker has not confirmed. */
enum part_state {
    PART_NEW,
    PART_RETURNED,
    PART_HELD,
    PART_MOVING,
    PART_REJECTED,
    PART_DONE,
    PART_SKIPPED,
};

/* A pack, or a plain message that is its own one part. */
struct received_pack {
    struct receipt whole;
    struct arrival arrival;
    size_t count;
    size_t next; /* No earlier part waits. */
    size_t waiting;
    size_t held;
    size_t set_aside;        /* The parts that waited when a copy began to replace it. */
    enum copy_target target; /* For the next such copy. */
    enum settlement ending;  /* For when all its parts are settled. */
    bool is_returned;        /* The broker has had it back, and return_check.h keeps it. */
    bool is_splitting;       /* It has moving parts, which together count as one in `held`. */
    instant done_at;         /* Of the latest part. */
    uint8_t *states;
    TAILQ_ENTRY(received_pack) link;
    uint32_t offsets[];
};

static inline bool received_pack_is_waiting(const void *received, size_t part) {
    return ((const struct received_pack *)received)->states[part] < PART_HELD;
}

static inline bool received_pack_is_begun(const struct received_pack *received) {
    return received->waiting < received->count;
}

/* NULL without memory. It is in no list yet. */
struct received_pack *received_pack_new(const struct arrival *arrival);

/* Adds the latest arrival to the unpacker, without offering it. NULL without memory. */
struct received_pack *received_pack_add(struct consumer *consumer, const struct arrival *arrival);

/* Settles the delivery with the broker, and frees it. */
void received_pack_finish(struct consumer *consumer, struct received_pack *received,
                          enum settlement settlement);

/* The parts whose state is `least` or later are skipped if the pack comes again. */
void received_pack_remember_progress(struct consumer *consumer,
                                     const struct received_pack *received, enum part_state least);

/* The moving parts become skipped, after the confirm, or returned. This may free the pack. */
void received_pack_end_split(struct consumer *consumer, struct received_pack *received,
                             enum part_state state);

/* The owner has returned a plain message of a queue that may count that. */
void received_pack_return_plain(struct consumer *consumer, struct received_pack *received,
                                enum settlement settlement);

#endif
