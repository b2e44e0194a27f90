/* Calls a subscriber's handler, and settles what that leaves. See handler_call.h for the thread. */
#include "endpoints/pubsub/handler_call.h"

#include "endpoints/pubsub/subscriber.h"
#include "endpoints/receive/settlement.h"

struct handler_call {
    size_t count;
    warren_delivery *deliveries[];
};

static struct handler_call *allocate_call(size_t capacity) {
    return calloc(1, sizeof(struct handler_call) + capacity * sizeof(warren_delivery *));
}

/* Without a call, the delivery goes back. */
static void add_delivery(struct handler_call *call, struct delivery *delivery) {
    delivery->is_in_call = call != NULL;
    if (call)
        call->deliveries[call->count++] = public_delivery(delivery_ref(delivery));
    else
        subscriber_return_delivery(delivery);
}

struct handler_call *handler_call_of_one(struct delivery *delivery) {
    struct handler_call *call = allocate_call(1);
    add_delivery(call, delivery);
    return call;
}

struct handler_call *handler_call_of_batch(const struct delivery_list *batch) {
    size_t count = 0;
    struct delivery *delivery = NULL;
    STAILQ_FOREACH(delivery, batch, link)
        count++;
    struct handler_call *call = allocate_call(count);
    STAILQ_FOREACH(delivery, batch, link)
        add_delivery(call, delivery);
    return call;
}

void handler_call_run(const struct handler_call *call) {
    const struct delivery *first = inner_delivery(call->deliveries[0]);
    const warren_subscriber *subscriber = subscriber_of(first->listener);
    if (subscriber->batch_handler)
        subscriber->batch_handler(call->deliveries, call->count, subscriber->state);
    else
        subscriber->handler(call->deliveries[0], subscriber->state);
}

void handler_call_finish(struct handler_call *call, enum verdict verdict) {
    for (size_t i = 0; i < call->count; i++) {
        struct delivery *delivery = inner_delivery(call->deliveries[i]);
        const bool is_left = !delivery->is_deferred && !delivery->is_settled;
        if (is_left && verdict == VERDICT_REQUEUE)
            subscriber_return_delivery(delivery);
        else if (is_left)
            settle(delivery, verdict);
        delivery->is_in_call = false;
        pipeline_returned(delivery);
        delivery_release(delivery);
    }
    free(call);
}
