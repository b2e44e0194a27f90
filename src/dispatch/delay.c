/* Waiting for time to pass: timer futures, and sleep. Any thread makes and cancels a timer future.
 * Its alarm belongs to the node's I/O thread, so that it rings even while the control thread waits
 * for it; a process on no node has only its control thread. */
#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"
#include "dispatch/process.h"
#include "dispatch/task.h"

struct delay {
    /* Besides the user's, it has a reference as a member, and one until it is disarmed. */
    warren_future future;
    struct member member;
    struct watcher on_done;
    warren_process *process;
    struct inbox *inbox;
    struct alarms *alarms;
    instant due;
    struct alarm alarm;
    struct work arm;
    struct work disarm;
};

static void destroy(warren_future *future) {
    struct delay *delay = CONTAINER_OF(future, struct delay, future);
    process_release(delay->process);
    free(delay);
}

static void ring(struct alarm *alarm) {
    future_complete(&CONTAINER_OF(alarm, struct delay, alarm)->future, NULL, NULL);
}

static void arm(struct work *work) {
    struct delay *delay = CONTAINER_OF(work, struct delay, arm);
    alarm_set(delay->alarms, &delay->alarm, delay->due);
}

static void disarm(struct work *work) {
    struct delay *delay = CONTAINER_OF(work, struct delay, disarm);
    alarm_clear(delay->alarms, &delay->alarm);
    if (roster_leave(&delay->process->roster, &delay->member))
        warren_future_release(&delay->future);
    warren_future_release(&delay->future);
}

/* However it was completed, that is no later than CLOSE_FINISH, so the work will run. */
static void disarm_soon(struct watcher *watcher) {
    struct delay *delay = CONTAINER_OF(watcher, struct delay, on_done);
    inbox_post(delay->inbox, &delay->disarm);
}

static void start(struct member *member) {
    struct delay *delay = CONTAINER_OF(member, struct delay, member);
    warren_future_ref(&delay->future);
    warren_future_ref(&delay->future);
    future_watch(&delay->future, &delay->on_done);
    inbox_post(delay->inbox, &delay->arm);
}

static void take_close_step(struct member *member, enum close_step step, instant deadline) {
    struct delay *delay = CONTAINER_OF(member, struct delay, member);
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
        .member = {.start = start, .close = take_close_step},
        .on_done.notify = disarm_soon,
        .process = process_ref(process),
        .inbox = process->node ? &process->node->loop.inbox : &process->inbox,
        .alarms = process->node ? &process->node->loop.alarms : &process->alarms,
        .due = clock_after_ms(delay_ms),
        .alarm.ring = ring,
        .arm.run = arm,
        .disarm.run = disarm,
    };
    future_init(&delay->future, &type);
    if (process_join(process, &delay->member, error))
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
    /* An alarm that is due would ring ahead of the work that waits. */
    if (task && delay_ms == 0)
        task_yield(task);
    else
        await_time(clock_after_ms(delay_ms));
    return future_may_wait(error);
}
