/*
 * Lets a thread that would sleep until the loop wakes it run the loop's turns itself. A lone call
 * then changes threads at neither end. The thread holds the loop only for a turn, and never while
 * it sleeps or runs user code. So the I/O thread can always serve heartbeats and deadlines.
 */
#ifndef CORE_LOOP_BORROW_H
#define CORE_LOOP_BORROW_H

#include "core/loop.h"

/* Like loop_post, for work that any thread may run. Within a submit_batch for this loop, or in a
 * borrowed turn of it, it does not wake the I/O thread. */
bool loop_submit(struct loop *loop, struct work *work);

/* The same for a thread that holds none of Warren's locks. It may run a turn before it returns. */
bool loop_submit_or_run(struct loop *loop, struct work *work);

/* Like loop_submit, for any thread that calls loop_wait next, unless the work has run by then. */
bool loop_submit_before_wait(struct loop *loop, struct work *work);

/*
 * Like post_queue_wait, but first runs what this thread has submitted. If no other thread does so,
 * it then polls the sockets of `loop` and runs its turns. `loop` may be NULL, and must otherwise
 * stay in memory. Hold no lock that a turn may take.
 */
void loop_wait(struct loop *loop, struct post_queue *post_queue, instant deadline);

/* Returns the loop whose turn the calling thread is running for its I/O thread, or NULL. */
struct loop *loop_borrowed(void);

/* For a function that runs a program's destructors. If a turn has interrupted one of the program's
 * calls, that may hold a lock which they take. So the I/O thread then runs it, a little later. */
void loop_run_destructor(void (*function)(void *argument), void *argument);

/* What a control thread's callbacks have submitted and nobody has run. It runs when the thread
 * waits or the batch is due. If a callback takes long, the I/O thread runs it within 1 ms. */
struct submit_batch {
    struct loop *loop;
    struct submit_batch *outer;
    unsigned count;
    instant opened;       /* When the thread woke, or ended the batch before. */
    instant first_at;     /* Of the first submission. */
    bool follows_several; /* The last batch had more than one submission. */
    bool is_runner;       /* It has set the loop's `has_runner`. */
    bool is_bypassed; /* The last batch had to wait for a callback, so this one wakes the loop. */
};

/* These nest, on the thread that runs the callbacks. Zero the batch once. `loop` may be NULL. */
void submit_batch_enter(struct submit_batch *batch, struct loop *loop);
void submit_batch_leave(struct submit_batch *batch);

/* Before a callback, if the batch is not empty: ends it if it is large or old enough. */
void submit_batch_check(struct submit_batch *batch);

/* loop_wait, between callbacks. */
void submit_batch_wait(const struct submit_batch *batch, struct post_queue *post_queue,
                       instant deadline);

#endif
