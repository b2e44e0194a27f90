/* Puts deliveries in order, on the listener's control thread. Outcomes and recalls come from other
 * threads, so the sequencer is under a lock. What waits here is neither claimed nor acknowledged.
 */
#include "endpoints/receive/stage_ordering.h"
#include "dispatch/range_set.h"

#include "core/container.h"
#include "core/error.h"
#include "core/limits.h"
#include "dispatch/control.h"
#include "dispatch/sorter.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/dialects/warren.h"
#include "endpoints/receive/listener.h"
#include "endpoints/receive/settlement.h"
#include "endpoints/security/same_message.h"

struct ordering {
    struct stage stage;
    bool accepts_late;
    struct wait_group active; /* Around the user's functions, which a close waits for. */
    /* Time spent paused or disconnected does not count towards a gap's timeout. After a recall, no
     * gap times out until the next arrival. */
    atomic_bool was_recalled;
    atomic_bool has_moved; /* A delivery was settled since the window was last examined. */
    pthread_mutex_t lock;
    struct sorter sorter;
    struct delivery_list duplicates; /* Came while the first copy was being handled. */
    /* Numbers, of any source, that count as handled though their message failed and may come again.
     */
    struct range_set unconfirmed;
};

struct ordering_state {
    struct place *place; /* From its turn until its outcome. Under the lock. */
    bool is_late;
    int64_t number;
};

static const struct stage_type ordering_type;

static struct ordering *ordering_of(struct sorter *sorter) {
    return CONTAINER_OF(sorter, struct ordering, sorter);
}

static struct ordering_state *state_of(const struct delivery *delivery) {
    const struct stage *stage = pipeline_find(delivery->listener, &ordering_type);
    return stage ? stage_state(stage, delivery) : NULL;
}

/* ---- Deliveries that do not reach the handler ---- */

/* A failure that nobody hears would make a dead letter of a request that was served. */
static void dismiss_duplicate(struct delivery *delivery, void *unused) {
    const struct request_hooks *requests = delivery->listener->type->requests;
    if (requests && requests->reply_to(delivery))
        requests->answer(delivery,
                         failure_new(CODE_CONFLICT, "duplicate",
                                     "a request with this number has been served before", NULL));
    else
        settle(delivery, VERDICT_ACK);
}

/* The first copy will answer the caller, and a failure now would get there before it. */
static void dismiss_repeat(struct delivery *delivery, void *unused) {
    settle(delivery, VERDICT_ACK);
}

static void reject_late(struct delivery *delivery, void *unused) {
    settle_as_dead(delivery, CODE_CONFLICT, "late",
                   "it came late, after its number had been skipped");
}

static void reject_conflict(struct delivery *delivery, void *unused) {
    settle_as_dead(delivery, CODE_CONFLICT, "duplicate",
                   "two other messages with its number and other contents were waiting");
}

static void hand_back(struct delivery *delivery, void *unused) {
    settle(delivery, VERDICT_HAND_BACK);
}

static void dismiss_duplicates(struct ordering *ordering) {
    for (;;) {
        pthread_mutex_lock(&ordering->lock);
        struct delivery *delivery = delivery_list_pop(&ordering->duplicates);
        pthread_mutex_unlock(&ordering->lock);
        if (!delivery)
            return;
        delivery_run(delivery, dismiss_duplicate, NULL);
        delivery_release(delivery);
    }
}

/* ---- Passing on ---- */

static bool can_run(const struct ordering *ordering) {
    return listener_is_flowing(ordering->stage.listener) && !ordering->was_recalled;
}

/* The sequencer keeps its reference until it hears of the outcome. */
static void take(struct sorter *sorter, const struct turn *turn) {
    struct ordering_state *state =
        stage_state(&ordering_of(sorter)->stage, delivery_ref(turn->item));
    state->place = turn->place;
    state->is_late = turn->is_late;
}

static bool pass_on(struct sorter *sorter, void *delivery) {
    const struct ordering *ordering = ordering_of(sorter);
    const struct ordering_state *state = stage_state(&ordering->stage, delivery);
    if (state->is_late && !ordering->accepts_late)
        delivery_run(delivery, reject_late, NULL);
    else
        pipeline_continue(&ordering->stage, delivery);
    delivery_release(delivery);
    return can_run(ordering);
}

