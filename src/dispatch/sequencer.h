/* The rules of ordering, with no thread, clock or callback: its owner offers items and asks what
 * comes next. One thread uses it at a time, though any may read `counts`.
 *
 * A broker's deliveries can go back after their turn came. So an item stays "out" until its owner
 * says how it ended, and the number of one that went back is "owed": later ones wait for it again.
 * A number that the order has passed without handling it is "missed", and an item that brings it is
 * "late". Only a number that was handled makes a duplicate.
 */
#ifndef DISPATCH_SEQUENCER_H
#define DISPATCH_SEQUENCER_H

#include "core/timer.h"

#include <stdatomic.h>
#include <sys/queue.h>
#include <warren/ordering.h>

struct source;
struct place; /* One number of one source that is held, out or owed. */

struct sequencer {
    warren_ordering_options options; /* With the defaults filled in. */
    /* Under WARREN_GAP_WAIT it holds more than its limits allow, and reports that, for an owner who
     * cannot refuse an item and has a bound of its own. */
    bool never_refuses;
    bool keeps_late; /* Late items get a turn, at once. Otherwise they count as duplicates. */
    /* Optional. An item that has the number of a waiting one is a duplicate only if this says so.
     * Otherwise it is kept, in case the first is refused. */
    bool (*is_same)(const void *first, const void *second);
    /* Optional. Whether a duplicate needs no outcome but that of the first. */
    bool (*is_repeat)(const void *first, const void *second);
    bool has_failed;
    bool keeps_timeouts; /* See sequencer_keep_timeouts. */
    bool was_full;
    struct place *places;
    struct source *sources;
    const struct source *latest; /* Of the last offer. */
    TAILQ_HEAD(, source) idle;   /* Those without places, the longest idle first. */
    struct timer_heap turns;     /* The others, by when their next item or gap timeout is due. */
    struct {
        _Atomic uint64_t delivered, duplicates, skipped, late, held, held_bytes, sources;
    } counts;
};

struct offer {
    void *item;
    size_t size;
    const char *source;
    int64_t number;
};

enum offer_result {
    OFFER_TAKEN,      /* The sequencer has it. After any other result the owner still does. */
    OFFER_UNNUMBERED, /* To be passed on at once. */
    OFFER_DUPLICATE,
    OFFER_REPEATED, /* A duplicate that `is_repeat` of an item that has no outcome yet. */
    OFFER_CONFLICT, /* With `is_same`: two different items already have its number. */
    OFFER_FULL,
    OFFER_FAILED,
    OFFER_NO_MEMORY,
};

/* An item whose turn has come, or else a gap, whose `source` lives until the next call. */
struct turn {
    void *item;
    struct place *place; /* For sequencer_finish, sequencer_return or sequencer_refuse. */
    bool is_late;
    warren_gap gap;
};

/* `options` may be NULL. On failure there is nothing to clear. */
bool sequencer_init(struct sequencer *sequencer, const warren_ordering_options *options,
                    warren_error *error);

/* Forgets everything, and passes each item that it has, those that are out too, to `drop`. */
void sequencer_clear(struct sequencer *sequencer, void (*drop)(void *item));

enum offer_result sequencer_offer(struct sequencer *sequencer, const struct offer *offer,
                                  instant now);

/* False if nothing is due. Only gaps whose time ran out by `expired` count as timed out. */
bool sequencer_next(struct sequencer *sequencer, instant expired, struct turn *turn);

/* When sequencer_next will have something again, or NEVER. */
instant sequencer_deadline(const struct sequencer *sequencer);

/* The item that was out is done with. Returns a copy of it that came meanwhile, or NULL. */
void *sequencer_finish(struct sequencer *sequencer, struct place *place);

/* The item that was out was not dealt with, and is to come again. */
void sequencer_return(struct sequencer *sequencer, struct place *place, instant now);

/* The item that was out was not handled, and will not come again. Its number is missed. */
void sequencer_refuse(struct sequencer *sequencer, struct place *place, instant now);

/* Passes to `drop` all that it holds, and each item out that `is_recalled`. Expects them again. */
void sequencer_recall(struct sequencer *sequencer, bool (*is_recalled)(void *item),
                      void (*drop)(void *item), instant now);

/* Gives every gap its whole timeout again, after a time in which nothing could arrive. */
void sequencer_restart_timeouts(struct sequencer *sequencer, instant now);

/* Before a recall whose items come straight back. Until the owner clears `keeps_timeouts`, a
 * restart gives each gap only the time that it has left now, or `least_ms` if that is more. */
void sequencer_keep_timeouts(struct sequencer *sequencer, instant now, int64_t least_ms);

warren_ordering_stats sequencer_stats(const struct sequencer *sequencer);

#endif
