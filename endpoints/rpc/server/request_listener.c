/* Setting up a listener whose deliveries are requests, on the thread that opens it. */
#include "endpoints/rpc/server/request_listener.h"

#include "core/error.h"
#include "endpoints/rpc/server/probe_answer.h"
#include "endpoints/rpc/server/request_translation.h"
#include "endpoints/rpc/server/service_location.h"
#include "endpoints/rpc/server/stage_broadcast_limit.h"
#include "endpoints/rpc/server/stage_deadlock.h"
#include "endpoints/rpc/server/stage_request.h"
#include "exchange/queue.h"

void request_listener_init(struct request_listener *listener) {
    *listener = (struct request_listener){0};
    cancellations_init(&listener->cancellations);
}

void request_listener_destroy(struct request_listener *listener) {
    warren_future_release(listener->control.connected);
    cancellations_destroy(&listener->cancellations);
}

bool request_listener_address(struct request_listener *listener, const char *name,
                              const warren_queue *queue, warren_error *error) {
    struct consumer *consumer = &listener->listener.consumer;
    struct service_location location;
    if (!service_locate(&location, listener->listener.node, &listener->dialect, name, queue, error))
        return false;
    if (queue && queue->is_retained)
        return error_set(error, WARREN_INVALID,
                         "every worker would get every request of a retained queue");
    memcpy(listener->name, location.name, NAME_SIZE);
    memcpy(consumer->queue, location.queue.queue, NAME_SIZE);
    if (location.routes_replies)
        memcpy(listener->reply_exchange, location.exchange.exchange, NAME_SIZE);
    listener_set_queue_kind(&listener->listener, queue, &location.queue);
    consumer->hands_back_on_pause = true;
    struct declarations *declarations = &consumer->declarations;
    return retry_policy_init(&listener->listener.retry, listener->listener.node, listener->name,
                             NULL, error) &&
           declarations_add(declarations, &location.queue, error) &&
           (!location.exchange.exchange[0] ||
            (declarations_add(declarations, &location.exchange, error) &&
             declarations_add(declarations, &location.binding, error)));
}

bool request_listener_add_stages(warren_listener *listener, const struct stage_type *chooser,
                                 const warren_dispatch_options *options, void *state,
                                 warren_error *error) {
    return stage_broadcast_limit_add(listener, error) && stage_deadlock_add(listener, error) &&
           listener_add_stages(listener, options, state, error) &&
           probe_answer_prepare(listener, error) && pipeline_add(listener, chooser, error) &&
           (!dialect_is_set(&requests_of(listener)->dialect) ||
            request_translation_add(listener, error)) &&
           stage_admit_request_add(listener, error) && stage_run_operation_add(listener, error);
}
