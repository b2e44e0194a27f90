/* A reference count that any thread may change. */
#ifndef CORE_REFCOUNT_H
#define CORE_REFCOUNT_H

#include <stdatomic.h>
#include <stdbool.h>

struct refcount {
    atomic_uint count;
};

static inline void refcount_init(struct refcount *refs, unsigned count) {
    atomic_init(&refs->count, count);
}

static inline void refcount_add(struct refcount *refs) {
    atomic_fetch_add_explicit(&refs->count, 1, memory_order_relaxed);
}

/* Returns true if that was the last reference. The caller then frees the object. */
static inline bool refcount_drop(struct refcount *refs) {
    return atomic_fetch_sub_explicit(&refs->count, 1, memory_order_acq_rel) == 1;
}

static inline bool refcount_is_sole(const struct refcount *refs) {
    return atomic_load_explicit(&refs->count, memory_order_acquire) == 1;
}

#endif
