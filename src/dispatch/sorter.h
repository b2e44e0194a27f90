/* A sequencer at work on a process: it reads messages' numbers, times the gaps and reports them.
 * The control thread owns it. A standalone ordering and an ordered listener each embed one. */
#ifndef DISPATCH_SORTER_H
#define DISPATCH_SORTER_H

#include "dispatch/process.h"
#include "dispatch/sequencer.h"

struct sorter;

struct sorter_type {
    /* A gap may have timed out: calls sorter_run with `expired`, unless this is no time for it. */
    void (*review)(struct sorter *sorter, instant expired);
    /* An item's turn has come. `take` runs with the lock held, and then `pass_on` without it. If
     * that returns false the run ends, and the rest waits for the next one. */
    void (*take)(struct sorter *sorter, const struct turn *turn);
    bool (*pass_on)(struct sorter *sorter, void *item);
    void (*drop)(void *item);
    /* These keep its owner in memory while it has work in the post queue. */
    void (*ref)(struct sorter *sorter);
    void (*release)(struct sorter *sorter);
};

struct sorter {
    const struct sorter_type *type;
    warren_process *process;        /* Borrowed. Set before the first offer. */
    const struct wait_group *owner; /* Once it is closed, nothing more is passed on or reported. */
    pthread_mutex_t *lock; /* Optional: guards the sequencer, if other threads use that too. */
    struct sequencer sequencer;
    bool is_running;
    atomic_bool is_review_posted;
    instant expired_at;
    struct timer timer;
    struct work review;
    struct work close;
    atomic_bool is_closing;
    char failure[WARREN_ERROR_MESSAGE_SIZE]; /* The gap that it failed on. */
};

bool sorter_init(struct sorter *sorter, const struct sorter_type *type,
                 const struct wait_group *owner, const warren_ordering_options *options,
                 warren_error *error);

/* Any thread, after `owner` was closed: has the control thread drop all that it holds. */
void sorter_close(struct sorter *sorter);

enum { SORTER_DIGITS_SIZE = sizeof "-9223372036854775808" };

/* Fills in all of the offer but its item. The source may point into `digits`. It may call the
 * user's function, so the lock must not be held. */
void sorter_read_number(const struct sorter *sorter, warren_message *message, struct offer *offer,
                        char digits[SORTER_DIGITS_SIZE]);

/* Passes on all that is in order, and meets the gaps that are over a limit or were timed out by
 * `expired`, which is 0 for none. Inside a run it leaves that to the outer one. */
void sorter_run(struct sorter *sorter, instant expired);

/* Any thread. Has the type's `review` run after the work that is in the post queue now. */
void sorter_review_soon(struct sorter *sorter);

#endif
