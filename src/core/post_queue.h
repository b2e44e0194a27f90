/* The queue through which threads hand work to one reader. Posting takes no lock, and wakes the
 * reader only if it sleeps. What does not say otherwise is for the reader's thread. */
#ifndef CORE_POST_QUEUE_H
#define CORE_POST_QUEUE_H

#include "core/clock.h"

#include <semaphore.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <warren/error.h>

/* Embedded in whatever it is about, and in one post queue at a time. */
struct work {
    alignas(uint64_t) struct work *next; /* A pointer to it has room for three flags. */
    void (*run)(struct work *work);
};

struct post_queue {
    atomic_uintptr_t posted; /* The newest work, with flags: the reader sleeps, or is gone. */
    struct work *collected;  /* Oldest first. */
    bool is_sleeping;
    int descriptor; /* Wakes the reader if it is not -1; else `wakeup` does. */
    bool shares_descriptor;
    unsigned fork_count; /* When it began to share. */
    sem_t wakeup;
    atomic_bool was_woken;           /* For ThreadSanitizer, which does not know sem_clockwait. */
    struct post_queue *next_to_wake; /* Belongs to the thread that has yet to wake the reader. */
};

void post_queue_init(struct post_queue *post_queue);
void post_queue_destroy(struct post_queue *post_queue);

/* Any thread. False if the post queue is closed: the work will not run. */
bool post_queue_post(struct post_queue *post_queue, struct work *work);

/* The same, and safe in a signal handler, since it never delays its wake-up. */
bool post_queue_post_now(struct post_queue *post_queue, struct work *work);

enum post_result { POST_REFUSED, POST_READER_AWAKE, POST_READER_ASLEEP };

/* Any thread that keeps the post queue alive. Posts without a wake-up. If the reader is asleep, the
 * poster must see to it that one of the next two functions is called. */
enum post_result post_queue_post_silently(struct post_queue *post_queue, struct work *work);

/* Any thread. Wakes the reader if it is asleep and has work. */
void post_queue_wake_if_needed(struct post_queue *post_queue);

/* Any thread. If the reader is asleep, takes the work that was posted silently, oldest first. */
struct work *post_queue_steal(struct post_queue *post_queue);

/* Any thread. Whether work was posted that the reader has not collected. */
bool post_queue_has_posts(const struct post_queue *post_queue);

/* Any thread. The same, and the reader is asleep. */
bool post_queue_has_silent_posts(const struct post_queue *post_queue);

/* For a thread that will not block. Between these two its posts wake nobody, so that a reader wakes
 * once, to a whole batch, and not to its first item. The second returns whether it woke any. */
void post_queue_batch_wakeups(void);
bool post_queue_flush_wakeups(void);

/* Starts the next batch, unless one is under way. False if there is nothing to do. */
bool post_queue_collect(struct post_queue *post_queue);

/* Runs the next work of the batch. False at its end. */
bool post_queue_run_next(struct post_queue *post_queue);

/* Makes `work` the next of the batch. It lets one post stand for many steps, between which the
 * reader can stop or run a timer. */
static inline void post_queue_push_front(struct post_queue *post_queue, struct work *work) {
    work->next = post_queue->collected;
    post_queue->collected = work;
}

/* Refuses further work, and runs all that was accepted. The reader does nothing more after it. */
void post_queue_close(struct post_queue *post_queue);

/* Sleeps until there is work or `deadline` passes. */
void post_queue_wait(struct post_queue *post_queue, instant deadline);

/* For a reader that sleeps in an event loop: from here on, the descriptor wakes it. */
bool post_queue_use_descriptor(struct post_queue *post_queue, warren_error *error);

/* The same with another's eventfd, for a post queue that has none. -1 ends that. */
void post_queue_share_descriptor(struct post_queue *post_queue, int descriptor);

/* Asks for the descriptor to turn readable on the next post. False if there is work already. */
bool post_queue_sleep(struct post_queue *post_queue);

/* The same, but it leaves the work that was posted silently for another thread to steal. */
bool post_queue_sleep_despite_silent_posts(struct post_queue *post_queue);

/* Like post_queue_sleep, but with work waiting it turns the descriptor readable now. */
void post_queue_sleep_or_wake(struct post_queue *post_queue);

/* Ends the reader's sleep, if it sleeps, and leaves the descriptor unreadable. */
void post_queue_wake_up(struct post_queue *post_queue);

#endif
