/*
 * A condition variable that both threads and tasks can wait on. A broadcast costs almost nothing
 * while nobody waits. Safe on any thread.
 *
 * To miss no broadcast, a waiter first gets the future, then checks its predicate, and then waits.
 */
#ifndef DISPATCH_CONDITION_H
#define DISPATCH_CONDITION_H

#include "dispatch/future.h"

struct condition {
    pthread_mutex_t lock;
    _Atomic(warren_future *) next;
};

void condition_init(struct condition *condition);
void condition_destroy(struct condition *condition);

/* Returns a new reference to a future that the next condition_broadcast completes. */
warren_future *condition_future(struct condition *condition, warren_error *error);

/* `error` may be NULL. */
void condition_broadcast(struct condition *condition, const warren_error *error);

#endif
