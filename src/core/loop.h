/* A node's I/O thread: libevent, an inbox, alarms, and chores for the end of each turn.
 * That thread owns all of it, and never blocks or runs a user's code. */
#ifndef CORE_LOOP_H
#define CORE_LOOP_H

#include "core/alarm.h"
#include "core/inbox.h"

#include <pthread.h>
#include <sys/queue.h>

/* Work that many events in one turn ask for and that is done once. Zero it and fill in `run`. */
struct chore {
    void (*run)(struct chore *chore);
    TAILQ_ENTRY(chore) link;
    struct chore_list *list; /* Where it waits, or NULL. */
};

TAILQ_HEAD(chore_list, chore);

struct loop {
    struct event_base *base;
    struct inbox inbox;
    struct alarms alarms;
    struct chore_list chores;
    struct chore_list writes;
    struct event *bell;
    struct event *timer;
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

/* Runs the chore before the loop next sleeps. */
void loop_defer(struct loop *loop, struct chore *chore);

/* The same, but after all other chores, so that one write carries what they produce. */
void loop_defer_write(struct loop *loop, struct chore *chore);

void chore_cancel(struct chore *chore);

/* Call first in a libevent callback that has much to do, to spare posters a needless wake-up. */
static inline void loop_note_awake(struct loop *loop) {
    inbox_wake_up(&loop->inbox);
}

#endif
