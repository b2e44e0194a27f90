/* The queue through which threads hand work to one reader. Posting takes no lock, and wakes the
 * reader only if it sleeps. What does not say otherwise is for the reader's thread. */
#ifndef CORE_INBOX_H
#define CORE_INBOX_H

#include "core/clock.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <warren/error.h>

/* Embedded in whatever it is about, and in one inbox at a time. */
struct work {
    struct work *next;
    void (*run)(struct work *work);
};

struct inbox {
    _Atomic(struct work *) posted; /* Newest first, or a mark: the reader sleeps, or is gone. */
    struct work *collected;        /* Oldest first. */
    bool is_sleeping;
    int descriptor; /* Wakes the reader if it is not -1; else `wakeup` does. */
    sem_t wakeup;
    struct inbox *next_to_wake; /* Belongs to the thread that has yet to wake the reader. */
};

void inbox_init(struct inbox *inbox);
void inbox_destroy(struct inbox *inbox);

/* Any thread, and safe in a signal handler. False if the inbox is closed: the work will not run. */
bool inbox_post(struct inbox *inbox, struct work *work);

/* Any thread. Whether work was posted that the reader has not collected. */
bool inbox_has_posts(const struct inbox *inbox);

/* For a thread that never blocks. From here on its posts wake nobody until it calls
 * inbox_flush_wakeups, so that a reader wakes once, to a whole batch, and not to its first item. */
void inbox_batch_wakeups(void);
void inbox_flush_wakeups(void);

/* Starts the next batch, unless one is under way. False if there is nothing to do. */
bool inbox_collect(struct inbox *inbox);

/* Runs the next work of the batch. False at its end. */
bool inbox_run_next(struct inbox *inbox);

/* Makes `work` the next of the batch. It lets one post stand for many steps, between which the
 * reader can stop or run a timer. */
static inline void inbox_push_front(struct inbox *inbox, struct work *work) {
    work->next = inbox->collected;
    inbox->collected = work;
}

/* Refuses further work, and runs all that was accepted. The reader does nothing more after it. */
void inbox_close(struct inbox *inbox);

/* Sleeps until there is work or `deadline` passes. */
void inbox_wait(struct inbox *inbox, instant deadline);

/* For a reader that sleeps in an event loop: from here on, the descriptor wakes it. */
bool inbox_use_descriptor(struct inbox *inbox, warren_error *error);

/* Asks for the descriptor to turn readable on the next post. False if there is work already. */
bool inbox_sleep(struct inbox *inbox);

/* The same, but with work waiting it turns the descriptor readable now. */
void inbox_sleep_or_wake(struct inbox *inbox);

/* Ends the reader's sleep, if it sleeps, and leaves the descriptor unreadable. */
void inbox_wake_up(struct inbox *inbox);

#endif
