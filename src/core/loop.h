/*
 * A node's I/O thread and its event loop: libevent, a post queue, timers and deferred calls. That
 * thread owns all of this state. It never blocks and never runs user code. A turn is one iteration
 * of the loop.
 */
#ifndef CORE_LOOP_H
#define CORE_LOOP_H

#include "core/fork.h"
#include "core/post_queue.h"
#include "core/timer.h"

#include <pthread.h>
#include <sys/queue.h>

/* A call that runs once at the end of the turn, however often it was requested. Zero it and fill in
 * `run`. */
struct deferred_call {
    void (*run)(struct deferred_call *deferred);
    TAILQ_ENTRY(deferred_call) link;
    struct deferred_list *list; /* The list that it is queued in, or NULL. */
};

TAILQ_HEAD(deferred_list, deferred_call);

struct loop {
    struct event_base *base;
    unsigned fork_count;
    struct post_queue post_queue;
    struct timer_heap timers;
    struct deferred_list deferred_calls;
    struct deferred_list writes;
    struct event *wakeup;
    struct event *timer_event;
    instant timer_due;
    unsigned batch_policy_turns; /* Turns left under SCHED_BATCH, or 0 if it is not in use. */
    pthread_t thread;
    struct work stop;
    bool stopping;
};

/* Call it on the owner's thread. After a failure there is nothing to stop or destroy. */
bool loop_start(struct loop *loop, warren_error *error);

/* Call it on the owner's thread, after freeing every event on `base`. Runs the work already posted,
 * refuses more, and ends the I/O thread. */
void loop_stop(struct loop *loop);

/* Any thread may call this, once nothing can post to the loop any more. */
void loop_destroy(struct loop *loop);

static inline bool loop_is_inherited(const struct loop *loop) {
    return loop->fork_count != fork_count;
}

/* Any thread may call this. Returns false if the loop has stopped, or was inherited by a fork. */
static inline bool loop_post(struct loop *loop, struct work *work) {
    return !loop_is_inherited(loop) && post_queue_post(&loop->post_queue, work);
}

/* Runs `function` on the I/O thread and waits for it, so call it from another thread. Returns false
 * if the loop has stopped. */
bool loop_call(struct loop *loop, void (*function)(void *argument), void *argument);

/* Runs the deferred call before the loop next sleeps. */
void loop_defer(struct loop *loop, struct deferred_call *deferred);

/* Like loop_defer, but runs after all other deferred calls, so that one write sends all their
 * output. */
void loop_defer_write(struct loop *loop, struct deferred_call *deferred);

void deferred_cancel(struct deferred_call *deferred);

/* Call this first in a libevent callback that has much to do. Threads that post meanwhile then skip
 * the system call that wakes the loop. */
static inline void loop_note_awake(struct loop *loop) {
    post_queue_wake_up(&loop->post_queue);
}

#endif
