/* What a handler may ask of its request. A deferred request belongs to whoever will answer it. */
#include "endpoints/rpc/server/request.h"

#include "core/error.h"
#include "endpoints/receive/stage_ordering.h"

struct delivery *request_behind(warren_conversation *conversation) {
    struct delivery *delivery = delivery_behind(conversation);
    return delivery && delivery->listener->type->requests ? delivery : NULL;
}

void request_check_answered(struct delivery *delivery) {
    if (delivery->is_deferred || delivery->is_settled)
        return;
    warren_error error;
    if (request_is_cancelled(delivery)) {
        report_cancelled(&error);
    } else {
        warren_error_set(&error, CODE_INTERNAL, NULL,
                         "the handler of \"%s\" neither replied nor deferred",
                         request_state(delivery)->operation->declared.name);
        log_write(&delivery->listener->node->log, WARREN_LOG_ERROR, &delivery->conversation, "%s",
                  error.message);
    }
    warren_reply_error(request_of(delivery), &error);
}

const char *warren_request_operation(const warren_request *request) {
    return request ? dialect_operation(((const struct delivery *)request)->arrived) : NULL;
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

bool warren_request_is_late(const warren_request *request) {
    return delivery_is_late((const struct delivery *)request);
}

void warren_request_defer(warren_request *request) {
    if (request)
        delivery_defer(delivery_of(request));
}
