/* Runs a loop's turns on a waiting thread. Each thread owns its submit_batch. */
#include "core/loop_borrow.h"

#include "core/container.h"
#include "core/conversation.h"
#include "core/thread.h"

#include <stdlib.h>

enum {
    TURN_STACK_SIZE = 128 << 10, /* Ample for a TLS handshake. */
    MOST_TURNS = 8,              /* In a row. The I/O thread takes the rest. */
    FULL_BATCH = 128,
    CHECK_EVERY = 8,
    MOST_BATCH = 4 * FULL_BATCH, /* One callback submits so much that a second thread pays. */
    BATCH_NS = 100 * NS_PER_US,
    /* If a batch grows more slowly, its callbacks are worth more than a change of threads. */
    SLOW_SUBMISSION_NS = 10 * NS_PER_US,
    FLUSH_NS = NS_PER_MS,
};

static _Thread_local struct loop *borrowed;
static _Thread_local struct submit_batch *current_batch;
static _Thread_local bool is_between_callbacks;

struct loop *loop_borrowed(void) {
    return borrowed;
}

struct delegated {
    struct work work;
    void (*function)(void *argument);
    void *argument;
};

static void run_delegated(struct work *work) {
    const struct delegated delegated = *CONTAINER_OF(work, struct delegated, work);
    free(work);
    delegated.function(delegated.argument);
}

void loop_run_destructor(void (*function)(void *argument), void *argument) {
    struct delegated *delegated =
        borrowed && !is_between_callbacks ? malloc(sizeof *delegated) : NULL;
    if (delegated) {
        *delegated = (struct delegated){{.run = run_delegated}, function, argument};
        if (loop_post(borrowed, &delegated->work))
            return;
    }
    free(delegated);
    function(argument);
}

/* ---- Turns ---- */

static bool may_borrow(const struct loop *loop) {
    return !borrowed && !loop_is_inherited(loop) && thread_has_stack_room(TURN_STACK_SIZE);
}

/* Under load the I/O thread does better, since it can let work build up into large writes. Without
 * sockets there is nothing to write. */
static bool is_left_to_io_thread(const struct loop *loop) {
    return loop->is_busy && loop->sockets.count;
}

/* Call it with the lock held. `events` may be NULL. */
static void run_turn(struct loop *loop, const struct socket_events *events) {
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    warren_conversation *conversation = conversation_swap(NULL);
    borrowed = loop;
    if (events)
        socket_set_dispatch(&loop->sockets, events);
    unsigned work_done = 0;
    for (struct work *work = post_queue_steal(&loop->post_queue); work; work_done++) {
        struct work *next = work->next;
        work->run(work);
        work = next;
    }
    if (work_done >= BUSY_TURN_WORK && loop->sockets.count)
        loop->is_busy = true;
    loop_finish_turn(loop);
    borrowed = NULL;
    conversation_swap(conversation);
    pthread_setcancelstate(cancel_state, NULL);
}

enum turn_result { TURN_NOT_RUN, TURN_RUN, TURN_WOKE_OTHERS };

/* A thread that finds the loop locked does not wait. It leaves `wants_turn` set, which a borrower
 * reads after it unlocks. The I/O thread checks the post queue itself before it sleeps. */
static enum turn_result run_turns(struct loop *loop, const struct socket_events *events) {
    enum turn_result result = TURN_NOT_RUN;
    for (unsigned turn = 0; turn < MOST_TURNS; turn++, events = NULL) {
        atomic_exchange(&loop->wants_turn, true);
        if (pthread_mutex_trylock(&loop->lock) != 0)
            return result;
        atomic_exchange(&loop->wants_turn, false);
        post_queue_batch_wakeups();
        if (!loop->stopping)
            run_turn(loop, events);
        pthread_mutex_unlock(&loop->lock);
        if (post_queue_flush_wakeups())
            result = TURN_WOKE_OTHERS;
        else if (result == TURN_NOT_RUN)
            result = TURN_RUN;
        if (!atomic_exchange(&loop->wants_turn, false))
            return result;
    }
    post_queue_wake_if_needed(&loop->post_queue);
    return result;
}

static void run_submitted(struct loop *loop) {
    if (loop_is_inherited(loop) || !post_queue_has_silent_posts(&loop->post_queue))
        return;
    if (may_borrow(loop))
        run_turns(loop, NULL);
    else
        post_queue_wake_if_needed(&loop->post_queue);
}

/* ---- Submitting ---- */

/* While batches follow each other closely, the timer is moved on before it expires. */
static void ensure_flush(struct loop *loop, instant first_at) {
    const instant due = loop->flush_timer.due;
    if (due == NEVER || due < first_at + FLUSH_NS / 4)
        loop_timer_set(&loop->flush_timer, first_at + FLUSH_NS);
}

static bool is_slow(const struct submit_batch *batch, instant since, instant now) {
    return now - since >= BATCH_NS && now - since >= (instant)batch->count * SLOW_SUBMISSION_NS;
}

static void reopen(struct submit_batch *batch, instant now) {
    batch->is_bypassed = is_slow(batch, batch->first_at, now);
    batch->follows_several = batch->count > 1;
    batch->count = 0;
    batch->opened = now;
}

static void flush(struct submit_batch *batch) {
    if (!batch || !batch->count)
        return;
    reopen(batch, clock_now());
    run_submitted(batch->loop);
}

/* For a thread that may not come back soon. */
static void finish(struct submit_batch *batch) {
    flush(batch);
    if (!batch || !batch->is_runner)
        return;
    batch->loop->has_runner = batch->is_runner = false;
    run_submitted(batch->loop);
}

