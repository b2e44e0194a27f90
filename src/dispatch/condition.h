/* A change that threads and tasks can wait for again and again, and that costs nothing to announce
 * while nobody waits. Any thread.
 *
 * A waiter takes the future, then looks at its condition, and only then waits. */
#ifndef DISPATCH_CONDITION_H
#define DISPATCH_CONDITION_H

#include "dispatch/future.h"

struct condition {
    pthread_mutex_t lock;
    _Atomic(warren_future *) next;
};

void condition_init(struct condition *condition);
void condition_destroy(struct condition *condition);

/* A new reference to a future that the next condition_broadcast completes. */
warren_future *condition_future(struct condition *condition, warren_error *error);

/* `error` may be NULL. */
void condition_broadcast(struct condition *condition, const warren_error *error);

#endif
