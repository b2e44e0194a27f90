/* A node's I/O thread. It owns all the state here; other threads only post to its post queue. */
#include "core/loop.h"

#include "core/block_cache.h"
#include "core/container.h"
#include "core/error.h"
#include "core/thread.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <unistd.h>

enum { BUSY_TURN_WORK = 32, BATCH_POLICY_TURNS = 32 };

static void enqueue(struct deferred_list *list, struct deferred_call *deferred) {
    if (deferred->list)
        return;
    deferred->list = list;
    TAILQ_INSERT_TAIL(list, deferred, link);
}

void loop_defer(struct loop *loop, struct deferred_call *deferred) {
    enqueue(&loop->deferred_calls, deferred);
}

void loop_defer_write(struct loop *loop, struct deferred_call *deferred) {
    enqueue(&loop->writes, deferred);
}

void deferred_cancel(struct deferred_call *deferred) {
    if (deferred->list)
        TAILQ_REMOVE(deferred->list, deferred, link);
    deferred->list = NULL;
}

static void run_deferred(struct loop *loop) {
    for (;;) {
        struct deferred_call *deferred = TAILQ_FIRST(&loop->deferred_calls);
        if (!deferred)
            deferred = TAILQ_FIRST(&loop->writes);
        if (!deferred)
            return;
        deferred_cancel(deferred);
        deferred->run(deferred);
    }
}

static void on_wakeup(evutil_socket_t descriptor, short what, void *loop) {
    loop_note_awake(loop);
}

static void on_timer(evutil_socket_t descriptor, short what, void *argument) {
    struct loop *loop = argument;
    loop_note_awake(loop);
    loop->timer_due = NEVER;
    const instant now = clock_now();
    while (timers_expire_next(&loop->timers, now))
        continue;
}

/* Most timers are cleared before they expire, so the libevent timer is only ever moved earlier. */
static void arm_timer(struct loop *loop) {
    const instant due = timers_next(&loop->timers);
    if (due >= loop->timer_due)
        return;
    const struct timeval delay = clock_timeval(clock_ms_until(due));
    if (evtimer_add(loop->timer_event, &delay) == 0)
        loop->timer_due = due;
}

/*
 * Under load, an I/O thread that preempts other threads for each message makes one write for each
 * message. SCHED_BATCH stops that, but adds milliseconds to a lone call when the cores are busy. So
 * use it only for a while after a busy turn.
 */
static void choose_scheduling_policy(struct loop *loop, unsigned work_done) {
    if (work_done >= BUSY_TURN_WORK) {
        if (loop->batch_policy_turns || thread_use_batch_policy())
            loop->batch_policy_turns = BATCH_POLICY_TURNS;
    } else if (loop->batch_policy_turns && --loop->batch_policy_turns == 0) {
        thread_use_normal_policy();
    }
}

static void *run(void *argument) {
    struct loop *loop = argument;
    post_queue_batch_wakeups();
    for (;;) {
        post_queue_collect(&loop->post_queue);
        unsigned work_done = 0;
        while (post_queue_run_next(&loop->post_queue))
            work_done++;
        choose_scheduling_policy(loop, work_done);
        run_deferred(loop);
        post_queue_flush_wakeups();
        if (loop->stopping)
            break;
        arm_timer(loop);
        event_base_loop(loop->base,
                        EVLOOP_ONCE | (post_queue_sleep(&loop->post_queue) ? 0 : EVLOOP_NONBLOCK));
        loop_note_awake(loop);
    }
    post_queue_close(&loop->post_queue);
    run_deferred(loop);
    /* libevent frees a bufferevent only in a later turn. */
    event_del(loop->wakeup);
    event_del(loop->timer_event);
    event_base_loop(loop->base, EVLOOP_NONBLOCK);
    post_queue_flush_wakeups();
    return NULL;
}

static void free_events(struct loop *loop) {
    if (loop->wakeup)
        event_free(loop->wakeup);
    if (loop->timer_event)
        event_free(loop->timer_event);
    if (loop->base)
        event_base_free(loop->base);
}

/* libevent exits the program if it cannot create the signal pipe that each base has. So check first
 * that there are enough free descriptors for that pipe and for epoll. */
static bool has_spare_descriptors(const struct loop *loop, warren_error *error) {
    enum { NEEDED = 3 };
    int spares[NEEDED];
    size_t count = 0;
    while (count < NEEDED &&
           (spares[count] = fcntl(loop->post_queue.descriptor, F_DUPFD_CLOEXEC, 0)) >= 0)
        count++;
    const bool has_all = count == NEEDED || error_system(error, errno, "make an event loop");
    while (count)
        close(spares[--count]);
    return has_all;
}

static bool make_events(struct loop *loop, warren_error *error) {
    if (!has_spare_descriptors(loop, error))
        return false;
    struct event_config *config = event_config_new();
    if (!config)
        return error_no_memory(error);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_NO_CACHE_TIME);
    loop->base = event_base_new_with_config(config);
    event_config_free(config);
    if (!loop->base)
        return error_system(error, errno, "make an event loop");
    loop->wakeup =
        event_new(loop->base, loop->post_queue.descriptor, EV_READ | EV_PERSIST, on_wakeup, loop);
    loop->timer_event = evtimer_new(loop->base, on_timer, loop);
    return (loop->wakeup && loop->timer_event && event_add(loop->wakeup, NULL) == 0) ||
           error_no_memory(error);
}

static void on_stop(struct work *work) {
    CONTAINER_OF(work, struct loop, stop)->stopping = true;
}

bool loop_start(struct loop *loop, warren_error *error) {
    *loop = (struct loop){.fork_count = fork_count, .timer_due = NEVER, .stop.run = on_stop};
    post_queue_init(&loop->post_queue);
    TAILQ_INIT(&loop->deferred_calls);
    TAILQ_INIT(&loop->writes);
    if (post_queue_use_descriptor(&loop->post_queue, error) && make_events(loop, error) &&
        thread_start_without_signals(&loop->thread, "warren-io", run, loop, error))
        return true;
    free_events(loop);
    loop_destroy(loop);
    return false;
}

void loop_stop(struct loop *loop) {
    loop_post(loop, &loop->stop);
    pthread_join(loop->thread, NULL);
    free_events(loop);
    blocks_trim();
}

void loop_destroy(struct loop *loop) {
    post_queue_destroy(&loop->post_queue);
}

struct call {
    struct work work;
    void (*function)(void *argument);
    void *argument;
    sem_t done;
};

static void run_call(struct work *work) {
    struct call *call = CONTAINER_OF(work, struct call, work);
    call->function(call->argument);
    sem_post(&call->done);
}

bool loop_call(struct loop *loop, void (*function)(void *argument), void *argument) {
    struct call call = {.work.run = run_call, .function = function, .argument = argument};
    sem_init(&call.done, 0, 0);
    const bool posted = loop_post(loop, &call.work);
    if (posted)
        thread_await(&call.done);
    sem_destroy(&call.done);
    return posted;
}
