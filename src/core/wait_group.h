/* Counts the work that is under way behind a handle, so that closing it can wait. Any thread. */
#ifndef CORE_WAIT_GROUP_H
#define CORE_WAIT_GROUP_H

#include "core/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct wait_group {
    atomic_size_t state; /* Twice the number inside, plus one if it is shut. */
    pthread_mutex_t lock;
    pthread_cond_t emptied;
};

void wait_group_init(struct wait_group *group);
void wait_group_destroy(struct wait_group *group);

/* False if the wait group is shut. Whoever enters keeps the wait group's owner alive until after
 * leaving. */
bool wait_group_enter(struct wait_group *group);
void wait_group_leave(struct wait_group *group);
void wait_group_leave_many(struct wait_group *group, size_t count);

void wait_group_close(struct wait_group *group);
bool wait_group_is_closed(const struct wait_group *group);
size_t wait_group_count(const struct wait_group *group);

/* Waits for a shut wait group to empty. False if `deadline` passes first. */
bool wait_group_wait(struct wait_group *group, instant deadline);

#endif
