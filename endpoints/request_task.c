/* Running a request's handler as a task, on the control thread. The task's conversation is the
 * delivery, which keeps that and its server in memory until the handler returns. */
#include "endpoints/request_task.h"

#include "core/error.h"
#include "dispatch/task.h"
#include "endpoints/rpc_server.h"

static warren_message *run_handler(void *state, warren_error *error) {
    const struct operation *operation = state;
    struct delivery *delivery = delivery_behind(warren_conversation_current());
    operation->declared.handler(request_of(delivery), operation->declared.state);
    if (delivery->is_deferred || !request_task_give_up(delivery))
        request_check_answered(delivery, operation);
    return NULL;
}

/* Nobody else can serve a call to a process's id. */
static void pass_on(struct delivery *delivery) {
    if (delivery->host)
        warren_reply_failure(request_of(delivery), CODE_UNAVAILABLE, NULL, NULL,
                             "the server closed before it had an answer");
    else if (delivery_begin_settling(delivery))
        delivery_settle(delivery, SETTLE_REQUEUE, NULL);
}

bool request_task_give_up(struct delivery *delivery) {
    const warren_task *task = task_current();
    if (!task || !task->is_cancelled || task->function != run_handler ||
        delivery_behind(task->conversation) != delivery)
        return false;
    pass_on(delivery);
    return true;
}

void request_task_start(struct delivery *delivery, const struct operation *operation) {
    warren_rpc_server *server = server_of(delivery->host ? delivery->host : delivery->listener);
    const warren_task_options options = {
        .stack_size = operation->declared.stack_size,
        .conversation = &delivery->conversation,
    };
    warren_error error;
    warren_task *task = warren_task_new(run_handler, (void *)operation, &options, &error);
    if (task && task_run_in_group(task, &server->tasks, &error))
        return;
    if (error.kind == WARREN_CLOSED)
        pass_on(delivery);
    else
        warren_reply_error(request_of(delivery), &error);
}
