/* The inside of a task. Until it is started it belongs to whoever holds it. Then its control thread
 * owns it, and any thread may wake or cancel it. */
#ifndef DISPATCH_TASK_H
#define DISPATCH_TASK_H

#include "dispatch/fiber.h"
#include "dispatch/future.h"
#include "dispatch/task_group.h"

#include <warren/task.h>

struct warren_task {
    warren_future future; /* Counts the references. */
    warren_task_function *function;
    void *state;
    size_t stack_size;
    bool is_endless;
    warren_conversation *conversation; /* A reference, until it has returned. */

    warren_process *process;
    struct task_host *host;
    struct membership of_process;
    struct membership of_endpoint; /* Its group is NULL unless the task is a handler. */
    struct fiber *fiber;
    enum { TASK_NEW, TASK_RUNNING, TASK_WAITING, TASK_RETURNED } phase;
    struct watcher watcher;
    struct timer timer;

    atomic_bool is_cancelled;
    atomic_bool is_waking; /* `wake` is in the inbox. */
    struct work wake;
};

/* Checks a stack size that a user gave, where 0 stands for the default. */
bool task_check_stack_size(size_t stack_size, warren_error *error);

/* On a control thread: takes `task`, binds it to that process and runs it as far as its first wait.
 * Fails with WARREN_CLOSED if `group` or the process has cancelled its tasks. */
bool task_run_in_group(warren_task *task, struct task_group *group, warren_error *error);

/* The task that the caller is in, or NULL. */
warren_task *task_current(void);

/* Makes `task` the one that this thread is in, and returns the one that was, to be put back.
 * With NULL, waits block. */
warren_task *task_swap(warren_task *task);

/* In `task`: suspends it until the future is done, the deadline passes or it is cancelled. */
void task_await(warren_task *task, warren_future *future, instant deadline);

/* In `task`: suspends it behind all work that has been posted, unless it is cancelled. */
void task_yield(warren_task *task);

/* Any thread. Makes its waits fail. */
void task_cancel(warren_task *task);

/* On its control thread: lets it go on, unless it is running or has returned. The caller holds a
 * reference. */
void task_resume(warren_task *task);

#endif