void submit_batch_check(struct submit_batch *batch) {
    /* Reading the clock would be a noticeable part of a short callback. */
    if (batch->count > CHECK_EVERY && batch->count % CHECK_EVERY)
        return;
    const instant now = clock_now();
    if (is_slow(batch, batch->opened, now)) {
        reopen(batch, now);
        if (!loop_is_inherited(batch->loop))
            post_queue_wake_if_needed(&batch->loop->post_queue);
    } else if (batch->count >= FULL_BATCH || now - batch->opened >= BATCH_NS) {
        is_between_callbacks = !batch->outer;
        flush(batch);
        is_between_callbacks = false;
        batch->opened = clock_now();
    }
}

void submit_batch_enter(struct submit_batch *batch, struct loop *loop) {
    finish(current_batch);
    batch->loop = loop;
    batch->outer = current_batch;
    batch->opened = clock_now();
    current_batch = batch;
}

void submit_batch_leave(struct submit_batch *batch) {
    finish(batch);
    current_batch = batch->outer;
}

static void count_submission(struct submit_batch *batch) {
    if (batch->count++ == 0)
        batch->first_at = clock_now();
}

static bool add_to_batch(struct submit_batch *batch, struct work *work) {
    struct loop *loop = batch->loop;
    count_submission(batch);
    if (batch->is_bypassed || is_left_to_io_thread(loop) || batch->count > MOST_BATCH ||
        loop_is_inherited(loop))
        return loop_post(loop, work);
    const bool becomes_runner = batch->count == 1 && !loop->sockets.count;
    if (becomes_runner)
        loop->has_runner = batch->is_runner = true;
    const enum post_result result = post_queue_post_silently(&loop->post_queue, work);
    if (result == POST_READER_ASLEEP || becomes_runner)
        ensure_flush(loop, batch->first_at);
    return result != POST_REFUSED;
}

bool loop_submit(struct loop *loop, struct work *work) {
    if (borrowed == loop) {
        loop->wants_turn = true;
        return loop_submit_before_wait(loop, work);
    }
    return !borrowed && current_batch && current_batch->loop == loop
               ? add_to_batch(current_batch, work)
               : loop_post(loop, work);
}

/* Whether nothing is likely to join a submission, so that to hold it back would gain nothing. */
static bool goes_alone(const struct submit_batch *batch, const struct loop *loop) {
    if (!batch)
        return !loop->sockets.count;
    return batch->loop == loop && !batch->count && !batch->follows_several &&
           !is_left_to_io_thread(loop);
}

bool loop_submit_or_run(struct loop *loop, struct work *work) {
    struct submit_batch *batch = current_batch;
    if (borrowed || loop_is_inherited(loop) || !goes_alone(batch, loop))
        return loop_submit(loop, work);
    if (batch)
        count_submission(batch);
    const enum post_result result = post_queue_post_silently(&loop->post_queue, work);
    if (result == POST_READER_ASLEEP && (batch || !loop->has_runner))
        run_submitted(loop);
    return result != POST_REFUSED;
}

bool loop_submit_before_wait(struct loop *loop, struct work *work) {
    return !loop_is_inherited(loop) &&
           post_queue_post_silently(&loop->post_queue, work) != POST_REFUSED;
}

/* ---- Waiting ---- */

/* epoll_wait counts whole milliseconds, and may be a thousandth late. So it ends early, and
 * post_queue_wait does the rest. */
static int poll_timeout_ms(instant deadline) {
    enum { MARGIN_SHARE = 512 };
    if (deadline == NEVER)
        return -1;
    const int64_t ms = (deadline - clock_now()) / NS_PER_MS;
    if (ms <= 0)
        return 0;
    return ms > INT32_MAX ? INT32_MAX : (int)(ms - ms / MARGIN_SHARE);
}

/* It stops when its turn was of use to another thread, which can then poll for itself. */
static void poll_sockets(struct loop *loop, struct post_queue *post_queue, instant deadline) {
    struct socket_events events;
    bool has_slept = false;
    enum turn_result result = TURN_RUN;
    post_queue_share_descriptor(post_queue, loop->sockets.interrupt);
    for (int timeout_ms = 0; result == TURN_RUN && (timeout_ms = poll_timeout_ms(deadline)) &&
                             post_queue_sleep(post_queue);) {
        const bool is_ready = socket_set_wait(&loop->sockets, timeout_ms, &events);
        has_slept = true;
        post_queue_wake_up(post_queue);
        if (is_ready)
            result = run_turns(loop, &events);
    }
    post_queue_share_descriptor(post_queue, -1);
    if (has_slept && socket_set_wait(&loop->sockets, 0, &events))
        loop_request_poll(loop);
}

void loop_wait(struct loop *loop, struct post_queue *post_queue, instant deadline) {
    finish(current_batch);
    if (loop)
        run_submitted(loop);
    if (loop && loop->sockets.count && !loop->is_busy && post_queue->descriptor < 0 &&
        may_borrow(loop) && !atomic_exchange(&loop->has_poller, true)) {
        poll_sockets(loop, post_queue, deadline);
        loop->has_poller = false;
    }
    post_queue_wait(post_queue, deadline);
    if (current_batch)
        current_batch->opened = clock_now();
}

void submit_batch_wait(const struct submit_batch *batch, struct post_queue *post_queue,
                       instant deadline) {
    is_between_callbacks = !batch->outer;
    loop_wait(batch->loop, post_queue, deadline);
    is_between_callbacks = false;
}
