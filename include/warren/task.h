/* Straight-line code that waits without holding up its control thread.
 *
 * A task is a function with a stack of its own. Where it waits for Warren (warren_call,
 * warren_future_wait, warren_sleep and their like) it steps aside, the process's other callbacks
 * and tasks run, and later it goes on, always on that process. Nowhere else is it interrupted.
 * To run a request's handler as a task, set `as_task` in its warren_operation.
 *
 * A task is cancelled through its future, or when its process closes and it has not finished by
 * the end of the drain. It is never killed: every wait then fails at once with WARREN_CANCELLED,
 * so that it can clean up and return.
 */
#ifndef WARREN_TASK_H
#define WARREN_TASK_H

#include <warren/conversation.h>
#include <warren/future.h>

WARREN_BEGIN_API

/* A function that has not been started yet. */
typedef struct warren_task warren_task;

/* Returns the task's result, which is taken. NULL is a failure if `error` has been filled in, and
 * else a success with no message. */
typedef warren_message *warren_task_function(void *state, warren_error *error);

typedef struct warren_task_options {
    size_t stack_size; /* In bytes, from 64 KiB to 1 GiB. Default 256 KiB. */
    /* What it runs in, across all its waits. Default: the one that is current at its creation. */
    warren_conversation *conversation;
    bool endless; /* Closing its process cancels it at once, rather than waiting for it. */
    WARREN_RESERVED;
} warren_task_options;

/* New, and bound to no thread or process until it is started. */
warren_task *warren_task_new(warren_task_function *function, void *state,
                             const warren_task_options *options, warren_error *error);

/* Takes `task`, binds it to `process` and returns a new future of its result. Unless this fails,
 * the function runs exactly once, even if it is cancelled first, so it can always free its state.
 * A program has at most 25,000 tasks under way; one more is refused with WARREN_FULL. */
warren_future *warren_task_start(warren_process *process, warren_task *task, warren_error *error);

/* Frees a task that will not be started. */
void warren_task_discard(warren_task *task);

/* Whether the caller is a task that has been cancelled. */
bool warren_task_is_cancelled(void);

/* Waits for `delay_ms`; 0 just lets the others have a turn. Outside a task it blocks the thread.
 * False if the task is cancelled. */
bool warren_sleep(unsigned delay_ms, warren_error *error);

WARREN_END_API

#endif
