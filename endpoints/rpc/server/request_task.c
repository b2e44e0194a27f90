/* Running a request's handler as a task, on the control thread. The task's conversation is the
 * delivery, which keeps that and its server in memory until the handler returns. */
#include "endpoints/rpc/server/request_task.h"

#include "core/error.h"
#include "dispatch/task.h"
#include "endpoints/rpc/server/reply.h"
#include "endpoints/rpc/server/server.h"

struct canceller {
    struct watcher watcher;
    warren_future *cancellation;
    warren_task *task;
};

static void cancel_task(struct watcher *watcher) {
    const struct canceller *canceller = CONTAINER_OF(watcher, struct canceller, watcher);
    if (cancellation_has_come(canceller->cancellation))
        task_cancel(canceller->task);
}

static warren_message *run_handler(void *state, warren_error *error) {
    const struct operation *operation = state;
    struct delivery *delivery = delivery_behind(warren_conversation_current());
    struct canceller canceller = {
        .watcher.notify = cancel_task,
        .cancellation = request_cancellation(delivery, NULL),
        .task = task_current(),
    };
    future_watch(canceller.cancellation, &canceller.watcher);
    operation->declared.handler(request_of(delivery), operation->declared.state);
    future_unwatch(canceller.cancellation, &canceller.watcher);
    if (delivery->is_deferred || !request_task_give_up(delivery))
        request_check_answered(delivery);
    return NULL;
}

/* Nobody else can serve a call to a process's id, or this worker's share of a call to all. */
static void pass_on(struct delivery *delivery) {
    if (!consumer_redelivers(&delivery->listener->consumer) || request_is_broadcast(delivery))
        warren_reply_failure(request_of(delivery), CODE_UNAVAILABLE, NULL, NULL,
                             "the server closed before it had an answer");
    else
        request_requeue(delivery);
}

bool request_task_give_up(struct delivery *delivery) {
    const warren_task *task = task_current();
    if (!task || !task->is_cancelled || !delivery || delivery->is_settled ||
        task->function != run_handler || delivery_behind(task->conversation) != delivery ||
        request_is_cancelled(delivery))
        return false;
    pass_on(delivery);
    return true;
}

void request_task_start(struct delivery *delivery, const struct operation *operation) {
    warren_rpc_server *server = request_state(delivery)->server;
    const warren_task_options options = {
        .stack_size = operation->declared.stack_size,
        .conversation = &delivery->conversation,
    };
    warren_error error;
    warren_task *task = request_cancellation(delivery, &error)
                            ? warren_task_new(run_handler, (void *)operation, &options, &error)
                            : NULL;
    if (task && task_run_in_group(task, &server->tasks, &error))
        return;
    if (error.kind == WARREN_CLOSED)
        pass_on(delivery);
    else
        warren_reply_error(request_of(delivery), &error);
}
