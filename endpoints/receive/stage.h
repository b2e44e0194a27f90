/* A listener's pipeline: the list of stages that each delivery passes, chosen when it opens.
 *
 * A stage knows no other stage. It keeps its own state, for the listener and for each delivery, and
 * learns how a delivery ended only through the hooks here. docs/architecture.md has the whole path,
 * and how to add a stage. */
#ifndef ENDPOINTS_RECEIVE_STAGE_H
#define ENDPOINTS_RECEIVE_STAGE_H

#include "core/handle_list.h"
#include "endpoints/receive/delivery.h"

/* Where a stage goes in the list. Stages with the same position run in the order of their adding.
 */
enum stage_position {
    /* On the I/O thread, which must not block or run the user's code. */
    STAGE_ARRIVAL,
    STAGE_HAND_OVER, /* Moves it to the control thread, or keeps it until it is pulled. */
    /* On the listener's control thread. The consumer can still recall the delivery. */
    STAGE_ORDERING,
    STAGE_GATE,  /* For a stage that decides when a delivery may start: see pipeline_suspend. */
    STAGE_BATCH, /* From here to STAGE_BATCH_START, a batch goes on as a whole. */
    STAGE_WORKER_POOL,
    /* On the handler's thread. After STAGE_START the delivery is claimed, and must be settled. */
    STAGE_BATCH_START,
    STAGE_START,
    STAGE_DECODE,
    STAGE_ADMIT, /* The limits, the signature and the interceptors. */
    STAGE_DEDUP,
    STAGE_TRANSACTION,
    STAGE_HANDLER,
};

/* How a delivery ended, once nothing can change that. */
enum delivery_outcome {
    DELIVERY_HANDLED,
    DELIVERY_MOVED,    /* The broker has confirmed its retry, dead letter or delayed copy. */
    DELIVERY_REFUSED,  /* It will not come again, but it was never admitted to the handler. */
    DELIVERY_RETURNED, /* It will come again. */
};

struct stage;

/* Only `offer` or `offer_batch` is required. No hook takes the delivery: a stage that holds one
 * adds a reference. */
struct stage_type {
    enum stage_position position;
    size_t size;       /* Of a struct that starts with the stage, or 0 for a bare stage. */
    size_t state_size; /* Of what it keeps in each delivery. That starts as zeros. */

    /* Returns true to pass the delivery on. Otherwise the stage has settled it, or holds it for
     * pipeline_continue, or has found it recalled. */
    bool (*offer)(struct stage *stage, struct delivery *delivery);
    /* In place of `offer`, for a stage that follows one which passes on batches. `batch` is not
     * empty. The stage may take deliveries from its front, each with the list's reference. */
    void (*offer_batch)(struct stage *stage, struct delivery_list *batch);
    /* On the control thread: the stage must pass on what it has collected, unless none may start.
     */
    void (*flush)(struct stage *stage);
    /* Any thread, once for each delivery that is settled, whether or not it reached this stage. */
    void (*settled)(struct stage *stage, struct delivery *delivery, enum delivery_outcome outcome);
    /* On the I/O thread, after a pause, a close or a lost channel. The stage must drop each
     * delivery that it holds and that delivery_is_recalled. It must also check that, under the same
     * lock, before it holds another. */
    void (*recall)(struct stage *stage);
    /* On the I/O thread: the consumer no longer holds the delivery, settled or not. */
    void (*released)(struct stage *stage, struct delivery *delivery, bool comes_again);
    /* On the I/O thread: it has been given a verdict, but the consumer had released it. */
    void (*settled_late)(struct stage *stage, struct delivery *delivery);
    /* On the I/O thread: an attempt to consume failed, and so will the next unless somebody acts.
     */
    void (*refused)(struct stage *stage, const warren_error *error);
    /* On the handler's thread: a handler that was `is_in_call` has returned. */
    void (*returned)(struct stage *stage, struct delivery *delivery);
    /* On the answering thread: a request's answer, before the interceptors change it. */
    void (*answered)(struct stage *stage, struct delivery *delivery, warren_message *answer);

