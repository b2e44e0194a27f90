/* One call of a subscriber's handler, with references to its deliveries. They are claimed, and the
 * call belongs to the thread that has claimed them. */
#ifndef ENDPOINTS_PUBSUB_HANDLER_CALL_H
#define ENDPOINTS_PUBSUB_HANDLER_CALL_H

#include "endpoints/receive/delivery.h"

struct handler_call;

/* Each returns a new call. Without memory, it requeues the deliveries and returns NULL. */
struct handler_call *handler_call_of_one(struct delivery *delivery);
struct handler_call *handler_call_of_batch(const struct delivery_list *batch);

void handler_call_run(const struct handler_call *call);

/* Frees the call, and gives `verdict` to each delivery that is neither settled nor deferred. That
 * is VERDICT_ACK or VERDICT_REQUEUE. */
void handler_call_finish(struct handler_call *call, enum verdict verdict);

#endif
