/* Serving one request: the checks before its handler, and what the handler may ask of it. It runs
 * on the control thread; a deferred request belongs to whoever will answer it. */
#include "endpoints/rpc/server/request.h"

#include "core/error.h"
#include "endpoints/receive/stage_dedup.h"
#include "endpoints/rpc/server/reply_stream.h"
#include "endpoints/rpc/server/request_task.h"
#include "endpoints/security/interceptors.h"

struct delivery *request_behind(warren_conversation *conversation) {
    struct delivery *delivery = delivery_behind(conversation);
    return delivery && delivery->listener->type->serves_requests ? delivery : NULL;
}

static bool refuse_operation(const struct delivery *delivery,
                             const struct operation_table *interface, warren_error *error) {
    const char *name = request_envelope(delivery, WARREN_REQUEST).destination;
    const char *operation = message_text(delivery->arrived, PROPERTY_TYPE);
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

static const struct operation *admit(struct delivery *delivery,
                                     const struct operation_table *interface, warren_error *error) {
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

void request_serve(struct delivery *delivery, const struct operation_table *interface) {
    warren_request *request = request_of(delivery);
    warren_error error;
    const struct operation *operation = admit(delivery, interface, &error);
    if (!operation || (operation->declared.streams && !reply_stream_begin(delivery, &error))) {
        warren_reply_error(request, &error);
        return;
    }
    /* A stored answer would be the end of a stream without its parts. */
    if (delivery->listener->repeats && !operation->declared.streams && repeats_take(delivery))
        return;
    if (operation->declared.as_task) {
        request_task_start(delivery, operation);
        return;
    }
    operation->declared.handler(request, operation->declared.state);
    request_check_answered(delivery, operation);
}

void request_check_answered(struct delivery *delivery, const struct operation *operation) {
    if (delivery->is_deferred || delivery->is_settled)
        return;
    warren_error error;
    if (is_wanted(delivery, &error)) {
        warren_error_set(&error, CODE_INTERNAL, NULL,
                         "the handler of \"%s\" neither replied nor deferred",
                         operation->declared.name);
        log_write(&delivery->listener->node->log, WARREN_LOG_ERROR, &delivery->conversation, "%s",
                  error.message);
    }
    warren_reply_error(request_of(delivery), &error);
}

const char *warren_request_operation(const warren_request *request) {
    return request ? message_text(((const struct delivery *)request)->arrived, PROPERTY_TYPE)
                   : NULL;
}

warren_message *warren_request_message(warren_request *request) {
    return request ? delivery_of(request)->conversation.message : NULL;
}

warren_conversation *warren_request_conversation(warren_request *request) {
    return request ? &delivery_of(request)->conversation : NULL;
}

json_t *warren_request_json(warren_request *request) {
    return warren_message_json(warren_request_message(request), NULL);
}

void warren_request_defer(warren_request *request) {
    if (request)
        delivery_defer(delivery_of(request));
}
