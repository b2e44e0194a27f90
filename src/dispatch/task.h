/*
 * The private side of a task. Before it starts, the thread that holds it owns it. After that its
 * control thread owns it, and any thread may wake or cancel it.
 */
#ifndef DISPATCH_TASK_H
#define DISPATCH_TASK_H

#include "dispatch/fiber.h"
#include "dispatch/future.h"
#include "dispatch/task_group.h"

#include <warren/task.h>

struct warren_task {
    warren_future future; /* Its reference count is also the task's. */
    warren_task_function *function;
    void *state;
    size_t stack_size;
    bool is_endless;
    warren_conversation *conversation; /* A reference, held until the task has returned. */

    warren_process *process;
    struct task_host *host;
    struct membership in_process_group;
    struct membership in_endpoint_group; /* Its group is NULL unless the task is a handler. */
    /* Optional: a reference that keeps that group in memory, if `conversation` does not. */
    warren_conversation *group_owner;
    struct fiber *fiber;
    enum { TASK_NEW, TASK_RUNNING, TASK_WAITING, TASK_RETURNED } phase;
    struct watcher watcher;
    struct timer timer;

    atomic_bool is_cancelled;
    atomic_bool is_waking; /* `wake` is in the post queue. */
    struct work wake;
};

/* Checks a stack size that a user gave, where 0 stands for the default. */
bool task_check_stack_size(size_t stack_size, warren_error *error);

/*
 * Call it on a control thread. Takes ownership of `task`, binds it to the current process, and runs
 * it until its first wait. Fails with WARREN_CLOSED if `group` or the process has already cancelled
 * its tasks.
 */
bool task_run_in_group(warren_task *task, struct task_group *group, warren_error *error);

/* Returns the task that the caller is running in, or NULL. */
warren_task *task_current(void);

/* Makes `task` current on this thread. Returns the previous one, which the caller must restore.
 * While the current task is NULL, waits block the thread. */
warren_task *task_swap(warren_task *task);

/* Call it inside `task`. Suspends the task until the future is done, the deadline passes or the
 * task is cancelled. */
void task_await(warren_task *task, warren_future *future, instant deadline);

/* Call it inside `task`. Suspends the task until the work already posted has run. Returns at once
 * if the task is cancelled. */
void task_yield(warren_task *task);

/* Makes the task's current and future waits fail. Any thread may call this. */
void task_cancel(warren_task *task);

/* Resumes the task, unless it is running or has returned. Call it on the task's control thread,
 * holding a reference. */
void task_resume(warren_task *task);

#endif
