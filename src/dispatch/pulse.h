/* The signs of life that a control thread gives: a beat for each callback, and its busy time, for
 * which it reads the clock only as it sleeps and wakes. That thread writes; any may read. */
#ifndef DISPATCH_PULSE_H
#define DISPATCH_PULSE_H

#include "core/clock.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Starts as zeros, which is idle. */
struct pulse {
    _Atomic(uint64_t) beats;
    /* The nanoseconds so far. While it is busy the clock's reading has been taken off them, which
     * leaves a negative number. So one load tells both. */
    _Atomic(int64_t) busy;
};

struct reading {
    instant at;
    int64_t busy_ns;
};

enum { CHART_READINGS = 5 };

/* What the I/O thread, which owns it, has seen of a pulse. Starts as zeros. */
struct chart {
    struct reading readings[CHART_READINGS];
    unsigned next_reading;
    uint64_t beats;
    instant beats_seen; /* When it first saw that many. */
    bool is_stuck;
    unsigned unattended; /* Check-ups that found work waiting for its first thread. */
    /* As last reported. A reading can be a little ahead, and these must never fall. */
    int64_t busy_ns;
    int64_t idle_ns;
};

static inline uint64_t pulse_beats(const struct pulse *pulse) {
    return atomic_load_explicit(&pulse->beats, memory_order_relaxed);
}

static inline void pulse_beat(struct pulse *pulse) {
    atomic_store_explicit(&pulse->beats, pulse_beats(pulse) + 1, memory_order_relaxed);
}

static inline int64_t pulse_busy(const struct pulse *pulse) {
    return atomic_load_explicit(&pulse->busy, memory_order_relaxed);
}

static inline bool pulse_is_busy(const struct pulse *pulse) {
    return pulse_busy(pulse) < 0;
}

static inline void pulse_wake(struct pulse *pulse) {
    pulse_beat(pulse);
    atomic_store_explicit(&pulse->busy, pulse_busy(pulse) - clock_now(), memory_order_relaxed);
}

static inline void pulse_rest(struct pulse *pulse) {
    atomic_store_explicit(&pulse->busy, pulse_busy(pulse) + clock_now(), memory_order_relaxed);
}

static inline struct reading pulse_read(const struct pulse *pulse) {
    const int64_t busy = pulse_busy(pulse);
    const instant now = clock_now();
    return (struct reading){now, busy < 0 ? busy + now : busy};
}

#endif
