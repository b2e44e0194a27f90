/* A record at the broker that outlasts the program which made it. The I/O thread owns it.
 *
 * A mark is an empty queue, SPACE.crash.v2.DIGEST.SLOT. Its owner consumes it exclusively, and
 * deletes it when the work is done. So a mark with no consumer is abandoned: its owner died first.
 * Nothing is published, which in a memory alarm would stall the very consumer that could end it. */
#ifndef ENDPOINTS_RECEIVE_CRASH_MARK_H
#define ENDPOINTS_RECEIVE_CRASH_MARK_H

#include "channel/node.h"
#include "endpoints/receive/digest.h"

struct crash_mark;

/* What the last count found, from slot 1 up to the first that is free. */
struct crash_count {
    uint32_t abandoned_slots; /* A bit for each. */
    unsigned abandoned;
    bool has_live_owner; /* Another worker holds a slot. */
    bool has_failed;     /* The broker refused, or did not answer in time. */
};

/* New, and counting. `notify` runs whenever the mark stops being busy, and never from inside one of
 * these functions. With `poison_from` abandoned marks or more, the count gives their owners longer
 * to reconnect and delete them. NULL without memory or a channel. */
struct crash_mark *crash_mark_new(warren_node *node, const char digest[DIGEST_TEXT_SIZE],
                                  unsigned poison_from, struct deferred_call *notify);

bool crash_mark_is_busy(const struct crash_mark *mark);
struct crash_count crash_mark_count(const struct crash_mark *mark);

/* After the count: takes the first free slot. A lost connection gives it up again. */
void crash_mark_take(struct crash_mark *mark);
bool crash_mark_is_held(const struct crash_mark *mark);

/* Deletes its own slot, if it has one, and `other_slots`. Then the mark can only be freed. */
void crash_mark_delete(struct crash_mark *mark, uint32_t other_slots);

/* Also deletes its own slot. Deletions go on afterwards, after a reconnect if need be. `mark` may
 * be NULL. */
void crash_mark_free(struct crash_mark *mark);

/* Like crash_mark_free, but it also deletes `known_slots`, counts again, and deletes the other
 * abandoned marks. That count looks past a few free slots, since a worker may have died after the
 * slots before its own were deleted. */
void crash_mark_free_with_abandoned(struct crash_mark *mark, uint32_t known_slots);

/* Deletes slots that an earlier count found abandoned. Without memory or a channel, they expire. */
void crash_marks_delete(warren_node *node, const char digest[DIGEST_TEXT_SIZE], uint32_t slots);

#endif
