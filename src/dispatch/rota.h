/* Seats on processes that take parcels in turn, or by key. The mailbox has a rota for each type of
 * message, and a listener has one for its workers. Any thread, under the rota's lock.
 *
 * Parcels wait at their seat and not in its process's inbox, so they can be dealt again when the
 * seat leaves, whatever its thread is doing. */
#ifndef DISPATCH_ROTA_H
#define DISPATCH_ROTA_H

#include "dispatch/process.h"

/* Keys are spread over this many lanes, and each lane stays with one seat. */
enum { ROTA_LANE_BITS = 8, ROTA_LANES = 1 << ROTA_LANE_BITS };

/* Embedded in what is dealt. */
struct parcel {
    STAILQ_ENTRY(parcel) link;
    unsigned lane; /* From rota_lane_of. Only a keyed rota reads it. */
};

STAILQ_HEAD(parcel_list, parcel);

struct rota;
struct seat;

struct rota_type {
    /* On the seat's control thread. Takes the parcel. */
    void (*serve)(struct seat *seat, struct parcel *parcel);
    /* Takes a parcel that was waiting when the last seat left. */
    void (*strand)(struct rota *rota, struct parcel *parcel);
    /* Optional: the seat has left. This comes once, and with the lock held. */
    void (*left)(struct seat *seat);
    /* These keep the seat and its rota in memory. */
    void (*ref)(struct seat *seat);
    void (*release)(struct seat *seat);
};

struct lane {
    struct seat *seat;
    size_t parcels;    /* Waiting or being served. While there are any, the lane stays put. */
    unsigned arrivals; /* The rota's, when the lane got its seat. */
};

struct rota {
    const struct rota_type *type;
    pthread_mutex_t *lock;        /* NULL if one thread does everything. */
    const atomic_bool *is_paused; /* Optional. Call rota_wake after clearing it. */
    struct lane *lanes;           /* NULL unless it is keyed. */
    TAILQ_HEAD(, seat) seats;     /* The one whose turn it is comes first. */
    unsigned arrivals;            /* Of seats, so far. */
};

/* Embedded in its owner. */
struct seat {
    struct member member; /* Of its process, whose close makes it leave. */
    struct rota *rota;
    warren_process *process;
    struct gate serving;   /* Around `serve`. Shut once it has left. */
    struct gate unsettled; /* For work that outlasts `serve`, which the process's close awaits. */
    struct parcel_list parcels;
    struct work work;
    bool is_seated;
    bool is_posted;
    bool is_serving;
    TAILQ_ENTRY(seat) link;
};

/* Whatever this returns, rota_destroy undoes it. */
bool rota_init(struct rota *rota, const struct rota_type *type, pthread_mutex_t *lock,
               bool is_keyed, warren_error *error);
void rota_destroy(struct rota *rota);

static inline void rota_lock(pthread_mutex_t *lock) {
    if (lock)
        pthread_mutex_lock(lock);
}

static inline void rota_unlock(pthread_mutex_t *lock) {
    if (lock)
        pthread_mutex_unlock(lock);
}

unsigned rota_lane_of(uint64_t key);

/* With the lock held. Takes the parcel, unless there is no seat: then it returns false. */
bool rota_deal(struct rota *rota, struct parcel *parcel);

/* Serves what has gathered during a pause. */
void rota_wake(struct rota *rota);

void seat_init(struct seat *seat, struct rota *rota, warren_process *process);
void seat_destroy(struct seat *seat);

/* Takes the last turn of the present round. From then on the process has a reference to the seat,
 * until it closes it or it is taken off its roster. */
bool seat_join(struct seat *seat, warren_error *error);

/* Serves nothing more, and waits for nothing. Its parcels go to the others; if they are keyed, not
 * before the one that is being served is done. May be said twice. */
void seat_leave(struct seat *seat);

#endif
