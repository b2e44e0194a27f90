/* The stage of a listener that puts deliveries in order. The listener's control thread owns it. */
#include "endpoints/receive/stage_ordering.h"

#include "core/container.h"
#include "core/error.h"
#include "core/limits.h"

static struct ordering_stage *stage_of(struct sorter *sorter) {
    return CONTAINER_OF(sorter, struct ordering_stage, sorter);
}

static void drop(void *delivery) {
    delivery_release(delivery);
}

static bool has_started(void *delivery) {
    return atomic_load(&((struct delivery *)delivery)->receipt.claim) == CLAIM_TAKEN;
}

static void acknowledge(struct delivery *delivery) {
    if (delivery_begin_settling(delivery))
        delivery_settle(delivery, SETTLE_ACK, NULL);
}

static void hand_back(struct delivery *delivery) {
    if (delivery_begin_settling(delivery))
        delivery_settle(delivery, SETTLE_HAND_BACK, NULL);
}

static void dismiss_duplicate(struct delivery *delivery) {
    const struct listener_type *type = delivery->listener->type;
    delivery_run(delivery, type->refuse_duplicate ? type->refuse_duplicate : acknowledge);
}

/* ---- Passing on ---- */

/* While it is paused or has lost what it holds, a gap says nothing about the sender. */
static bool can_run(const struct ordering_stage *stage) {
    return !stage->listener->is_paused && stage->recalls == stage->listener->consumer.recalls;
}

/* The sequencer keeps its reference until it hears how the delivery ended. */
static bool pass_on(struct sorter *sorter, void *item, struct place *place) {
    struct delivery *delivery = item;
    delivery->place = place;
    warren_conversation_ref(&delivery->conversation);
    delivery_hand_over(delivery);
    return can_run(stage_of(sorter));
}

static void run(struct sorter *sorter, instant expired) {
    warren_listener *listener = stage_of(sorter)->listener;
    if (!can_run(stage_of(sorter)) || !wait_group_enter(&listener->sorting))
        return;
    listener_ref(listener); /* It may be closed. */
    sorter_run(sorter, expired);
    wait_group_leave(&listener->sorting);
    if (sorter->sequencer.has_failed)
        listener_stop(listener);
    listener_release(listener);
}

static void look_at_window(void *argument) {
    struct ordering_stage *stage = argument;
    stage->was_window_full = consumer_was_full(&stage->listener->consumer);
}

/* While slow handlers keep the window full, what is missing may just be waiting at the broker. */
static void review(struct sorter *sorter, instant expired) {
    struct ordering_stage *stage = stage_of(sorter);
    if (expired && sequencer_deadline(&sorter->sequencer) <= expired &&
        loop_call(&stage->listener->node->loop, look_at_window, stage) && stage->was_window_full)
        sequencer_restart_timeouts(&sorter->sequencer, clock_now());
    run(sorter, expired);
}

void ordering_stage_offer(struct ordering_stage *stage, struct delivery *delivery) {
    struct sorter *sorter = &stage->sorter;
    if (delivery_is_outdated(delivery) || !wait_group_enter(&stage->listener->sorting)) {
        delivery_release(delivery);
        return;
    }
    /* The first arrival after a recall: that is over, so no older claim changes any more. */
    if (delivery->recalls != stage->recalls)
        sequencer_recall(&sorter->sequencer, has_started, drop, clock_now());
    stage->recalls = delivery->recalls;

    const enum verdict verdict = is_out_of_turn(delivery->arrived)
                                     ? VERDICT_UNNUMBERED
                                     : sorter_offer(sorter, delivery, delivery->arrived);
    wait_group_leave(&stage->listener->sorting);
    if (verdict == VERDICT_TAKEN)
        run(sorter, 0);
    else if (verdict == VERDICT_UNNUMBERED)
        delivery_hand_over(delivery);
    else if (verdict == VERDICT_DUPLICATE)
        dismiss_duplicate(delivery);
    else
        delivery_run(delivery, hand_back);
}

void ordering_stage_resume(struct ordering_stage *stage) {
    if (wait_group_is_closed(stage->sorter.owner))
        return;
    sequencer_restart_timeouts(&stage->sorter.sequencer, clock_now());
    run(&stage->sorter, 0);
}

/* ---- Hearing how it ended ---- */

static void learn_outcome(struct delivery *delivery) {
    struct sorter *sorter = &delivery->listener->ordering->sorter;
    if (wait_group_is_closed(sorter->owner))
        return;
    if (delivery->settlement == SETTLE_REQUEUE || delivery->settlement == SETTLE_HAND_BACK) {
        sequencer_return(&sorter->sequencer, delivery->place, clock_now());
        sorter_review_soon(sorter);
    } else {
        struct delivery *copy = sequencer_finish(&sorter->sequencer, delivery->place);
        if (copy)
            dismiss_duplicate(copy);
    }
    delivery_release(delivery);
}

static void learn_posted_outcome(struct work *work) {
    struct delivery *delivery = CONTAINER_OF(work, struct delivery, dispatch);
    learn_outcome(delivery);
    delivery_release(delivery);
}

void ordering_stage_note_settled(struct delivery *delivery) {
    warren_process *process = delivery->listener->process;
    if (warren_process_is_current(process)) {
        learn_outcome(delivery);
        return;
    }
    delivery->dispatch.run = learn_posted_outcome;
    warren_conversation_ref(&delivery->conversation);
    if (!process_post(process, &delivery->dispatch))
        delivery_release(delivery);
}

/* ---- Setting up ---- */

static void ref(struct sorter *sorter) {
    listener_ref(stage_of(sorter)->listener);
}

static void release(struct sorter *sorter) {
    listener_release(stage_of(sorter)->listener);
}

bool ordering_stage_add(warren_listener *listener, const warren_ordering_options *options,
                        warren_error *error) {
    static const struct sorter_type type = {
        .review = review,
        .pass_on = pass_on,
        .drop = drop,
        .ref = ref,
        .release = release,
    };
    struct ordering_stage *stage = listener->ordering = allocate(sizeof *stage, error);
    if (!stage)
        return false;
    *stage = (struct ordering_stage){.listener = listener};
    if (!sorter_init(&stage->sorter, &type, &listener->running, options, error))
        return false;
    /* A full window is the back-pressure. Handing a message back would only fetch it again. */
    stage->sorter.sequencer.never_refuses = true;

    /* With the window full of held messages, the missing one could never arrive. */
    const unsigned held = stage->sorter.sequencer.options.max_messages;
    const unsigned prefetch = listener->consumer.prefetch;
    if (held > LIMIT_PREFETCH - prefetch)
        return error_set(error, WARREN_INVALID,
                         "the ordering holds %u messages and the prefetch is %u; together the "
                         "most is %d",
                         held, prefetch, LIMIT_PREFETCH);
    listener->consumer.prefetch = (uint16_t)(prefetch + held);
    return true;
}

warren_ordering_stats warren_listener_get_ordering_stats(const warren_listener *listener) {
    return listener && listener->ordering ? sequencer_stats(&listener->ordering->sorter.sequencer)
                                          : (warren_ordering_stats){0};
}