static void run(struct ordering *ordering, instant expired) {
    if (!can_run(ordering) || !wait_group_enter(&ordering->active))
        return;
    sorter_run(&ordering->sorter, expired);
    wait_group_leave(&ordering->active);
    if (ordering->sorter.sequencer.has_failed)
        listener_stop(ordering->stage.listener);
}

static enum offer_result add_to_sequencer(struct ordering *ordering, struct delivery *delivery,
                                          const struct offer *numbered) {
    struct sequencer *sequencer = &ordering->sorter.sequencer;
    const instant now = clock_now();
    pthread_mutex_lock(&ordering->lock);
    enum offer_result result = OFFER_FAILED;
    if (!delivery_is_recalled(delivery)) {
        if (ordering->was_recalled)
            sequencer_restart_timeouts(sequencer, now);
        sequencer->keeps_timeouts = false;
        atomic_store_explicit(&ordering->was_recalled, false, memory_order_relaxed);
        result = sequencer_offer(sequencer, numbered, now);
    }
    if (result == OFFER_TAKEN)
        delivery_ref(delivery);
    pthread_mutex_unlock(&ordering->lock);
    return result;
}

/* Whether a duplicate may be the only copy of a message that failed. */
static bool is_unconfirmed(struct ordering *ordering, int64_t number) {
    pthread_mutex_lock(&ordering->lock);
    const bool has_number = range_set_has(&ordering->unconfirmed, number);
    pthread_mutex_unlock(&ordering->lock);
    return has_number;
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    struct ordering *ordering = (struct ordering *)stage;
    if (is_retry_or_replay(delivery))
        return true;
    if (!wait_group_enter(&ordering->active))
        return false;
    struct offer numbered = {.item = delivery};
    char digits[SORTER_DIGITS_SIZE];
    warren_message *message = ordering->sorter.sequencer.options.number
                                  ? delivery_preview(delivery)
                                  : warren_message_ref(delivery->arrived);
    sorter_read_number(&ordering->sorter, message, &numbered, digits);
    wait_group_leave(&ordering->active);

    ((struct ordering_state *)stage_state(stage, delivery))->number = numbered.number;
    const enum offer_result result = add_to_sequencer(ordering, delivery, &numbered);
    warren_message_release(message); /* The source may have pointed into it. */
    if (result == OFFER_DUPLICATE && delivery->is_redelivered &&
        is_unconfirmed(ordering, numbered.number))
        return true;
    if (result == OFFER_TAKEN)
        run(ordering, 0);
    else if (result == OFFER_DUPLICATE)
        delivery_run(delivery, dismiss_duplicate, NULL);
    else if (result == OFFER_REPEATED)
        delivery_run(delivery, dismiss_repeat, NULL);
    else if (result == OFFER_CONFLICT)
        delivery_run(delivery, reject_conflict, NULL);
    else if (result != OFFER_UNNUMBERED)
        delivery_run(delivery, hand_back, NULL);
    return result == OFFER_UNNUMBERED;
}

/* ---- Timing the gaps ---- */

struct window_query {
    struct consumer *consumer;
    bool was_saturated;
    bool has_claimed;
};

static void examine_window(void *argument) {
    struct window_query *query = argument;
    query->was_saturated = consumer_was_saturated(query->consumer);
    query->has_claimed = query->was_saturated && consumer_has_claimed(query->consumer);
}

/* While slow handlers keep the window full, what is missing may just be waiting at the broker. But
 * if the window is full and nothing moves, only giving up the gap can make room. */
static bool is_window_busy(struct ordering *ordering) {
    warren_listener *listener = ordering->stage.listener;
    struct window_query query = {&listener->consumer};
    loop_call(&listener->node->loop, examine_window, &query);
    const bool has_moved = atomic_exchange(&ordering->has_moved, false);
    return query.was_saturated && (has_moved || query.has_claimed);
}

