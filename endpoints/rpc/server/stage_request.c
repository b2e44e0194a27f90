/* The stages that admit a request and run its handler, on the handler's thread. No state. */
#include "endpoints/rpc/server/stage_request.h"

#include "core/error.h"
#include "endpoints/rpc/server/reply_stream.h"
#include "endpoints/rpc/server/request_task.h"
#include "endpoints/rpc/server/server.h"
#include "endpoints/security/interceptors.h"

static bool refuse_operation(const struct delivery *delivery,
                             const struct operation_table *interface, warren_error *error) {
    const char *name = request_envelope(delivery, WARREN_REQUEST).destination;
    const char *operation = dialect_operation(delivery->arrived);
    if (!interface)
        return warren_error_set(error, CODE_UNAVAILABLE, NULL, "\"%s\" has no open server", name);
    char offered[WARREN_ERROR_MESSAGE_SIZE];
    operation_table_list(interface, offered, sizeof offered);
    if (!operation)
        return warren_error_set(
            error, CODE_BAD_REQUEST, NULL,
            "the request names no operation in its type property; \"%s\" has %s", name, offered);
    return warren_error_set(error, CODE_BAD_REQUEST, NULL,
                            "\"%s\" has no operation \"%s\"; it has %s", name, operation, offered);
}

static bool is_in_time(const struct delivery *delivery, warren_error *error) {
    const instant deadline = delivery->conversation.deadline;
    return deadline == NEVER || clock_now() < deadline ||
           warren_error_set(
               error, CODE_TIMEOUT, NULL,
               "the request was not run: by the worker's clock its deadline had passed");
}

static bool is_wanted(struct delivery *delivery, warren_error *error) {
    return !request_is_cancelled(delivery) || report_cancelled(error);
}

static const struct operation *admit(struct delivery *delivery, warren_error *error) {
    const warren_rpc_server *server = request_state(delivery)->server;
    const struct operation_table *interface = server ? &server->interface : NULL;
    const warren_listener *listener = delivery->listener;
    warren_envelope envelope = request_envelope(delivery, WARREN_REQUEST);
    envelope.message = delivery->arrived;
    delivery->span = span_handle(listener->owner, &envelope, &delivery->conversation);
    warren_message **message = &delivery->conversation.message;
    if (!is_in_time(delivery, error) || !is_wanted(delivery, error) ||
        !message_check(*message, listener->node->settings.max_body_size, error) ||
        !intercept_inbound(listener->owner, envelope, message, error))
        return NULL;
    const struct operation *operation =
        interface ? operation_table_find(interface, envelope.operation) : NULL;
    if (!operation) {
        refuse_operation(delivery, interface, error);
        return NULL;
    }
    return !operation->declared.params || params_check(&operation->params, *message, error)
               ? operation
               : NULL;
}

static bool offer_for_admission(struct stage *stage, struct delivery *delivery) {
    warren_error error;
    const struct operation *operation = admit(delivery, &error);
    request_state(delivery)->operation = operation;
    if (operation && (!operation->declared.streams || reply_stream_begin(delivery, &error)))
        return true;
    warren_reply_error(request_of(delivery), &error);
    return false;
}

static bool offer_to_handler(struct stage *stage, struct delivery *delivery) {
    const struct operation *operation = request_state(delivery)->operation;
    if (operation->declared.as_task) {
        request_task_start(delivery, operation);
        return false;
    }
    operation->declared.handler(request_of(delivery), operation->declared.state);
    request_check_answered(delivery);
    return false;
}

bool stage_admit_request_add(warren_listener *listener, warren_error *error) {
    static const struct stage_type type = {.position = STAGE_ADMIT, .offer = offer_for_admission};
    return pipeline_add(listener, &type, error) != NULL;
}

bool stage_run_operation_add(warren_listener *listener, warren_error *error) {
    static const struct stage_type type = {.position = STAGE_HANDLER, .offer = offer_to_handler};
    return pipeline_add(listener, &type, error) != NULL;
}
