/* Counts the work that is under way behind a handle, so that closing it can wait. Any thread. */
#ifndef CORE_GATE_H
#define CORE_GATE_H

#include "core/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct gate {
    atomic_size_t state; /* Twice the number inside, plus one if it is shut. */
    pthread_mutex_t lock;
    pthread_cond_t emptied;
};

void gate_init(struct gate *gate);
void gate_destroy(struct gate *gate);

/* False if the gate is shut. Whoever enters keeps the gate's owner alive until after leaving. */
bool gate_enter(struct gate *gate);
void gate_leave(struct gate *gate);
void gate_leave_many(struct gate *gate, size_t count);

void gate_shut(struct gate *gate);
bool gate_is_shut(const struct gate *gate);
size_t gate_inside(const struct gate *gate);

/* Waits for a shut gate to empty. False if `deadline` passes first. */
bool gate_wait(struct gate *gate, instant deadline);

#endif
