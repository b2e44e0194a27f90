/* A listener whose deliveries are requests: a server's, or that of a process's own queue. Each
 * part says which thread owns it. */
#ifndef ENDPOINTS_RPC_SERVER_REQUEST_LISTENER_H
#define ENDPOINTS_RPC_SERVER_REQUEST_LISTENER_H

#include "core/container.h"
#include "endpoints/dialects/translation.h"
#include "endpoints/receive/listener.h"
#include "endpoints/rpc/server/cancellation.h"
#include "endpoints/rpc/server/server_control.h"

/* Embedded in its endpoint. */
struct request_listener {
    warren_listener listener;
    char name[NAME_SIZE]; /* What callers call it: a service, or a process's id. */
    struct dialect dialect;
    char reply_exchange[NAME_SIZE]; /* Empty unless the dialect routes replies. */
    struct cancellations cancellations;
    struct server_control control;
};

static inline struct request_listener *requests_of(const warren_listener *listener) {
    return CONTAINER_OF(listener, struct request_listener, listener);
}

/* Before listener_init, and in the type's `destroy`. */
void request_listener_init(struct request_listener *listener);
void request_listener_destroy(struct request_listener *listener);

/* Once it has its dialect: describes the queue of a service that is given by `name` or by `queue`.
 */
bool request_listener_address(struct request_listener *listener, const char *name,
                              const warren_queue *queue, warren_error *error);

/* After request_listener_address. `chooser` is the stage that sets each request's server. */
bool request_listener_add_stages(warren_listener *listener, const struct stage_type *chooser,
                                 const warren_dispatch_options *options, void *state,
                                 warren_error *error);

#endif
