/* Serving one request. It starts on the control thread; the reply may come from any. */
#ifndef ENDPOINTS_REQUEST_H
#define ENDPOINTS_REQUEST_H

#include "core/container.h"
#include "endpoints/cancellation.h"
#include "endpoints/interface.h"
#include "endpoints/listener.h"
#include "endpoints/request_line.h"

#include <warren/interceptor.h>

/* The first part of a listener whose deliveries are requests. */
struct request_listener {
    warren_listener listener;
    char name[NAME_SIZE]; /* What callers call it: a service, or a process's id. */
    struct cancellations cancellations;
    struct request_line line;
};

static inline struct request_listener *requests_of(const warren_listener *listener) {
    return CONTAINER_OF(listener, struct request_listener, listener);
}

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

/* Before listener_init, and in the type's `destroy`. */
void request_listener_init(struct request_listener *listener);
void request_listener_destroy(struct request_listener *listener);

/* The request that `conversation` is, or NULL. */
struct delivery *request_behind(warren_conversation *conversation);

/* Describes the queue of a service that is given by `name` or by `queue`. */
bool request_listener_address(struct request_listener *listener, const char *name,
                              const warren_queue *queue, warren_error *error);

/* Checks the request and runs its operation. Unless the handler deferred it or is a task, it is
 * answered on return. `interface` is NULL if there is nothing to serve it with. */
void request_serve(struct delivery *delivery, const struct interface *interface);

/* After the handler: answers with a 500 unless it has replied or deferred. */
void request_check_answered(struct delivery *delivery, const struct operation *operation);

/* Where its answers go: NULL if it names no address, or one that is not safe to publish to. */
const char *request_reply_to(const struct delivery *delivery);

/* Addresses a reply or a part, and sends it through finish_message. */
bool reply_prepare(const struct delivery *delivery, warren_message *answer, warren_error *error);

/* Gives the request back to its queue, unless it has been answered. */
void request_requeue(struct delivery *delivery);

/* A failure that is ready for delivery_settle, or NULL without memory. */
warren_message *reply_without_interceptors(const struct delivery *delivery,
                                           const warren_error *reason);

#endif
