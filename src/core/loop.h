/* A node's I/O thread: libevent, an inbox, timers, and deferred calls for the end of each turn.
 * That thread owns all of it, and never blocks or runs a user's code. */
#ifndef CORE_LOOP_H
#define CORE_LOOP_H

#include "core/inbox.h"
#include "core/timer.h"

#include <pthread.h>
#include <sys/queue.h>

/* Work that many events in one turn ask for and that is done once. Zero it and fill in `run`. */
struct deferred_call {
    void (*run)(struct deferred_call *deferred);
    TAILQ_ENTRY(deferred_call) link;
    struct deferred_list *list; /* Where it waits, or NULL. */
};

TAILQ_HEAD(deferred_list, deferred_call);

struct loop {
    struct event_base *base;
    struct inbox inbox;
    struct timer_heap timers;
    struct deferred_list deferred_calls;
    struct deferred_list writes;
    struct event *wakeup;
    struct event *timer_event;
    instant timer_due;
    unsigned gentle_turns; /* Left until the thread wakes promptly again, or 0 if it does. */
    pthread_t thread;
    struct work stop;
    bool stopping;
};

/* The owner's thread. On failure there is nothing to stop or destroy. */
bool loop_start(struct loop *loop, warren_error *error);

/* The owner's thread. Runs what was posted, refuses more and ends the thread. Every event on
 * `base` must have been freed by then. */
void loop_stop(struct loop *loop);

/* Any thread, once nobody can post any more. */
void loop_destroy(struct loop *loop);

/* Any thread. False if the loop has stopped. */
static inline bool loop_post(struct loop *loop, struct work *work) {
    return inbox_post(&loop->inbox, work);
}

/* Any other thread: runs `function` on the loop and waits for it. False if the loop has stopped. */
bool loop_call(struct loop *loop, void (*function)(void *argument), void *argument);

/* Runs the deferred call before the loop next sleeps. */
void loop_defer(struct loop *loop, struct deferred_call *deferred);

/* The same, but after all other deferred calls, so that one write carries what they produce. */
void loop_defer_write(struct loop *loop, struct deferred_call *deferred);

void deferred_cancel(struct deferred_call *deferred);

/* Call first in a libevent callback that has much to do, to spare posters a needless wake-up. */
static inline void loop_note_awake(struct loop *loop) {
    inbox_wake_up(&loop->inbox);
}

#endif
