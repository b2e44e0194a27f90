/* Serving one request. It starts on the control thread; the reply may come from any. */
#ifndef ENDPOINTS_RPC_SERVER_REQUEST_H
#define ENDPOINTS_RPC_SERVER_REQUEST_H

#include "endpoints/rpc/server/operations.h"
#include "endpoints/rpc/server/request_listener.h"

#include <warren/interceptor.h>

/* A request is a delivery by another name. */
static inline warren_request *request_of(struct delivery *delivery) {
    return (warren_request *)delivery;
}

static inline struct delivery *delivery_of(warren_request *request) {
    return (struct delivery *)request;
}

/* What interceptors are told of the request or its reply, less the message. */
static inline warren_envelope request_envelope(const struct delivery *delivery,
                                               warren_message_kind kind) {
    return (warren_envelope){
        .kind = kind,
        .destination = requests_of(delivery->listener)->name,
        .operation = message_text(delivery->arrived, PROPERTY_TYPE),
    };
}

/* The request that `conversation` is, or NULL. */
struct delivery *request_behind(warren_conversation *conversation);

/* Checks the request and runs its operation. Unless the handler deferred it or is a task, it is
 * answered on return. `interface` is NULL if there is nothing to serve it with. */
void request_serve(struct delivery *delivery, const struct operation_table *interface);

/* After the handler: answers with a 500 unless it has replied or deferred. */
void request_check_answered(struct delivery *delivery, const struct operation *operation);

#endif
