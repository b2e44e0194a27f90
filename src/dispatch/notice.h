/* A change that threads and tasks can wait for again and again, and that costs nothing to announce
 * while nobody waits. Any thread.
 *
 * A waiter takes the future, then looks at its condition, and only then waits. */
#ifndef DISPATCH_NOTICE_H
#define DISPATCH_NOTICE_H

#include "dispatch/future.h"

struct notice {
    pthread_mutex_t lock;
    _Atomic(warren_future *) next;
};

void notice_init(struct notice *notice);
void notice_destroy(struct notice *notice);

/* A new reference to a future that the next notice_give completes. */
warren_future *notice_next(struct notice *notice, warren_error *error);

/* `error` may be NULL. */
void notice_give(struct notice *notice, const warren_error *error);

#endif
