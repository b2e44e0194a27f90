/* Tasks: sequential code that waits without blocking its control thread.
 *
 * A task is a function with its own stack. When it waits for Warren, as in warren_call,
 * warren_future_wait or warren_sleep, it yields, and the process's other callbacks and tasks run.
 * It always resumes on the same process, and is never interrupted anywhere else. To run a handler
 * as a task, set `as_task` in its warren_operation or its warren_subscriber_options.
 *
 * You cancel a task through its future. A closing process also cancels the tasks that do not finish
 * in time. A task is never killed. After it is cancelled, every wait fails at once with
 * WARREN_CANCELLED, so that it can clean up and return. */
#ifndef WARREN_TASK_H
#define WARREN_TASK_H

#include <warren/conversation.h>
#include <warren/future.h>

WARREN_BEGIN_API

/* A task that has not been started yet. */
typedef struct warren_task warren_task;

/* The body of a task. It returns the task's result, which Warren takes. NULL is a failure if
 * `error` was filled in, and otherwise a success with no message. */
typedef warren_message *warren_task_function(void *state, warren_error *error);

typedef struct warren_task_options {
    size_t stack_size; /* In bytes, from 64 KiB to 1 GiB. Default 256 KiB. */
    /* The conversation that the task runs in, across all its waits. Default: the one that is
     * current when the task is created. */
    warren_conversation *conversation;
    bool endless; /* Closing the process cancels this task at once, instead of waiting for it. */
    WARREN_RESERVED;
} warren_task_options;

/* Returns a new task. It belongs to no thread or process until it is started. */
warren_task *warren_task_new(warren_task_function *function, void *state,
                             const warren_task_options *options, warren_error *error);

/* Starts `task` on `process`, and returns a new future for its result. Takes `task`. If this
 * succeeds, the function runs exactly once, even if the task is cancelled first, so it can always
 * free its state. A program may have at most 25,000 unfinished tasks. Further starts fail with
 * WARREN_FULL. */
warren_future *warren_task_start(warren_process *process, warren_task *task, warren_error *error);

/* Frees a task that will not be started. */
void warren_task_discard(warren_task *task);

/* Whether the caller is a task that has been cancelled. */
bool warren_task_is_cancelled(void);

/* Waits for `delay_ms`. A task yields, even for 0. Outside a task, this blocks the thread. Returns
 * false if the task is cancelled. */
bool warren_sleep(unsigned delay_ms, warren_error *error);

WARREN_END_API

#endif
