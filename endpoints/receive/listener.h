/* What all consuming endpoints share: a consumer, the way from it to the control thread and back,
 * pausing, and a close that waits for handlers. The I/O thread owns the consumer, the control
 * thread owns `parked`, and the rest is for any thread. */
#ifndef ENDPOINTS_RECEIVE_LISTENER_H
#define ENDPOINTS_RECEIVE_LISTENER_H

#include "channel/consumer.h"
#include "endpoints/receive/delivery.h"
#include "endpoints/receive/retry.h"
#include "endpoints/receive/stage_poison.h"

#include <warren/listener.h>

struct listener_type {
    /* On the control thread, with the delivery's conversation current. When it returns, the
     * delivery is settled or deferred. */
    void (*handle)(struct delivery *delivery);
    /* In place of that, on the I/O thread: takes the delivery, for delivery_claim_kept. */
    void (*keep)(struct delivery *delivery);
    /* Optional, on the I/O thread, before either: true if it takes the delivery as `keep` does. */
    bool (*divert)(struct delivery *delivery);
    /* Optional, on any thread: it is about to consume; it takes no more (perhaps said twice). */
    void (*start)(warren_listener *listener);
    void (*stop)(warren_listener *listener);
    void (*resume)(warren_listener *listener); /* Optional, on any thread. */
    /* Optional, on the closing thread, once it has waited for `running`. */
    void (*drain)(warren_listener *listener, instant deadline);
    /* Optional, like `handle`: settles what an ordering has seen before. Default: an ack. */
    void (*refuse_duplicate)(struct delivery *delivery);
    void (*destroy)(warren_listener *listener);
    bool serves_requests; /* It is a request_listener, whose messages have deadlines. */
};

/* Embedded in the endpoint. */
struct warren_listener {
    struct refcount refs;
    const struct listener_type *type;
    struct handle handle;
    warren_node *node;
    warren_process *owner;   /* What it was opened on, whose interceptors apply. */
    warren_process *process; /* Where it runs: the owner, or a basic listener's hidden process. */
    warren_future *ready;
    warren_future *closed;
    bool is_awaited; /* Its opener waits for `ready`. */
    struct wait_group
        running; /* Deliveries from their handler's start until they are also settled. */
    struct wait_group sorting; /* The functions that number and key them, and that hear of gaps. */
    atomic_bool is_paused;
    STAILQ_HEAD(, delivery) parked; /* Arrived during a pause. */
    struct work unpark;
    atomic_bool is_unparking;
    struct ordering_stage *ordering; /* The stages before its handler; either may be NULL. */
    struct workers *workers;
    struct repeats *repeats; /* NULL unless it remembers ids. */
    struct retry_policy retry;

    struct meter *meter; /* Optional, set before listener_open. */
    struct work start;
    struct connection_observer observer;
    instant close_by;
    instant confirm_deadline;
    struct probation probation;
    struct consumer consumer;
};

/* `owner` is on a node. Whatever this returns, listener_release undoes it. Next, the endpoint
 * describes its queue in `consumer`. */
bool listener_init(warren_listener *listener, warren_process *owner,
                   const struct listener_type *type, warren_error *error);

/* Sets the consumer's prefetch, or `fallback` for 0. */
bool listener_set_prefetch(warren_listener *listener, unsigned prefetch, unsigned fallback,
                           warren_error *error);

/* After listener_set_prefetch: adds the stages that `options` name. `state` is the endpoint's. */
bool listener_set_dispatch(warren_listener *listener, const warren_dispatch_options *options,
                           void *state, warren_error *error);

/* Starts consuming, and waits for that if the node is connected. Handlers may run before it
 * returns. On failure the listener is closed and released. */
bool listener_open(warren_listener *listener, warren_error *error);

/* Takes no more, for good, and hands back what no handler has. Any thread but the I/O thread. */
void listener_stop(warren_listener *listener);

/* The worker that the calling thread runs, else the listener's own process. */
warren_process *listener_nearest_process(const warren_listener *listener);

void listener_close(warren_listener *listener);

warren_listener *listener_ref(warren_listener *listener);
void listener_release(warren_listener *listener);

#endif
