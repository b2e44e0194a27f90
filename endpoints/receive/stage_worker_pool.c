/* The stage of a listener that deals deliveries to worker processes. Any thread, under the lock. */
#include "endpoints/receive/stage_worker_pool.h"

#include "core/container.h"
#include "core/error.h"
#include "dispatch/control.h"

struct workers {
    warren_listener *listener;
    pthread_mutex_t lock;
    struct round_robin round_robin;
    warren_key_function *key;
    void *state;
    size_t count;
    size_t joined; /* The workers before this one are on their processes' rosters. */
    struct worker workers[];
};

static warren_listener *listener_of(struct round_robin *round_robin) {
    return CONTAINER_OF(round_robin, struct workers, round_robin)->listener;
}

static void serve(struct worker *worker, struct job *job) {
    struct delivery *delivery = CONTAINER_OF(job, struct delivery, job);
    struct wait_group *group = wait_group_enter(&worker->unsettled) ? &worker->unsettled : NULL;
    delivery->worker_group = group;
    if (!delivery_run(delivery, delivery->listener->type->handle) && group)
        wait_group_leave(group);
}

/* Stopping has the consumer hand the delivery back, with all others that nobody has claimed. */
static void strand(struct round_robin *round_robin, struct job *job) {
    warren_listener *listener = listener_of(round_robin);
    if (!wait_group_is_closed(&listener->running) && !listener->node->closing)
        log_write(&listener->node->log, WARREN_LOG_WARNING, NULL,
                  "a listener of process \"%s\" has stopped, since all its workers have closed",
                  listener->owner->name);
    listener_stop(listener);
    delivery_release(CONTAINER_OF(job, struct delivery, job));
}

static void ref(struct worker *worker) {
    listener_ref(listener_of(worker->round_robin));
}

static void release(struct worker *worker) {
    listener_release(listener_of(worker->round_robin));
}

bool workers_add(warren_listener *listener, const warren_dispatch_options *options, void *state,
                 warren_error *error) {
    static const struct round_robin_type type = {
        .serve = serve,
        .strand = strand,
        .ref = ref,
        .release = release,
    };
    size_t count = 0;
    while (options->workers && options->workers[count])
        count++;
    if (count == 0)
        return error_set(error, WARREN_INVALID, "%s",
                         options->workers ? "the list of workers is empty"
                                          : "a key function needs workers to choose from");
    struct workers *workers = allocate(sizeof *workers + count * sizeof(struct worker), error);
    if (!workers)
        return false;
    *workers =
        (struct workers){.listener = listener, .key = options->key, .state = state, .count = count};
    listener->workers = workers;
    pthread_mutex_init(&workers->lock, NULL);
    for (size_t i = 0; i < count; i++)
        worker_init(&workers->workers[i], &workers->round_robin, options->workers[i]);
    const bool is_ready =
        round_robin_init(&workers->round_robin, &type, &workers->lock, options->key != NULL, error);
    workers->round_robin.is_paused = &listener->is_paused;
    return is_ready;
}

bool workers_open(struct workers *workers, warren_error *error) {
    for (; workers && workers->joined < workers->count; workers->joined++)
        if (!worker_join(&workers->workers[workers->joined], error))
            return false;
    return true;
}

void workers_deal(struct workers *workers, struct delivery *delivery) {
    struct wait_group *sorting = &workers->listener->sorting;
    if (!wait_group_enter(sorting)) {
        delivery_release(delivery);
        return;
    }
    if (workers->key)
        delivery->job.partition =
            round_robin_partition_of(workers->key(delivery->arrived, workers->state));
    wait_group_leave(sorting);
    pthread_mutex_lock(&workers->lock);
    const bool is_dealt = round_robin_deal(&workers->round_robin, &delivery->job);
    pthread_mutex_unlock(&workers->lock);
    if (!is_dealt)
        strand(&workers->round_robin, &delivery->job);
}

void workers_resume(struct workers *workers) {
    if (workers)
        round_robin_wake(&workers->round_robin);
}

warren_process *workers_current(const struct workers *workers) {
    for (size_t i = 0; workers && i < workers->count; i++)
        if (warren_process_is_current(workers->workers[i].process))
            return workers->workers[i].process;
    return NULL;
}

warren_process *workers_at(const struct workers *workers, size_t index) {
    return workers && index < workers->count ? workers->workers[index].process : NULL;
}

void workers_stop(struct workers *workers) {
    for (size_t i = 0; workers && i < workers->joined; i++)
        worker_leave(&workers->workers[i]);
}

void workers_drain(struct workers *workers, bool awaits_deferred, instant deadline) {
    workers_stop(workers);
    for (size_t i = 0; workers && i < workers->joined; i++) {
        struct worker *worker = &workers->workers[i];
        control_await_group(worker->process, &worker->serving, deadline);
        if (awaits_deferred)
            control_await_group(worker->process, &worker->unsettled, deadline);
    }
}

void workers_close(struct workers *workers) {
    workers_stop(workers);
    for (size_t i = 0; workers && i < workers->joined; i++) {
        struct worker *worker = &workers->workers[i];
        if (handle_list_leave(&worker->process->handles, &worker->handle))
            release(worker);
    }
}

void workers_free(struct workers *workers) {
    if (!workers)
        return;
    for (size_t i = 0; i < workers->count; i++)
        worker_destroy(&workers->workers[i]);
    round_robin_destroy(&workers->round_robin);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}
