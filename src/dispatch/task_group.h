/* Tasks that end together, because their process or their endpoint closes. Any thread. */
#ifndef DISPATCH_TASK_GROUP_H
#define DISPATCH_TASK_GROUP_H

#include "dispatch/process.h"

#include <warren/task.h>

/* Embedded in the task. */
struct membership {
    warren_task *task;
    struct task_group *group; /* NULL unless it has joined. */
    TAILQ_ENTRY(membership) link;
    bool is_unwinding; /* A close on its own control thread is about to run it to its end. */
    struct membership *next_to_unwind;
};

struct task_group {
    pthread_mutex_t lock;
    TAILQ_HEAD(, membership) members;
    struct wait_group unfinished; /* Shut once the group is cancelled. */
};

void task_group_init(struct task_group *group);
void task_group_destroy(struct task_group *group);

/* False if the group has been cancelled. */
bool task_group_join(struct task_group *group, struct membership *membership);

/* Does nothing if it has not joined. */
void task_group_leave(struct membership *membership);

/* Cancels the tasks and refuses more. A control thread cannot wait for its own, so those have
 * cleaned up by the time this returns, but for the ones that the caller is inside. */
void task_group_cancel(struct task_group *group);

/* Nanoseconds for cancelled tasks to clean up in: the time from CLOSE_DRAIN to CLOSE_FLUSH. */
int64_t task_group_grace(const warren_process *process);

/* Gives the tasks until `deadline`, cancels the group, and waits out the grace for the rest. */
void task_group_drain(struct task_group *group, warren_process *process, instant deadline);

#endif
