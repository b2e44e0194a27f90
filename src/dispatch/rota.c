/* Seats on processes that take parcels in turn, or by key. Any thread, under the rota's lock. */
#include "dispatch/rota.h"

#include "core/container.h"
#include "core/error.h"
#include "dispatch/control.h"

#include <limits.h>

bool rota_init(struct rota *rota, const struct rota_type *type, pthread_mutex_t *lock,
               bool is_keyed, warren_error *error) {
    *rota = (struct rota){.type = type, .lock = lock};
    TAILQ_INIT(&rota->seats);
    return !is_keyed || (rota->lanes = calloc(ROTA_LANES, sizeof *rota->lanes)) ||
           error_no_memory(error);
}

void rota_destroy(struct rota *rota) {
    free(rota->lanes);
}

/* ---- Dealing ---- */

/* Fibonacci hashing, which spreads keys that count up, or are all multiples of something. */
unsigned rota_lane_of(uint64_t key) {
    return (unsigned)(key * UINT64_C(0x9E3779B97F4A7C15) >>
                      (sizeof key * CHAR_BIT - ROTA_LANE_BITS));
}

static struct seat *take_turn(struct rota *rota) {
    struct seat *seat = TAILQ_FIRST(&rota->seats);
    TAILQ_REMOVE(&rota->seats, seat, link);
    TAILQ_INSERT_TAIL(&rota->seats, seat, link);
    return seat;
}

/* A newcomer gets its share of the lanes as they fall idle. */
static struct seat *enter_lane(struct rota *rota, struct lane *lane) {
    if (!lane->seat || (lane->parcels == 0 && lane->arrivals != rota->arrivals)) {
        lane->seat = take_turn(rota);
        lane->arrivals = rota->arrivals;
    }
    lane->parcels++;
    return lane->seat;
}

static bool has_work(const struct seat *seat) {
    const atomic_bool *is_paused = seat->rota->is_paused;
    return seat->is_seated && !STAILQ_EMPTY(&seat->parcels) && !(is_paused && *is_paused);
}

static void wake(struct seat *seat) {
    if (seat->is_posted || !has_work(seat))
        return;
    seat->is_posted = true;
    seat->rota->type->ref(seat);
    /* This cannot fail: a seat leaves before its process quits. */
    process_post(seat->process, &seat->work);
}

bool rota_deal(struct rota *rota, struct parcel *parcel) {
    if (TAILQ_EMPTY(&rota->seats))
        return false;
    struct seat *seat =
        rota->lanes ? enter_lane(rota, &rota->lanes[parcel->lane]) : take_turn(rota);
    STAILQ_INSERT_TAIL(&seat->parcels, parcel, link);
    wake(seat);
    return true;
}

void rota_wake(struct rota *rota) {
    rota_lock(rota->lock);
    struct seat *seat = NULL;
    TAILQ_FOREACH(seat, &rota->seats, link)
        wake(seat);
    rota_unlock(rota->lock);
}

/* Deals out the parcels of a seat that has left, and gives up the lock. */
static void vacate_and_unlock(struct seat *seat) {
    struct rota *rota = seat->rota;
    for (size_t i = 0; rota->lanes && i < ROTA_LANES; i++)
        if (rota->lanes[i].seat == seat)
            rota->lanes[i] = (struct lane){0};
    struct parcel_list stranded = STAILQ_HEAD_INITIALIZER(stranded);
    struct parcel *parcel = NULL;
    while ((parcel = STAILQ_FIRST(&seat->parcels))) {
        STAILQ_REMOVE_HEAD(&seat->parcels, link);
        if (!rota_deal(rota, parcel))
            STAILQ_INSERT_TAIL(&stranded, parcel, link);
    }
    rota_unlock(rota->lock);
    while ((parcel = STAILQ_FIRST(&stranded))) {
        STAILQ_REMOVE_HEAD(&stranded, link);
        rota->type->strand(rota, parcel);
    }
}

/* ---- Serving ---- */

/* With the lock held, which it lets go of meanwhile. */
static void serve_first(struct seat *seat) {
    struct rota *rota = seat->rota;
    struct parcel *parcel = STAILQ_FIRST(&seat->parcels);
    STAILQ_REMOVE_HEAD(&seat->parcels, link);
    struct lane *lane = rota->lanes ? &rota->lanes[parcel->lane] : NULL;
    seat->is_serving = gate_enter(&seat->serving);
    rota_unlock(rota->lock);
    rota->type->serve(seat, parcel);
    rota_lock(rota->lock);
    seat->is_serving = false;
    gate_leave(&seat->serving);
    if (lane && lane->seat == seat)
        lane->parcels--;
}

/* One parcel at a time, so that the process's other work gets its turn. */
static void serve(struct work *work) {
    struct seat *seat = CONTAINER_OF(work, struct seat, work);
    struct rota *rota = seat->rota;
    rota_lock(rota->lock);
    if (has_work(seat))
        serve_first(seat);
    seat->is_posted = false;
    wake(seat);
    if (seat->is_seated)
        rota_unlock(rota->lock);
    else
        vacate_and_unlock(seat);
    rota->type->release(seat);
}

/* ---- Coming and going ---- */

static void leave(struct seat *seat, bool is_patient) {
    struct rota *rota = seat->rota;
    rota_lock(rota->lock);
    if (seat->is_seated) {
        seat->is_seated = false;
        gate_shut(&seat->serving);
        TAILQ_REMOVE(&rota->seats, seat, link);
        if (rota->type->left)
            rota->type->left(seat);
    }
    if (is_patient && seat->is_serving && rota->lanes)
        rota_unlock(rota->lock);
    else
        vacate_and_unlock(seat);
}

void seat_leave(struct seat *seat) {
    leave(seat, true);
}

static void take_close_step(struct member *member, enum close_step step, instant deadline) {
    struct seat *seat = CONTAINER_OF(member, struct seat, member);
    if (step == CLOSE_STOP) {
        seat_leave(seat);
    } else if (step == CLOSE_DRAIN) {
        control_await_gate(seat->process, &seat->serving, deadline);
        gate_shut(&seat->unsettled);
        control_await_gate(seat->process, &seat->unsettled, deadline);
    } else if (step == CLOSE_FINISH) {
        /* A callback that is stuck past the close timeout holds up its keys no longer. */
        leave(seat, warren_process_is_current(seat->process));
    } else if (step == CLOSE_FREE) {
        seat->rota->type->release(seat);
    }
}

static void sit(struct member *member) {
    struct seat *seat = CONTAINER_OF(member, struct seat, member);
    struct rota *rota = seat->rota;
    rota->type->ref(seat);
    rota_lock(rota->lock);
    seat->is_seated = true;
    rota->arrivals++;
    TAILQ_INSERT_TAIL(&rota->seats, seat, link);
    rota_unlock(rota->lock);
}

void seat_init(struct seat *seat, struct rota *rota, warren_process *process) {
    *seat = (struct seat){
        .member = {.start = sit, .close = take_close_step},
        .rota = rota,
        .process = process_ref(process),
        .work.run = serve,
    };
    STAILQ_INIT(&seat->parcels);
    gate_init(&seat->serving);
    gate_init(&seat->unsettled);
}

void seat_destroy(struct seat *seat) {
    gate_destroy(&seat->serving);
    gate_destroy(&seat->unsettled);
    process_release(seat->process);
}

bool seat_join(struct seat *seat, warren_error *error) {
    return process_expect_callbacks(seat->process, error) &&
           process_join(seat->process, &seat->member, error);
}