static bool gaps_need_more_time(struct ordering *ordering, instant expired) {
    if (atomic_exchange(&ordering->stage.listener->was_resumed, false))
        return true;
    pthread_mutex_lock(&ordering->lock);
    const bool is_due = expired && sequencer_deadline(&ordering->sorter.sequencer) <= expired;
    pthread_mutex_unlock(&ordering->lock);
    return is_due && is_window_busy(ordering);
}

static void review(struct sorter *sorter, instant expired) {
    struct ordering *ordering = ordering_of(sorter);
    dismiss_duplicates(ordering);
    /* What is missing may have arrived while a gate held deliveries back. */
    if (ordering->stage.listener->has_parked)
        expired = 0;
    if (gaps_need_more_time(ordering, expired)) {
        pthread_mutex_lock(&ordering->lock);
        sequencer_restart_timeouts(&sorter->sequencer, clock_now());
        pthread_mutex_unlock(&ordering->lock);
    }
    run(ordering, expired);
}

static void resume(struct stage *stage) {
    sorter_review_soon(&((struct ordering *)stage)->sorter);
}

/* ---- Outcomes and recalls ---- */

static void settled(struct stage *stage, struct delivery *delivery, enum delivery_outcome outcome) {
    struct ordering *ordering = (struct ordering *)stage;
    struct sequencer *sequencer = &ordering->sorter.sequencer;
    struct ordering_state *state = stage_state(stage, delivery);
    struct delivery *duplicate = NULL;
    atomic_store_explicit(&ordering->has_moved, true, memory_order_relaxed);
    pthread_mutex_lock(&ordering->lock);
    struct place *place = state->place;
    state->place = NULL;
    if (place && outcome == DELIVERY_MOVED && delivery->may_come_again)
        range_set_add(&ordering->unconfirmed, state->number, state->number);
    if (place && outcome == DELIVERY_RETURNED)
        sequencer_return(sequencer, place, clock_now());
    else if (place && outcome == DELIVERY_REFUSED)
        sequencer_refuse(sequencer, place, clock_now());
    else if (place && (duplicate = sequencer_finish(sequencer, place)))
        STAILQ_INSERT_TAIL(&ordering->duplicates, duplicate, link);
    pthread_mutex_unlock(&ordering->lock);
    if (!place)
        return;
    if (duplicate || outcome == DELIVERY_RETURNED || outcome == DELIVERY_REFUSED)
        sorter_review_soon(&ordering->sorter);
    delivery_release(delivery);
}

static bool is_recalled(void *delivery) {
    return delivery_is_recalled(delivery);
}

static warren_envelope envelope_of(const struct delivery *delivery) {
    return (warren_envelope){
        .kind = delivery->listener->type->requests ? WARREN_REQUEST : WARREN_PUBLICATION,
        .destination = delivery->route.key,
        .message = delivery->arrived,
        .exchange = delivery->route.exchange,
    };
}

/* Whether the two would fare alike at admission, so that one can stand for the other. */
static bool is_same(const void *first, const void *second) {
    const warren_envelope a = envelope_of(first);
    const warren_envelope b = envelope_of(second);
    return same_message(&a, &b);
}

static bool is_same_call(const void *first, const void *second) {
    const char *a = dialect_correlation_text(((const struct delivery *)first)->arrived);
    const char *b = dialect_correlation_text(((const struct delivery *)second)->arrived);
    return a && b && strcmp(a, b) == 0 && is_same(first, second);
}

static void drop(void *delivery) {
    state_of(delivery)->place = NULL;
    delivery_release(delivery);
}

static void recall(struct stage *stage) {
    struct ordering *ordering = (struct ordering *)stage;
    const struct consumer *consumer = &stage->listener->consumer;
    pthread_mutex_lock(&ordering->lock);
    atomic_store(&ordering->was_recalled, true);
    /* Or a gap whose timeout is longer than the wait limit would never time out. */
    if (consumer->wait_limit.is_returning)
        sequencer_keep_timeouts(&ordering->sorter.sequencer, clock_now(),
                                wait_limit_ms(consumer) / 4);
    sequencer_recall(&ordering->sorter.sequencer, is_recalled, drop, clock_now());
    delivery_list_drop_recalled(&ordering->duplicates);
    pthread_mutex_unlock(&ordering->lock);
}

