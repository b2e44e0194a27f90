/*
 * A group of tasks that are cancelled together when their process or endpoint closes. Safe on any
 * thread.
 */
#ifndef DISPATCH_TASK_GROUP_H
#define DISPATCH_TASK_GROUP_H

#include "dispatch/process.h"

#include <warren/task.h>

/* Embedded in the task. */
struct membership {
    warren_task *task;
    struct task_group *group; /* NULL unless it has joined. */
    TAILQ_ENTRY(membership) link;
    /* A close on the task's control thread is about to resume it until it returns. */
    bool is_unwinding;
    struct membership *next_to_unwind;
};

struct task_group {
    pthread_mutex_t lock;
    TAILQ_HEAD(, membership) members;
    struct wait_group unfinished; /* Closed once the group is cancelled. */
};

void task_group_init(struct task_group *group);
void task_group_destroy(struct task_group *group);

/* False if the group has been cancelled. */
bool task_group_join(struct task_group *group, struct membership *membership);

/* Does nothing if the task has not joined a group. */
void task_group_leave(struct membership *membership);

/*
 * Cancels the tasks and refuses new ones. A control thread cannot wait for its own tasks, so this
 * resumes them here, and they have cleaned up when it returns. The exception is a task that the
 * caller is running inside.
 */
void task_group_cancel(struct task_group *group);

/* Returns the grace period in which cancelled tasks clean up, in nanoseconds. It is the time
 * between the deadlines of CLOSE_DRAIN and CLOSE_FLUSH. */
int64_t task_group_grace(const warren_process *process);

/* Waits for the tasks until `deadline`. Then cancels the group, and waits up to the grace period
 * for the remaining tasks. */
void task_group_drain(struct task_group *group, warren_process *process, instant deadline);

#endif