    /* These follow the listener's life. `resume` runs on any thread, and must not block. `close`
     * gets CLOSE_STOP, CLOSE_DRAIN and CLOSE_FINISH, or only the last if the open failed. */
    bool (*open)(struct stage *stage, warren_error *error);
    void (*resume)(struct stage *stage);
    void (*close)(struct stage *stage, enum close_step step, instant deadline);

    /* Any thread: a delivery, or the stage, is about to be freed. */
    void (*free_state)(struct stage *stage, struct delivery *delivery);
    void (*destroy)(struct stage *stage);
};

/* Hooks that run for every delivery. Few stages have them, so each hook has its own list. */
enum delivery_hook { HOOK_SETTLED, HOOK_RELEASED, HOOK_FREE_STATE, HOOK_COUNT };

struct stage {
    const struct stage_type *type;
    warren_listener *listener;
    struct stage *next;
    size_t state_offset; /* From the start of a delivery. */
    struct stage *next_with[HOOK_COUNT];
};

/* Embedded in the listener. It never changes once that is open. */
struct pipeline {
    struct stage *first;
    size_t delivery_size; /* With the state of every stage. */
    struct stage *first_with[HOOK_COUNT];
};

/* `state_size` is for the endpoint's own state in each delivery: see delivery_state. */
void pipeline_init(struct pipeline *pipeline, size_t state_size);
void pipeline_destroy(struct pipeline *pipeline);

/* Before the listener opens. Returns the new stage, zeroed past its `struct stage`, or NULL. */
void *pipeline_add(warren_listener *listener, const struct stage_type *type, warren_error *error);

/* The listener's stage of that type, or NULL. */
void *pipeline_find(const warren_listener *listener, const struct stage_type *type);

/* Each of these calls the hook of its name, in every stage that has it. */
bool pipeline_open(const struct pipeline *pipeline, warren_error *error);
void pipeline_settled(struct delivery *delivery, enum delivery_outcome outcome);
void pipeline_flush(const struct pipeline *pipeline);
void pipeline_recall(const struct pipeline *pipeline);
void pipeline_released(struct delivery *delivery, bool comes_again);
void pipeline_settled_late(struct delivery *delivery);
void pipeline_returned(struct delivery *delivery);
void pipeline_answered(struct delivery *delivery, warren_message *answer);
void pipeline_refused(const struct pipeline *pipeline, const warren_error *error);
void pipeline_resume(const struct pipeline *pipeline);
void pipeline_close(const struct pipeline *pipeline, enum close_step step, instant deadline);
void pipeline_free_state(struct delivery *delivery);

/* On the I/O thread: makes a delivery of the arrival, and offers it to the first stage. An arrival
 * whose tag is 0 did not come through the listener's consumer, as a call to every worker does not.
 * The broker hears nothing of its settlement. */
void pipeline_receive(warren_listener *listener, const struct arrival *arrival);

/* On the I/O thread: the same for a delivery that the consumer already holds. */
void pipeline_offer(struct delivery *delivery);

/* Offers the delivery to the stages after `stage`. True if they all passed it on. */
bool pipeline_continue(const struct stage *stage, struct delivery *delivery);

/* Offers a batch to the stage after `stage`. The caller keeps what that leaves in the list. */
void pipeline_continue_batch(const struct stage *stage, struct delivery_list *batch);

/* Back-pressure, for a listener with a handler. Called in `offer` at STAGE_GATE, it makes the
 * earlier stages keep later deliveries, as in a pause. Each suspend needs one unsuspend, from any
 * thread. */
void pipeline_suspend(warren_listener *listener);
void pipeline_unsuspend(warren_listener *listener);

static inline void *stage_state(const struct stage *stage, const struct delivery *delivery) {
    return (char *)delivery + stage->state_offset;
}

/* The reverse of stage_state. */
static inline struct delivery *stage_delivery(const struct stage *stage, const void *state) {
    return (struct delivery *)((char *)state - stage->state_offset);
}

#endif
