/*
 * Shows whether a control thread is making progress and how busy it is. The thread increments a
 * counter for each callback. It reads the clock only when it sleeps or wakes. That thread writes
 * the fields, and any thread may read them.
 */
#ifndef DISPATCH_THREAD_LIVENESS_H
#define DISPATCH_THREAD_LIVENESS_H

#include "core/clock.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Initialise it to zero, which means idle. */
struct thread_liveness {
    _Atomic(uint64_t) progress;
    /*
     * Total busy time in nanoseconds. While the thread is busy, the time at which it woke has been
     * subtracted, so the value is negative. One atomic load thus gives both the state and the
     * total.
     */
    _Atomic(int64_t) busy;
};

struct reading {
    instant at;
    int64_t busy_ns;
};

enum { LIVENESS_HISTORY_READINGS = 5 };

/* What the health checks have seen of a control thread. The I/O thread owns it. Initialise it to
 * zero. */
struct liveness_history {
    struct reading readings[LIVENESS_HISTORY_READINGS];
    unsigned next_reading;
    uint64_t progress;
    instant progress_seen_at; /* When `progress` first had this value. */
    bool is_stuck;
    /* Checks that found work waiting on a process that no thread has driven yet. */
    unsigned unattended;
    /* The values last reported. A reading can be slightly too high, and reported totals must never
     * decrease. */
    int64_t busy_ns;
    int64_t idle_ns;
};

static inline uint64_t thread_liveness_progress(const struct thread_liveness *liveness) {
    return atomic_load_explicit(&liveness->progress, memory_order_relaxed);
}

static inline void thread_liveness_note_progress(struct thread_liveness *liveness) {
    atomic_store_explicit(&liveness->progress, thread_liveness_progress(liveness) + 1,
                          memory_order_relaxed);
}

static inline int64_t thread_liveness_busy(const struct thread_liveness *liveness) {
    return atomic_load_explicit(&liveness->busy, memory_order_relaxed);
}

static inline bool thread_liveness_is_busy(const struct thread_liveness *liveness) {
    return thread_liveness_busy(liveness) < 0;
}

static inline void thread_liveness_begin_busy(struct thread_liveness *liveness) {
    thread_liveness_note_progress(liveness);
    atomic_store_explicit(&liveness->busy, thread_liveness_busy(liveness) - clock_now(),
                          memory_order_relaxed);
}

static inline void thread_liveness_end_busy(struct thread_liveness *liveness) {
    atomic_store_explicit(&liveness->busy, thread_liveness_busy(liveness) + clock_now(),
                          memory_order_relaxed);
}

static inline struct reading thread_liveness_read(const struct thread_liveness *liveness) {
    const int64_t busy = thread_liveness_busy(liveness);
    const instant now = clock_now();
    return (struct reading){now, busy < 0 ? busy + now : busy};
}

#endif
