/* Serving one request. It starts on the control thread; the reply may come from any. */
#ifndef ENDPOINTS_RPC_SERVER_REQUEST_H
#define ENDPOINTS_RPC_SERVER_REQUEST_H

#include "endpoints/dialects/warren.h"
#include "endpoints/rpc/server/operations.h"
#include "endpoints/rpc/server/request_listener.h"

#include <warren/interceptor.h>

/* What a listener of requests keeps in each delivery. */
struct request_state {
    warren_rpc_server *server;         /* Whose handler gets it, or NULL if none is open. */
    const struct operation *operation; /* Once it is admitted. */
    /* The rest is for a server with a dialect. */
    warren_message *decoded;   /* The request in Warren's convention, or NULL. */
    warren_message *undecoded; /* What the dialect was given: as it arrived, but inflated. */
    bool has_both_kinds;       /* Of arguments: see positional.h. */
    int64_t not_before_ms;
};

static inline struct request_state *request_state(const struct delivery *delivery) {
    return delivery_state(delivery);
}

/* A request is a delivery by another name. */
static inline warren_request *request_of(struct delivery *delivery) {
    return (warren_request *)delivery;
}

static inline struct delivery *delivery_of(warren_request *request) {
    return (struct delivery *)request;
}

/* The request in Warren's convention, before the interceptors. */
static inline const warren_message *request_decoded(const struct delivery *delivery) {
    const warren_message *decoded = request_state(delivery)->decoded;
    return decoded ? decoded : delivery->arrived;
}

/* What interceptors are told of the request or its reply, less the message. */
static inline warren_envelope request_envelope(const struct delivery *delivery,
                                               warren_message_kind kind) {
    return (warren_envelope){
        .kind = kind,
        .destination = requests_of(delivery->listener)->name,
        .operation = dialect_operation(request_decoded(delivery)),
    };
}

/* The request that `conversation` is, or NULL. */
struct delivery *request_behind(warren_conversation *conversation);

/* False once its deadline has passed or its caller has cancelled it. Its handler must then not
 * start, and `error` is the answer. */
bool request_is_awaited(struct delivery *delivery, warren_error *error);

/* After the handler: answers with a 500 unless it has replied or deferred. */
void request_check_answered(struct delivery *delivery);

#endif
