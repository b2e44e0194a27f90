/* Timers. Any thread opens and closes one; its alarm belongs to the control thread. */
#include "core/container.h"
#include "core/error.h"
#include "dispatch/control.h"

#include <stdlib.h>

struct warren_timer {
    struct member member;
    struct refcount refs; /* The handle's, and one until it is disarmed. */
    warren_process *process;
    warren_work_callback *callback;
    void *state;
    instant first_due;
    unsigned repeat_ms;
    struct gate running;
    struct alarm alarm;
    struct work arm;
    struct work disarm;
    atomic_bool is_disarming;
};

static void release(warren_timer *timer) {
    if (!refcount_drop(&timer->refs))
        return;
    gate_destroy(&timer->running);
    process_release(timer->process);
    free(timer);
}

static void ring(struct alarm *alarm) {
    warren_timer *timer = CONTAINER_OF(alarm, warren_timer, alarm);
    if (!gate_enter(&timer->running))
        return;
    timer->callback(timer->state);
    gate_leave(&timer->running);
    if (!timer->repeat_ms)
        return;
    const int64_t period = (int64_t)timer->repeat_ms * NS_PER_MS;
    const int64_t beats = (clock_now() - alarm->due) / period + 1;
    alarm_set(&timer->process->alarms, alarm, alarm->due + beats * period);
}

static void arm(struct work *work) {
    warren_timer *timer = CONTAINER_OF(work, warren_timer, arm);
    alarm_set(&timer->process->alarms, &timer->alarm, timer->first_due);
}

static void disarm(struct work *work) {
    warren_timer *timer = CONTAINER_OF(work, warren_timer, disarm);
    alarm_clear(&timer->process->alarms, &timer->alarm);
    release(timer);
}

static void start(struct member *member) {
    warren_timer *timer = CONTAINER_OF(member, warren_timer, member);
    process_post(timer->process, &timer->arm);
}

/* Timers run on while their process drains, since deferred work may be waiting for one. */
static void take_close_step(struct member *member, enum close_step step, instant deadline) {
    warren_timer *timer = CONTAINER_OF(member, warren_timer, member);
    if (step == CLOSE_FINISH) {
        gate_shut(&timer->running);
        control_await_gate(timer->process, &timer->running, deadline);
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
        .member = {.start = start, .close = take_close_step, .repeats_steps = true},
        .refs = {2},
        .process = process_ref(process),
        .callback = callback,
        .state = state,
        .first_due = clock_after_ms(delay_ms),
        .repeat_ms = repeat_ms,
        .alarm.ring = ring,
        .arm.run = arm,
        .disarm.run = disarm,
    };
    gate_init(&timer->running);
    if (process_join(process, &timer->member, error))
        return timer;
    refcount_init(&timer->refs, 1);
    release(timer);
    return NULL;
}

void warren_timer_close(warren_timer *timer) {
    if (!timer)
        return;
    gate_shut(&timer->running);
    process_close_member(timer->process, &timer->member);
}
