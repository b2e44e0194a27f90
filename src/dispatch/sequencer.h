/* The rules of ordering, with no thread, clock or callback: its owner offers items and asks what
 * comes next. It belongs to one thread, though any may read `counts`.
 *
 * A broker's deliveries can go back after their turn came. So an item stays "out" until its owner
 * says how it ended, and the number of one that went back is "owed": later ones wait for it again.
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
    bool has_failed;
    bool was_full;
    struct place *places;
    struct source *sources;
    const struct source *latest; /* Of the last offer. */
    TAILQ_HEAD(, source) idle;   /* Those without places, the longest idle first. */
    struct timer_heap turns;     /* The others, by when they next have something to say. */
    struct {
        _Atomic uint64_t delivered, duplicates, skipped, held, held_bytes, sources;
    } counts;
};

struct offer {
    void *item;
    size_t size;
    const char *source;
    int64_t number;
};

enum verdict {
    VERDICT_TAKEN,      /* The sequencer has it. After any other verdict the owner still does. */
    VERDICT_UNNUMBERED, /* To be passed on at once. */
    VERDICT_DUPLICATE,
    VERDICT_FULL,
    VERDICT_FAILED,
    VERDICT_NO_MEMORY,
};

/* An item whose turn has come, or else a gap, whose `source` lives until the next call. */
struct turn {
    void *item;
    struct place *place; /* For sequencer_finish or sequencer_return. */
    warren_gap gap;
};

/* `options` may be NULL. On failure there is nothing to clear. */
bool sequencer_init(struct sequencer *sequencer, const warren_ordering_options *options,
                    warren_error *error);

/* Forgets everything, and passes each item that it has, those that are out too, to `drop`. */
void sequencer_clear(struct sequencer *sequencer, void (*drop)(void *item));

enum verdict sequencer_offer(struct sequencer *sequencer, const struct offer *offer, instant now);

/* False if nothing is due. Only gaps whose time ran out by `expired` count as timed out. */
bool sequencer_next(struct sequencer *sequencer, instant expired, struct turn *turn);

/* When sequencer_next will have something again, or NEVER. */
instant sequencer_deadline(const struct sequencer *sequencer);

/* The item that was out is done with. Returns a copy of it that came meanwhile, or NULL. */
void *sequencer_finish(struct sequencer *sequencer, struct place *place);

/* The item that was out was not dealt with, and is to come again. */
void sequencer_return(struct sequencer *sequencer, struct place *place, instant now);

/* All that it has went back to where it came from, but for the items out that `has_started`.
 * Passes the others to `drop`, and expects them again. */
void sequencer_recall(struct sequencer *sequencer, bool (*has_started)(void *item),
                      void (*drop)(void *item), instant now);

/* Gives every gap its whole timeout again, after a time in which nothing could arrive. */
void sequencer_restart_timeouts(struct sequencer *sequencer, instant now);

warren_ordering_stats sequencer_stats(const struct sequencer *sequencer);

#endif
