/*
 * Timer futures and warren_sleep. Any thread may create or cancel a timer future. The node's I/O
 * thread owns its timer, so that it expires even while the control thread waits for the future. A
 * standalone process has no I/O thread, so there the control thread owns the timer.
 */
#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"
#include "dispatch/process.h"
#include "dispatch/task.h"

struct delay {
    /* It has three references: the user's, the handle list's, and one until it is disarmed. */
    warren_future future;
    struct handle handle;
    struct watcher on_done;
    warren_process *process;
    struct post_queue *post_queue;
    struct timer_heap *timers;
    instant due;
    struct timer timer;
    struct work arm;
    struct work disarm;
};

static void destroy(warren_future *future) {
    struct delay *delay = CONTAINER_OF(future, struct delay, future);
    process_release(delay->process);
    free(delay);
}

static void on_expired(struct timer *timer) {
    future_complete(&CONTAINER_OF(timer, struct delay, timer)->future, NULL, NULL);
}

static void arm(struct work *work) {
    struct delay *delay = CONTAINER_OF(work, struct delay, arm);
    timer_set(delay->timers, &delay->timer, delay->due);
}

static void disarm(struct work *work) {
    struct delay *delay = CONTAINER_OF(work, struct delay, disarm);
    timer_clear(delay->timers, &delay->timer);
    if (handle_list_leave(&delay->process->handles, &delay->handle))
        warren_future_release(&delay->future);
    warren_future_release(&delay->future);
}

/* The future is always done by CLOSE_FINISH, so the post queue still accepts this work. */
static void disarm_soon(struct watcher *watcher) {
    struct delay *delay = CONTAINER_OF(watcher, struct delay, on_done);
    post_queue_post(delay->post_queue, &delay->disarm);
}

static void start(struct handle *handle) {
    struct delay *delay = CONTAINER_OF(handle, struct delay, handle);
    warren_future_ref(&delay->future);
    warren_future_ref(&delay->future);
    future_watch(&delay->future, &delay->on_done);
    post_queue_post(delay->post_queue, &delay->arm);
}

static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    struct delay *delay = CONTAINER_OF(handle, struct delay, handle);
    if (step == CLOSE_FINISH) {
        warren_error closed;
        error_set(&closed, WARREN_CLOSED, "process \"%s\" closed before the time was up",
                  delay->process->name);
        future_complete(&delay->future, NULL, &closed);
    } else if (step == CLOSE_FREE) {
        warren_future_release(&delay->future);
    }
}

warren_future *warren_future_after(warren_process *process, unsigned delay_ms,
                                   warren_error *error) {
    static const struct future_type type = {.destroy = destroy};
    struct delay *delay =
        handle_given(process, "process", error) ? allocate(sizeof *delay, error) : NULL;
    if (!delay)
        return NULL;
    *delay = (struct delay){
        .handle = {.start = start, .close = take_close_step},
        .on_done.notify = disarm_soon,
        .process = process_ref(process),
        .post_queue = process->node ? &process->node->loop.post_queue : &process->post_queue,
        .timers = process->node ? &process->node->loop.timers : &process->timers,
        .due = clock_after_ms(delay_ms),
        .timer.expired = on_expired,
        .arm.run = arm,
        .disarm.run = disarm,
    };
    future_init(&delay->future, &type);
    if (process_join(process, &delay->handle, error))
        return &delay->future;
    warren_future_release(&delay->future);
    return NULL;
}

static void await_time(instant due) {
    static const struct future_type type = {0};
    warren_future never;
    future_init(&never, &type);
    future_await(&never, due);
    pthread_mutex_destroy(&never.lock);
}

bool warren_sleep(unsigned delay_ms, warren_error *error) {
    warren_task *task = task_current();
    /* A timer that is already due would run before the posted work, so yield instead. */
    if (task && delay_ms == 0)
        task_yield(task);
    else
        await_time(clock_after_ms(delay_ms));
    return future_may_wait(error);
}
