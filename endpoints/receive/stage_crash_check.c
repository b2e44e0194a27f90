/* Puts a listener's crash check into its pipeline. The check runs on the I/O thread.
 *
 * A death must count only against a message whose handler was about to run. So with a handler, the
 * check comes after the ordering: a gate on the control thread suspends the pipeline, sends one
 * redelivery to the check, and gets it back. Without a handler, deliveries pass the check as they
 * arrive.
 *
 * The gate flushes the pipeline before and after that redelivery, so that it shares no batch. */
#include "endpoints/receive/stage_crash_check.h"

#include "core/container.h"
#include "endpoints/receive/crash_check.h"
#include "endpoints/receive/listener.h"

struct arrival_stage {
    struct stage stage;
    struct gate *gate; /* NULL for a subscriber that is pulled. */
    struct crash_check check;
};

struct arrival_state {
    bool is_counted; /* The check has seen this redelivery arrive. */
};

/* The pipeline is suspended once until the check is idle, and once more while `passed` is posted.
 */
struct gate {
    struct stage stage;
    struct crash_check *check;
    struct work submit; /* To the I/O thread, with `submitted`. */
    struct delivery *submitted;
    bool awaits_idle;  /* The I/O thread's. */
    struct work admit; /* To the control thread, with `passed`, unless a recall takes that first. */
    _Atomic(struct delivery *) passed;
};

static struct arrival_stage *arrival_stage_of(struct crash_check *check) {
    return CONTAINER_OF(check, struct arrival_stage, check);
}

/* ---- On the control thread ---- */

static bool offer_to_gate(struct stage *stage, struct delivery *delivery) {
    struct gate *gate = (struct gate *)stage;
    if (!delivery->receipt.may_follow_crash || !gate->check->wants_redeliveries)
        return true;
    pipeline_suspend(stage->listener);
    pipeline_flush(&stage->listener->pipeline);
    gate->submitted = delivery_ref(delivery);
    if (!loop_post(&stage->listener->node->loop, &gate->submit))
        delivery_release(delivery);
    return false;
}

static void admit(struct work *work) {
    struct gate *gate = CONTAINER_OF(work, struct gate, admit);
    warren_listener *listener = gate->stage.listener;
    struct delivery *delivery = atomic_exchange(&gate->passed, NULL);
    if (delivery) {
        pipeline_continue(&gate->stage, delivery);
        pipeline_flush(&listener->pipeline);
        delivery_release(delivery);
    }
    pipeline_unsuspend(listener);
    listener_release(listener);
}

/* ---- On the I/O thread ---- */

static void submit(struct work *work) {
    struct gate *gate = CONTAINER_OF(work, struct gate, submit);
    struct delivery *delivery = gate->submitted;
    gate->awaits_idle = true;
    if (!gate->stage.listener->consumer.is_closed)
        crash_check_add(gate->check, delivery);
    delivery_release(delivery);
}

static void on_pass(struct crash_check *check, struct delivery *delivery) {
    struct arrival_stage *arrival = arrival_stage_of(check);
    struct gate *gate = arrival->gate;
    if (!gate) {
        pipeline_continue(&arrival->stage, delivery);
        return;
    }
    pipeline_suspend(check->listener);
    gate->passed = delivery_ref(delivery);
    if (!process_post(listener_ref(check->listener)->process, &gate->admit))
        listener_release(check->listener);
}

static void on_idle(struct crash_check *check) {
    struct gate *gate = arrival_stage_of(check)->gate;
    if (!gate || !gate->awaits_idle)
        return;
    gate->awaits_idle = false;
    pipeline_unsuspend(check->listener);
}

static bool offer_on_arrival(struct stage *stage, struct delivery *delivery) {
    struct arrival_stage *arrival = (struct arrival_stage *)stage;
    struct arrival_state *state = stage_state(stage, delivery);
    state->is_counted = delivery->receipt.may_follow_crash;
    crash_check_note_arrival(&arrival->check, delivery);
    if (arrival->gate || (!state->is_counted && crash_check_is_idle(&arrival->check)))
        return true;
    crash_check_add(&arrival->check, delivery);
    return false;
}

static void released(struct stage *stage, struct delivery *delivery, bool comes_again) {
    if (((const struct arrival_state *)stage_state(stage, delivery))->is_counted)
        crash_check_note_release(&((struct arrival_stage *)stage)->check, delivery, comes_again);
}

static void recall(struct stage *stage) {
    struct arrival_stage *arrival = (struct arrival_stage *)stage;
    struct delivery *passed = arrival->gate ? atomic_exchange(&arrival->gate->passed, NULL) : NULL;
    if (passed)
        delivery_release(passed);
    crash_check_recall(&arrival->check);
}

bool stage_crash_check_add(warren_listener *listener, warren_error *error) {
    static const struct crash_check_events events = {.pass = on_pass, .idle = on_idle};
    static const struct stage_type arrival_type = {
        .position = STAGE_ARRIVAL,
        .size = sizeof(struct arrival_stage),
        .state_size = sizeof(struct arrival_state),
        .offer = offer_on_arrival,
        .recall = recall,
        .released = released,
    };
    static const struct stage_type gate_type = {
        .position = STAGE_GATE,
        .size = sizeof(struct gate),
        .offer = offer_to_gate,
    };
    struct arrival_stage *arrival = pipeline_add(listener, &arrival_type, error);
    if (!arrival)
        return false;
    crash_check_init(&arrival->check, listener, &events);
    if (listener->type->is_pulled)
        return true;
    struct gate *gate = arrival->gate = pipeline_add(listener, &gate_type, error);
    if (!gate)
        return false;
    gate->check = &arrival->check;
    gate->submit.run = submit;
    gate->admit.run = admit;
    return true;
}
