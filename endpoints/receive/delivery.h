/* One message on its way from the I/O thread to a handler, and its settlement on the way back.
 * The I/O thread owns the receipt, and whoever wins `is_settled` owns the settlement. */
#ifndef ENDPOINTS_RECEIVE_DELIVERY_H
#define ENDPOINTS_RECEIVE_DELIVERY_H

#include "channel/consumer.h"
#include "dispatch/round_robin.h"
#include "endpoints/observe/meter.h"
#include "endpoints/observe/span.h"

#include <warren/listener.h>

struct delivery {
    /* Counts the references. Its message is the one that handlers see, after the interceptors. */
    warren_conversation conversation;
    warren_listener *listener;
    warren_listener *host;   /* Another listener whose handler has it, or NULL. */
    warren_message *arrived; /* As it came from the broker. */
    struct route route;
    struct event_names *event; /* What an event subscriber has read from the key, or NULL. */
    uint16_t size;             /* Of its block. */
    bool is_redelivered;
    struct receipt receipt;
    struct work dispatch;
    STAILQ_ENTRY(delivery) link; /* Among the parked. */

    unsigned recalls;                /* The consumer's, when it arrived. */
    struct place *place;             /* In an ordering, once its turn has come; else NULL. */
    struct job job;                  /* While it waits for a worker. */
    struct wait_group *worker_group; /* Makes its worker's close wait for it, or NULL. */

    struct measure measure;
    struct span *span;

    bool is_deferred;
    atomic_bool is_settled;
    atomic_uint unfinished; /* Of two things: its handler's return, and its settlement. */
    struct work settle;
    enum settlement settlement;
    warren_message *reply;
    struct setback *setback;       /* Why it failed, or NULL. */
    struct remembered *remembered; /* Its id, among the listener's repeats; or NULL. */
    char names[];                  /* What `route` points to. */
};

/* The listener whose handler has it. */
static inline warren_listener *delivery_server(const struct delivery *delivery) {
    return delivery->host ? delivery->host : delivery->listener;
}

/* The delivery that `conversation` is, or NULL. */
struct delivery *delivery_behind(warren_conversation *conversation);

/* The I/O thread's side. An arrival whose tag is 0 did not come through the listener's consumer,
 * as a call to every worker does not, so the broker hears nothing of its settlement. */
void delivery_receive(warren_listener *listener, const struct arrival *arrival);
void delivery_on_released(struct receipt *receipt);

/* Takes the delivery on to its handler's thread. */
void delivery_forward(struct delivery *delivery);

/* Sends its reply, if it has one, and then retries it or gives it up. */
void delivery_fail(struct delivery *delivery, bool is_final, const char *reason);

void delivery_release(struct delivery *delivery);

/* Any thread. Whether the consumer has begun to recall it, or would have if it were unclaimed. */
bool delivery_is_outdated(const struct delivery *delivery);

/* Any thread, for one with a reply_to. Whether a reply may be what lost the connection and brought
 * it back. Then nothing may go to that address ahead of its acknowledgement. */
bool delivery_may_have_bounced(const struct delivery *delivery);

/* On the control thread. Takes the delivery to its handler, there or on a worker. */
void delivery_hand_over(struct delivery *delivery);

/* Takes the delivery, claims it and calls `handle`. False if it was too late for that. */
bool delivery_run(struct delivery *delivery, void (*handle)(struct delivery *delivery));

/* On the control thread: handles the next that was parked, or drops all if the listener has
 * stopped. True if more are due; one at a time lets the process stop or run a timer between them.
 */
bool deliveries_unpark(warren_listener *listener);

/* In `handle`: makes the closing of `host` wait for this delivery too. False if it has begun. */
bool delivery_lend(struct delivery *delivery, warren_listener *host);

/* Any thread: turns a kept delivery into a deferred one that no close waits for. False if the
 * consumer has recalled it. */
bool delivery_claim_kept(struct delivery *delivery);

/* In a handler: keeps the delivery until it is settled. */
void delivery_defer(struct delivery *delivery);

/* Any thread. True for the first caller only, who must go on to delivery_settle. */
static inline bool delivery_begin_settling(struct delivery *delivery) {
    return !atomic_exchange(&delivery->is_settled, true);
}

/* Any thread: logs that a user has tried to settle it again. Returns false. */
bool delivery_warn_settled(const struct delivery *delivery);

/* Takes `reply`, which is sealed or NULL. It goes to the delivery's reply_to, and the broker
 * cannot see the settlement without it. Frees a deferred delivery. False if the node is closed. */
bool delivery_settle(struct delivery *delivery, enum settlement settlement, warren_message *reply);

#endif
