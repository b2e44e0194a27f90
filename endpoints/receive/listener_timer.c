/* A stage's timer. The listener's control thread owns its place in the process's timers. */
#include "endpoints/receive/listener_timer.h"

#include "core/container.h"
#include "endpoints/receive/listener.h"

static bool has_stopped(const struct listener_timer *timer) {
    return wait_group_is_closed(&timer->stage->listener->running);
}

/* The work gets a reference to the listener. */
static void post(const struct listener_timer *timer, struct work *work) {
    warren_listener *listener = listener_ref(timer->stage->listener);
    if (!process_post(listener->process, work))
        listener_release(listener);
}

static void run_posted(struct work *work) {
    struct listener_timer *timer = CONTAINER_OF(work, struct listener_timer, work);
    atomic_store(&timer->is_posted, false);
    if (!has_stopped(timer))
        timer->run(timer->stage);
    listener_release(timer->stage->listener);
}

void listener_timer_run_soon(struct listener_timer *timer) {
    if (!atomic_exchange(&timer->is_posted, true))
        post(timer, &timer->work);
}

/* Through the post queue, so that deliveries which have already arrived are offered first. */
static void on_expired(struct timer *timer) {
    listener_timer_run_soon(CONTAINER_OF(timer, struct listener_timer, timer));
}

void listener_timer_set(struct listener_timer *timer, instant due) {
    if (!has_stopped(timer))
        timer_set(&timer->stage->listener->process->timers, &timer->timer, due);
}

static void clear(struct work *work) {
    struct listener_timer *timer = CONTAINER_OF(work, struct listener_timer, close);
    warren_listener *listener = timer->stage->listener;
    timer_clear(&listener->process->timers, &timer->timer);
    listener_release(listener);
}

void listener_timer_close(struct listener_timer *timer) {
    if (!atomic_exchange(&timer->is_closing, true))
        post(timer, &timer->close);
}

void listener_timer_init(struct listener_timer *timer, struct stage *stage,
                         void (*run)(struct stage *stage)) {
    *timer = (struct listener_timer){
        .stage = stage,
        .run = run,
        .timer.expired = on_expired,
        .work.run = run_posted,
        .close.run = clear,
    };
}
