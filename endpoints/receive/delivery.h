/* One message on its way through a listener's pipeline. The I/O thread owns the receipt. The thread
 * that has claimed the delivery, and then the one that settles it, owns the rest. */
#ifndef ENDPOINTS_RECEIVE_DELIVERY_H
#define ENDPOINTS_RECEIVE_DELIVERY_H

#include "channel/receipt.h"
#include "endpoints/observe/meter.h"
#include "endpoints/observe/span.h"

#include <warren/listener.h>

/* What a handler or a stage decides about a delivery. settlement.h carries it out. */
enum verdict {
    VERDICT_ACK,
    VERDICT_REQUEUE,
    VERDICT_HAND_BACK, /* A requeue of one that was never tried, which a broker does not count. */
    VERDICT_RETRY,
    VERDICT_REJECT,
    VERDICT_POSTPONED, /* An acknowledgement of one whose delayed copy the broker has confirmed. */
};

/* The endpoint's state follows it in memory, then each stage's, then the route's text. */
struct delivery {
    /* Counts the references. Its message is the one that handlers see, after the interceptors. */
    warren_conversation conversation;
    warren_listener *listener;
    warren_message *arrived; /* As it came from the broker. */
    struct route route;
    struct receipt receipt;
    STAILQ_ENTRY(delivery) link; /* For whichever stage holds it. */
    unsigned recalls;            /* The consumer's count when it arrived. */
    unsigned rejections;         /* From x-death, if the listener may reject to the broker. */
    uint16_t size;               /* Of its block of memory. */
    bool is_redelivered;
    bool is_rerouted;  /* See struct arrival. */
    bool was_inflated; /* Although its content encoding names no compression. */
    bool is_admitted;  /* It has passed STAGE_ADMIT. */

    /* Metrics and tracing watch the two ends of the pipeline. */
    struct meter *meter;
    struct measure measure;
    struct span *span;

    atomic_bool is_deferred; /* The I/O thread reads it to answer a deadlock probe. */
    atomic_bool is_settled;
    atomic_bool is_in_call; /* A task or a batch handler has it, settled or not. */
    bool is_carried_out;    /* The I/O thread has acted on its verdict. */
    bool is_copied;         /* A retry or a dead letter is on its way. */
    bool is_dead;           /* That copy is a dead letter. */
    bool may_come_again;    /* It has failed, but no confirmed copy has taken its place. */
    bool awaits_release;    /* The stages hear of its outcome when the consumer releases it. */
    atomic_uint unfinished; /* Of two things: its handler's return, and its settlement. */
    enum verdict verdict;
    warren_message *reply;
    char *reason;                      /* For a retry or a rejection. */
    struct memory_retry *memory_retry; /* Or NULL. */
    struct withheld_verdict *withheld; /* Set while a verdict must wait for its transaction. */
    struct work settle;
    struct postponement *postponement; /* The I/O thread's, while its copy is on its way. */
};

STAILQ_HEAD(delivery_list, delivery);

/* On the I/O thread. NULL without memory. */
struct delivery *delivery_new(warren_listener *listener, const struct arrival *arrival);

static inline struct delivery *delivery_ref(struct delivery *delivery) {
    refcount_add(&delivery->conversation.refs);
    return delivery;
}

void delivery_release(struct delivery *delivery);

/* The exchange that it was sent to. For a delayed message, `route` has that of the ladder. */
const char *delivery_exchange(const struct delivery *delivery);

/* Starts to fetch it from the cache of the thread that wrote it. `delivery` may be NULL. */
static inline void delivery_prefetch(const struct delivery *delivery) {
    enum { LINE_SIZE = 64 };
    for (size_t offset = 0; delivery && offset < sizeof *delivery; offset += LINE_SIZE)
        __builtin_prefetch((const char *)delivery + offset, 1);
}

/* The delivery that `conversation` is, or NULL. */
struct delivery *delivery_behind(warren_conversation *conversation);

/* What the endpoint keeps in each delivery: `state_size` bytes, as its listener_type says. */
static inline void *delivery_state(const struct delivery *delivery) {
    return (void *)(delivery + 1);
}

/* For a stage that reads the body before its admission. `*message` is a reference to `arrived`. If
 * that is compressed, this checks its signature and replaces it by one that reads as plain. */
bool delivery_inflate_early(const struct delivery *delivery, warren_message **message,
                            warren_error *error);

/* For a user's function that reads the message before its admission. Returns a new reference to it:
 * inflated, unless it is going to be refused. Release it soon, since no limit counts it. */
warren_message *delivery_preview(const struct delivery *delivery);

/* Any thread. Whether its consumer has recalled deliveries since it arrived. */
bool delivery_is_outdated(const struct delivery *delivery);

/* Any thread. Whether it can never be claimed: it goes back to its queue, or the listener stops. */
bool delivery_is_recalled(const struct delivery *delivery);

/* Removes and releases those that are recalled. Returns how many are left. */
size_t delivery_list_drop_recalled(struct delivery_list *list);

/* Takes the first from a list, with the list's reference. NULL if it is empty. */
struct delivery *delivery_list_pop(struct delivery_list *list);

/* Claims the delivery, and calls `function` with its conversation current. That must settle or
 * defer it, and the listener's close waits for the settlement. Does nothing if it is recalled. */
void delivery_run(struct delivery *delivery,
                  void (*function)(struct delivery *delivery, void *argument), void *argument);

/* Any thread. Claims and defers the delivery, so that the caller may settle it. No close waits for
 * that. False if it is recalled. */
bool delivery_claim(struct delivery *delivery);

/* Whether it is claimed, and its handler has neither returned nor settled it. */
bool delivery_is_in_handler(const struct delivery *delivery);

/* Keeps a claimed delivery until it is settled. */
void delivery_defer(struct delivery *delivery);

/* Inside delivery_run, for a handler that is called after that returns. The delivery counts as in
 * its handler until one more delivery_finish_step. */
void delivery_add_step(struct delivery *delivery);

/* Its handler has returned, or it was settled. */
void delivery_finish_step(struct delivery *delivery);

/* Any thread, for one with a reply_to. Whether a reply may be what lost the connection and brought
 * it back. Then nothing may go to that address ahead of its acknowledgement. */
bool delivery_may_have_bounced(const struct delivery *delivery);

#endif
