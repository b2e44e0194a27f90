/*
 * Creates a task, binds it to a process, and resumes it until it returns. task.h says which thread
 * owns what.
 */
#include "dispatch/task.h"

#include "core/container.h"
#include "core/error.h"
#include "core/limits.h"
#include "dispatch/control.h"
#include "dispatch/task_host.h"

static _Thread_local warren_task *running;

static warren_task *task_of(warren_future *future) {
    return CONTAINER_OF(future, warren_task, future);
}

/* A task that closes another process may run that process's callbacks on its own stack. Those
 * callbacks are not part of the task. */
warren_task *task_current(void) {
    return running && running->process == control_current() ? running : NULL;
}

warren_task *task_swap(warren_task *task) {
    warren_task *previous = running;
    running = task;
    return previous;
}

/* ---- On the control thread ---- */

static void run_function(void *argument) {
    warren_task *task = argument;
    warren_error error = {0};
    warren_message *result = task->function(task->state, &error);
    if (!result && error.kind != WARREN_OK)
        warren_future_fail(&task->future, &error);
    else
        warren_future_resolve(&task->future, result);
}

static void finish(warren_task *task) {
    task->phase = TASK_RETURNED;
    task_host_release_fiber(task->host, task->fiber);
    task_group_leave(&task->in_endpoint_group);
    task_group_leave(&task->in_process_group);
    /* Release this last, because a handler's conversation keeps its endpoint's task group in
     * memory. */
    warren_conversation_release(task->conversation);
    warren_conversation_release(task->group_owner);
    task->conversation = task->group_owner = NULL;
    warren_future_release(&task->future);
}

void task_resume(warren_task *task) {
    if (task->phase == TASK_RUNNING || task->phase == TASK_RETURNED)
        return;
    if (task->phase == TASK_NEW)
        fiber_load(task->fiber, run_function, task);
    task->phase = TASK_RUNNING;
    warren_task *outer_task = task_swap(task);
    warren_conversation *outer_conversation = conversation_swap(task->conversation);
    const bool has_returned = fiber_resume(task->fiber);
    conversation_swap(outer_conversation);
    task_swap(outer_task);
    if (has_returned)
        finish(task);
}

static void on_wake(struct work *work) {
    warren_task *task = CONTAINER_OF(work, warren_task, wake);
    atomic_store(&task->is_waking, false);
    task_resume(task);
    warren_future_release(&task->future);
}

static void on_timer(struct timer *timer) {
    warren_task *task = CONTAINER_OF(timer, warren_task, timer);
    warren_future_ref(&task->future);
    task_resume(task);
    warren_future_release(&task->future);
}

void task_await(warren_task *task, warren_future *future, instant deadline) {
    if (task->is_cancelled || warren_future_is_done(future))
        return;
    warren_conversation *conversation = warren_conversation_current();
    future_watch(future, &task->watcher);
    timer_set(&task->process->timers, &task->timer, deadline);
    /* Loop, because a wake-up may be left over from an earlier wait. */
    do {
        task->phase = TASK_WAITING;
        fiber_suspend(task->fiber);
    } while (!task->is_cancelled && !warren_future_is_done(future) &&
             (deadline == NEVER || timer_is_set(&task->timer)));
    timer_clear(&task->process->timers, &task->timer);
    future_unwatch(future, &task->watcher);
    conversation_swap(conversation);
}

static void wake(warren_task *task);

void task_yield(warren_task *task) {
    warren_conversation *conversation = warren_conversation_current();
    /* A wake-up left over from an earlier wait is ahead of work that was posted since. In that
     * case, suspend twice. */
    for (int turns = task->is_waking ? 2 : 1; turns > 0 && !task->is_cancelled; turns--) {
        wake(task);
        task->phase = TASK_WAITING;
        fiber_suspend(task->fiber);
    }
    conversation_swap(conversation);
}

/* ---- On any thread ---- */

