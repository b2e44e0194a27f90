/*
 * The public warren_timer. Any thread may open or close one. The control thread owns its entry in
 * the timer heap.
 */
#include "core/container.h"
#include "core/error.h"
#include "dispatch/control.h"

#include <stdlib.h>

struct warren_timer {
    struct handle handle;
    struct refcount refs; /* One for the handle, and one until it is disarmed. */
    warren_process *process;
    warren_work_callback *callback;
    void *state;
    instant first_due;
    unsigned repeat_ms;
    struct wait_group running;
    struct timer timer;
    struct work arm;
    struct work disarm;
    atomic_bool is_disarming;
};

static void release(warren_timer *timer) {
    if (!refcount_drop(&timer->refs))
        return;
    wait_group_destroy(&timer->running);
    process_release(timer->process);
    free(timer);
}

static void on_expired(struct timer *expired) {
    warren_timer *timer = CONTAINER_OF(expired, warren_timer, timer);
    if (!wait_group_enter(&timer->running))
        return;
    timer->callback(timer->state);
    wait_group_leave(&timer->running);
    if (!timer->repeat_ms)
        return;
    const int64_t period = (int64_t)timer->repeat_ms * NS_PER_MS;
    const int64_t periods = (clock_now() - expired->due) / period + 1;
    timer_set(&timer->process->timers, expired, expired->due + periods * period);
}

static void arm(struct work *work) {
    warren_timer *timer = CONTAINER_OF(work, warren_timer, arm);
    timer_set(&timer->process->timers, &timer->timer, timer->first_due);
}

static void disarm(struct work *work) {
    warren_timer *timer = CONTAINER_OF(work, warren_timer, disarm);
    timer_clear(&timer->process->timers, &timer->timer);
    release(timer);
}

static void start(struct handle *handle) {
    warren_timer *timer = CONTAINER_OF(handle, warren_timer, handle);
    process_post(timer->process, &timer->arm);
}

/* Timers keep running while their process drains, because deferred work may be waiting for one. */
static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    warren_timer *timer = CONTAINER_OF(handle, warren_timer, handle);
    if (step == CLOSE_FINISH) {
        wait_group_close(&timer->running);
        control_await_group(timer->process, &timer->running, deadline);
        if (!atomic_exchange(&timer->is_disarming, true) &&
            !process_post(timer->process, &timer->disarm))
            release(timer);
    } else if (step == CLOSE_FREE) {
        release(timer);
    }
}

warren_timer *warren_timer_open(warren_process *process, unsigned delay_ms, unsigned repeat_ms,
                                warren_work_callback *callback, void *state, warren_error *error) {
    if (!handle_given(process, "process", error) || !callback_given(callback, error) ||
        !process_expect_callbacks(process, error))
        return NULL;
    warren_timer *timer = allocate(sizeof *timer, error);
    if (!timer)
        return NULL;
    *timer = (warren_timer){
        .handle = {.start = start, .close = take_close_step, .repeats_steps = true},
        .refs = {2},
        .process = process_ref(process),
        .callback = callback,
        .state = state,
        .first_due = clock_after_ms(delay_ms),
        .repeat_ms = repeat_ms,
        .timer.expired = on_expired,
        .arm.run = arm,
        .disarm.run = disarm,
    };
    wait_group_init(&timer->running);
    if (process_join(process, &timer->handle, error))
        return timer;
    refcount_init(&timer->refs, 1);
    release(timer);
    return NULL;
}

void warren_timer_close(warren_timer *timer) {
    if (!timer)
        return;
    wait_group_close(&timer->running);
    process_close_handle(timer->process, &timer->handle);
}