/* ---- Opening and closing ---- */

static bool open_stage(struct stage *stage, warren_error *error) {
    ((struct ordering *)stage)->sorter.process = stage->listener->process;
    return true;
}

static void close_stage(struct stage *stage, enum close_step step, instant deadline) {
    struct ordering *ordering = (struct ordering *)stage;
    if (step == CLOSE_STOP)
        wait_group_close(&ordering->active);
    else if (step == CLOSE_DRAIN)
        control_await_group(stage->listener->process, &ordering->active, deadline);
    else if (ordering->sorter.process)
        sorter_close(&ordering->sorter);
}

static void destroy(struct stage *stage) {
    struct ordering *ordering = (struct ordering *)stage;
    wait_group_destroy(&ordering->active);
    pthread_mutex_destroy(&ordering->lock);
    range_set_free(&ordering->unconfirmed);
}

static void ref(struct sorter *sorter) {
    listener_ref(ordering_of(sorter)->stage.listener);
}

static void release(struct sorter *sorter) {
    listener_release(ordering_of(sorter)->stage.listener);
}

static const struct stage_type ordering_type = {
    .position = STAGE_ORDERING,
    .size = sizeof(struct ordering),
    .state_size = sizeof(struct ordering_state),
    .offer = offer,
    .settled = settled,
    .recall = recall,
    .open = open_stage,
    .resume = resume,
    .close = close_stage,
    .destroy = destroy,
};

/* With the window full of held messages, the missing one could never arrive. */
static bool widen_window(struct consumer *consumer, unsigned messages, size_t bytes,
                         warren_error *error) {
    if (messages > (unsigned)LIMIT_PREFETCH - consumer->prefetch)
        return error_set(error, WARREN_INVALID,
                         "the ordering holds %u messages and the prefetch is %u; together the "
                         "most is %d",
                         messages, consumer->prefetch, LIMIT_PREFETCH);
    consumer->prefetch = (uint16_t)(consumer->prefetch + messages);
    size_t *max_bytes = &consumer->byte_limit.max_bytes;
    *max_bytes = bytes < SIZE_MAX - *max_bytes ? *max_bytes + bytes : SIZE_MAX;
    return true;
}

bool stage_ordering_add(warren_listener *listener, const warren_dispatch_options *options,
                        warren_error *error) {
    static const struct sorter_type sorter_type = {
        .review = review,
        .take = take,
        .pass_on = pass_on,
        .drop = drop,
        .ref = ref,
        .release = release,
    };
    struct ordering *ordering = pipeline_add(listener, &ordering_type, error);
    if (!ordering)
        return false;
    ordering->accepts_late = options->accept_late;
    wait_group_init(&ordering->active);
    pthread_mutex_init(&ordering->lock, NULL);
    STAILQ_INIT(&ordering->duplicates);
    struct sorter *sorter = &ordering->sorter;
    if (!sorter_init(sorter, &sorter_type, &ordering->active, options->ordering, error))
        return false;
    sorter->lock = &ordering->lock;
    sorter->sequencer.keeps_late = true;
    sorter->sequencer.is_same = is_same;
    sorter->sequencer.is_repeat = is_same_call;
    /* A full window is the back-pressure. Handing a message back would only fetch it again. */
    sorter->sequencer.never_refuses = true;
    /* The rest of a pack would come too late for its place in the order. */
    listener->consumer.splits_packs = false;
    listener->consumer.byte_limit.awaiting_count = &sorter->sequencer.counts.held;
    return widen_window(&listener->consumer, sorter->sequencer.options.max_messages,
                        options->ordering ? options->ordering->max_bytes : 0, error);
}

bool delivery_is_late(const struct delivery *delivery) {
    const struct ordering_state *state = delivery ? state_of(delivery) : NULL;
    return state && state->is_late;
}

warren_ordering_stats warren_listener_get_ordering_stats(const warren_listener *listener) {
    const struct ordering *ordering = listener ? pipeline_find(listener, &ordering_type) : NULL;
    return ordering ? sequencer_stats(&ordering->sorter.sequencer) : (warren_ordering_stats){0};
}
