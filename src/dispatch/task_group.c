/*
 * A group of tasks that are cancelled together. Safe on any thread: the group's lock guards its
 * state.
 */
#include "dispatch/task_group.h"

#include "dispatch/control.h"
#include "dispatch/task.h"

void task_group_init(struct task_group *group) {
    pthread_mutex_init(&group->lock, NULL);
    TAILQ_INIT(&group->members);
    wait_group_init(&group->unfinished);
}

void task_group_destroy(struct task_group *group) {
    wait_group_destroy(&group->unfinished);
    pthread_mutex_destroy(&group->lock);
}

bool task_group_join(struct task_group *group, struct membership *membership) {
    pthread_mutex_lock(&group->lock);
    const bool has_joined = wait_group_enter(&group->unfinished);
    if (has_joined) {
        membership->group = group;
        TAILQ_INSERT_TAIL(&group->members, membership, link);
    }
    pthread_mutex_unlock(&group->lock);
    return has_joined;
}

void task_group_leave(struct membership *membership) {
    struct task_group *group = membership->group;
    if (!group)
        return;
    pthread_mutex_lock(&group->lock);
    TAILQ_REMOVE(&group->members, membership, link);
    pthread_mutex_unlock(&group->lock);
    wait_group_leave(&group->unfinished);
}

/* Cancels every task. Returns a list of those that belong to the calling thread, with a reference
 * to each. */
static struct membership *cancel_members(struct task_group *group) {
    struct membership *own = NULL;
    struct membership *membership = NULL;
    pthread_mutex_lock(&group->lock);
    wait_group_close(&group->unfinished);
    TAILQ_FOREACH(membership, &group->members, link) {
        warren_task *task = membership->task;
        task_cancel(task);
        if (task->process != control_current() || membership->is_unwinding)
            continue;
        warren_future_ref(&task->future);
        membership->is_unwinding = true;
        membership->next_to_unwind = own;
        own = membership;
    }
    pthread_mutex_unlock(&group->lock);
    return own;
}

void task_group_cancel(struct task_group *group) {
    for (struct membership *own = cancel_members(group); own;) {
        warren_task *task = own->task;
        own = own->next_to_unwind;
        task_resume(task);
        warren_future_release(&task->future);
    }
}

int64_t task_group_grace(const warren_process *process) {
    const unsigned timeout_ms = process_close_timeout_ms(process);
    return close_deadline(CLOSE_FLUSH, 0, timeout_ms) - close_deadline(CLOSE_DRAIN, 0, timeout_ms);
}

static bool has_tasks_on_other_threads(struct task_group *group) {
    pthread_mutex_lock(&group->lock);
    struct membership *each = TAILQ_FIRST(&group->members);
    while (each && (warren_process_is_current(each->task->process) ||
                    !control_is_driven(each->task->process)))
        each = TAILQ_NEXT(each, link);
    pthread_mutex_unlock(&group->lock);
    return each != NULL;
}

void task_group_drain(struct task_group *group, warren_process *process, instant deadline) {
    control_await_group(process, &group->unfinished, deadline);
    task_group_cancel(group);
    const instant grace_deadline = deadline + task_group_grace(process);
    control_await_group(process, &group->unfinished, grace_deadline);
    /* On a control thread, the calls above returned at once. The caller may itself be a task, so
     * the group may never empty. Wait only for the tasks of other threads. */
    while (has_tasks_on_other_threads(group) && clock_now() < grace_deadline)
        wait_group_wait(&group->unfinished, clock_after_ms(1));
}
