/* Counts the work that is under way behind a handle, so that closing it can wait. Any thread. */
#include "core/gate.h"

#include "core/thread.h"

enum { SHUT = 1, ONE_INSIDE = 2 };

void gate_init(struct gate *gate) {
    atomic_init(&gate->state, 0);
    pthread_mutex_init(&gate->lock, NULL);
    condition_init(&gate->emptied);
}

void gate_destroy(struct gate *gate) {
    pthread_cond_destroy(&gate->emptied);
    pthread_mutex_destroy(&gate->lock);
}

bool gate_enter(struct gate *gate) {
    if (!(atomic_fetch_add(&gate->state, ONE_INSIDE) & SHUT))
        return true;
    gate_leave(gate);
    return false;
}

void gate_leave(struct gate *gate) {
    gate_leave_many(gate, 1);
}

void gate_leave_many(struct gate *gate, size_t count) {
    if (atomic_fetch_sub(&gate->state, count * ONE_INSIDE) != (count * ONE_INSIDE | SHUT))
        return;
    pthread_mutex_lock(&gate->lock);
    pthread_cond_broadcast(&gate->emptied);
    pthread_mutex_unlock(&gate->lock);
}

void gate_shut(struct gate *gate) {
    atomic_fetch_or(&gate->state, SHUT);
}

bool gate_is_shut(const struct gate *gate) {
    return atomic_load(&gate->state) & SHUT;
}

size_t gate_inside(const struct gate *gate) {
    return atomic_load(&gate->state) / ONE_INSIDE;
}

bool gate_wait(struct gate *gate, instant deadline) {
    pthread_mutex_lock(&gate->lock);
    bool empty = gate_inside(gate) == 0;
    while (!empty && condition_wait(&gate->emptied, &gate->lock, deadline))
        empty = gate_inside(gate) == 0;
    pthread_mutex_unlock(&gate->lock);
    return empty;
}