static void wake(warren_task *task) {
    if (atomic_exchange(&task->is_waking, true))
        return;
    warren_future_ref(&task->future);
    if (!process_post(task->process, &task->wake))
        warren_future_release(&task->future);
}

static void on_future_done(struct watcher *watcher) {
    wake(CONTAINER_OF(watcher, warren_task, watcher));
}

void task_cancel(warren_task *task) {
    atomic_store(&task->is_cancelled, true);
    wake(task);
}

static void cancel(warren_future *future) {
    task_cancel(task_of(future));
}

static void destroy(warren_future *future) {
    warren_task *task = task_of(future);
    warren_conversation_release(task->conversation);
    warren_conversation_release(task->group_owner);
    process_release(task->process);
    free(task);
}

bool task_check_stack_size(size_t stack_size, warren_error *error) {
    return stack_size == 0 ||
           (stack_size >= LIMIT_LEAST_STACK_SIZE && stack_size <= LIMIT_STACK_SIZE) ||
           error_set(error, WARREN_INVALID, "stack_size is %zu bytes; it must be from %d to %d",
                     stack_size, LIMIT_LEAST_STACK_SIZE, LIMIT_STACK_SIZE);
}

warren_task *warren_task_new(warren_task_function *function, void *state,
                             const warren_task_options *options, warren_error *error) {
    static const struct future_type type = {.cancel = cancel, .destroy = destroy};
    static const warren_task_options defaults;
    options = options ? options : &defaults;
    if (!callback_given(function, error) || !options_known(options, error) ||
        !task_check_stack_size(options->stack_size, error))
        return NULL;
    warren_task *task = allocate(sizeof *task, error);
    if (!task)
        return NULL;
    *task = (warren_task){
        .function = function,
        .state = state,
        .stack_size = options->stack_size ? options->stack_size : LIMIT_DEFAULT_STACK_SIZE,
        .is_endless = options->endless,
        .conversation = warren_conversation_ref(
            options->conversation ? options->conversation : warren_conversation_current()),
        .in_process_group.task = task,
        .in_endpoint_group.task = task,
        .watcher.notify = on_future_done,
        .timer.expired = on_timer,
        .wake.run = on_wake,
    };
    future_init(&task->future, &type);
    return task;
}

void warren_task_discard(warren_task *task) {
    if (task)
        warren_future_release(&task->future);
}

/* On success, the task holds a reference to itself until it has returned. */
static bool bind_to(warren_task *task, warren_process *process, warren_error *error) {
    task->process = process_ref(process);
    task->host = task_host_of(process, error);
    task->fiber = task->host ? task_host_acquire_fiber(task->host, task->stack_size, error) : NULL;
    if (!task->fiber)
        return false;
    warren_future_ref(&task->future);
    if (task_group_join(task_host_group(task->host, task->is_endless), &task->in_process_group))
        return true;
    task_host_release_fiber(task->host, task->fiber);
    warren_future_release(&task->future);
    return error_set(error, WARREN_CLOSED, "process \"%s\" is closing", process->name);
}

warren_future *warren_task_start(warren_process *process, warren_task *task, warren_error *error) {
    if (handle_given(process, "process", error) && handle_given(task, "task", error) &&
        process_expect_callbacks(process, error) && bind_to(task, process, error)) {
        wake(task);
        return &task->future;
    }
    warren_task_discard(task);
    return NULL;
}

bool task_run_in_group(warren_task *task, struct task_group *group, warren_error *error) {
    bool is_accepted = bind_to(task, control_current(), error);
    if (is_accepted && !task_group_join(group, &task->in_endpoint_group)) {
        is_accepted = error_set(error, WARREN_CLOSED, "the endpoint is closed");
        finish(task);
    }
    if (is_accepted)
        task_resume(task);
    warren_future_release(&task->future);
    return is_accepted;
}

bool warren_task_is_cancelled(void) {
    const warren_task *task = task_current();
    return task && task->is_cancelled;
}
