/* The signs of life that a control thread gives: a beat for each callback, and its busy time, for
 * which it reads the clock only as it sleeps and wakes. That thread writes; any may read. */
#ifndef DISPATCH_THREAD_LIVENESS_H
#define DISPATCH_THREAD_LIVENESS_H

#include "core/clock.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Starts as zeros, which is idle. */
struct thread_liveness {
    _Atomic(uint64_t) beats;
    /* The nanoseconds so far. While it is busy the clock's reading has been taken off them, which
     * leaves a negative number. So one load tells both. */
    _Atomic(int64_t) busy;
};

struct reading {
    instant at;
    int64_t busy_ns;
};

enum { LIVENESS_HISTORY_READINGS = 5 };

/* What the I/O thread, which owns it, has seen of a liveness. Starts as zeros. */
struct liveness_history {
    struct reading readings[LIVENESS_HISTORY_READINGS];
    unsigned next_reading;
    uint64_t beats;
    instant beats_seen; /* When it first saw that many. */
    bool is_stuck;
    unsigned unattended; /* Check-ups that found work waiting for its first thread. */
    /* As last reported. A reading can be a little ahead, and these must never fall. */
    int64_t busy_ns;
    int64_t idle_ns;
};

static inline uint64_t thread_liveness_beats(const struct thread_liveness *liveness) {
    return atomic_load_explicit(&liveness->beats, memory_order_relaxed);
}

static inline void thread_liveness_beat(struct thread_liveness *liveness) {
    atomic_store_explicit(&liveness->beats, thread_liveness_beats(liveness) + 1,
                          memory_order_relaxed);
}

static inline int64_t thread_liveness_busy(const struct thread_liveness *liveness) {
    return atomic_load_explicit(&liveness->busy, memory_order_relaxed);
}

static inline bool thread_liveness_is_busy(const struct thread_liveness *liveness) {
    return thread_liveness_busy(liveness) < 0;
}

static inline void thread_liveness_wake(struct thread_liveness *liveness) {
    thread_liveness_beat(liveness);
    atomic_store_explicit(&liveness->busy, thread_liveness_busy(liveness) - clock_now(),
                          memory_order_relaxed);
}

static inline void thread_liveness_rest(struct thread_liveness *liveness) {
    atomic_store_explicit(&liveness->busy, thread_liveness_busy(liveness) + clock_now(),
                          memory_order_relaxed);
}

static inline struct reading thread_liveness_read(const struct thread_liveness *liveness) {
    const int64_t busy = thread_liveness_busy(liveness);
    const instant now = clock_now();
    return (struct reading){now, busy < 0 ? busy + now : busy};
}

#endif
