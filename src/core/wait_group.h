/*
 * Counts a handle's operations in progress, so that closing the handle can wait for them. Safe on
 * any thread.
 */
#ifndef CORE_WAIT_GROUP_H
#define CORE_WAIT_GROUP_H

#include "core/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct wait_group {
    atomic_size_t state; /* Twice the count, plus one if the group is closed. */
    pthread_mutex_t lock;
    pthread_cond_t emptied;
};

void wait_group_init(struct wait_group *group);
void wait_group_destroy(struct wait_group *group);

/* Adds one to the count. Returns false if the group is closed. The caller must keep the group's
 * owner alive until wait_group_leave has returned. */
bool wait_group_enter(struct wait_group *group);
void wait_group_leave(struct wait_group *group);
void wait_group_leave_many(struct wait_group *group, size_t count);

void wait_group_close(struct wait_group *group);
bool wait_group_is_closed(const struct wait_group *group);
size_t wait_group_count(const struct wait_group *group);

/* Waits for the count of a closed group to reach zero. Returns false if `deadline` passes first. */
bool wait_group_wait(struct wait_group *group, instant deadline);

#endif
