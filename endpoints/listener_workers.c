/* The stage of a listener that deals deliveries to worker processes. Any thread, under the lock. */
#include "endpoints/listener_workers.h"

#include "core/container.h"
#include "core/error.h"
#include "dispatch/control.h"

struct workers {
    warren_listener *listener;
    pthread_mutex_t lock;
    struct rota rota;
    warren_key_function *key;
    void *state;
    size_t count;
    size_t joined; /* The seats before this one are on their processes' rosters. */
    struct seat seats[];
};

static warren_listener *listener_of(struct rota *rota) {
    return CONTAINER_OF(rota, struct workers, rota)->listener;
}

static void serve(struct seat *seat, struct parcel *parcel) {
    struct delivery *delivery = CONTAINER_OF(parcel, struct delivery, parcel);
    struct gate *gate = gate_enter(&seat->unsettled) ? &seat->unsettled : NULL;
    delivery->worker_gate = gate;
    if (!delivery_run(delivery, delivery->listener->type->handle) && gate)
        gate_leave(gate);
}

/* Stopping has the consumer hand the delivery back, with all others that nobody has claimed. */
static void strand(struct rota *rota, struct parcel *parcel) {
    warren_listener *listener = listener_of(rota);
    if (!gate_is_shut(&listener->running) && !listener->node->closing)
        log_write(&listener->node->log, WARREN_LOG_WARNING, NULL,
                  "a listener of process \"%s\" has stopped, since all its workers have closed",
                  listener->owner->name);
    listener_stop(listener);
    delivery_release(CONTAINER_OF(parcel, struct delivery, parcel));
}

static void ref(struct seat *seat) {
    listener_ref(listener_of(seat->rota));
}

static void release(struct seat *seat) {
    listener_release(listener_of(seat->rota));
}

bool workers_add(warren_listener *listener, const warren_dispatch_options *options, void *state,
                 warren_error *error) {
    static const struct rota_type type = {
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
    struct workers *workers = allocate(sizeof *workers + count * sizeof(struct seat), error);
    if (!workers)
        return false;
    *workers =
        (struct workers){.listener = listener, .key = options->key, .state = state, .count = count};
    listener->workers = workers;
    pthread_mutex_init(&workers->lock, NULL);
    for (size_t i = 0; i < count; i++)
        seat_init(&workers->seats[i], &workers->rota, options->workers[i]);
    const bool is_ready =
        rota_init(&workers->rota, &type, &workers->lock, options->key != NULL, error);
    workers->rota.is_paused = &listener->is_paused;
    return is_ready;
}

bool workers_open(struct workers *workers, warren_error *error) {
    for (; workers && workers->joined < workers->count; workers->joined++)
        if (!seat_join(&workers->seats[workers->joined], error))
            return false;
    return true;
}

void workers_deal(struct workers *workers, struct delivery *delivery) {
    struct gate *sorting = &workers->listener->sorting;
    if (!gate_enter(sorting)) {
        delivery_release(delivery);
        return;
    }
    if (workers->key)
        delivery->parcel.lane = rota_lane_of(workers->key(delivery->arrived, workers->state));
    gate_leave(sorting);
    pthread_mutex_lock(&workers->lock);
    const bool is_dealt = rota_deal(&workers->rota, &delivery->parcel);
    pthread_mutex_unlock(&workers->lock);
    if (!is_dealt)
        strand(&workers->rota, &delivery->parcel);
}

void workers_resume(struct workers *workers) {
    if (workers)
        rota_wake(&workers->rota);
}

warren_process *workers_current(const struct workers *workers) {
    for (size_t i = 0; workers && i < workers->count; i++)
        if (warren_process_is_current(workers->seats[i].process))
            return workers->seats[i].process;
    return NULL;
}

warren_process *workers_at(const struct workers *workers, size_t index) {
    return workers && index < workers->count ? workers->seats[index].process : NULL;
}

void workers_stop(struct workers *workers) {
    for (size_t i = 0; workers && i < workers->joined; i++)
        seat_leave(&workers->seats[i]);
}

void workers_drain(struct workers *workers, bool awaits_deferred, instant deadline) {
    workers_stop(workers);
    for (size_t i = 0; workers && i < workers->joined; i++) {
        struct seat *seat = &workers->seats[i];
        control_await_gate(seat->process, &seat->serving, deadline);
        if (awaits_deferred)
            control_await_gate(seat->process, &seat->unsettled, deadline);
    }
}

void workers_close(struct workers *workers) {
    workers_stop(workers);
    for (size_t i = 0; workers && i < workers->joined; i++) {
        struct seat *seat = &workers->seats[i];
        if (roster_leave(&seat->process->roster, &seat->member))
            release(seat);
    }
}

void workers_free(struct workers *workers) {
    if (!workers)
        return;
    for (size_t i = 0; i < workers->count; i++)
        seat_destroy(&workers->seats[i]);
    rota_destroy(&workers->rota);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}
