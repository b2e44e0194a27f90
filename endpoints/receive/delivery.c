/* One message on its way from the I/O thread to a handler, and its settlement on the way back. */
#include "endpoints/receive/delivery.h"

#include "channel/reply_address.h"
#include "core/block_cache.h"
#include "core/container.h"
#include "core/error.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/receive/stage_dedup.h"
#include "endpoints/receive/stage_ordering.h"
#include "endpoints/receive/stage_worker_pool.h"

#include <string.h>

static void destroy(warren_conversation *conversation) {
    struct delivery *delivery = CONTAINER_OF(conversation, struct delivery, conversation);
    span_end(&delivery->span, true, NULL, NULL);
    warren_message_release(delivery->arrived);
    warren_message_release(delivery->reply);
    if (delivery->host)
        listener_release(delivery->host);
    listener_release(delivery->listener);
    free(delivery->setback);
    free(delivery->event);
    block_free(delivery, delivery->size);
}

struct delivery *delivery_behind(warren_conversation *conversation) {
    return conversation && conversation->destroy == destroy
               ? CONTAINER_OF(conversation, struct delivery, conversation)
               : NULL;
}

void delivery_release(struct delivery *delivery) {
    warren_conversation_release(&delivery->conversation);
}

/* ---- On the control thread ---- */

static void finish_one_part(struct delivery *delivery) {
    if (atomic_fetch_sub(&delivery->unfinished, 1) > 1)
        return;
    if (delivery->host)
        wait_group_leave(&delivery->host->running);
    if (delivery->worker_group)
        wait_group_leave(delivery->worker_group);
    wait_group_leave(&delivery->listener->running);
}

bool delivery_is_outdated(const struct delivery *delivery) {
    return delivery->recalls != delivery->listener->consumer.recalls;
}

/* An ordering takes deliveries in another order than the consumer recalls them in, so it must not
 * take any once a recall has begun, or a later one could slip past an earlier. */
static bool claim(struct delivery *delivery) {
    return !(delivery->place && delivery_is_outdated(delivery)) &&
           receipt_claim(&delivery->receipt);
}

/* One that is not claimed goes back to its queue when the consumer stops or loses its channel. */
bool delivery_run(struct delivery *delivery, void (*handle)(struct delivery *delivery)) {
    struct wait_group *running = &delivery->listener->running;
    const bool has_entered = wait_group_enter(running);
    const bool is_claimed = has_entered && claim(delivery);
    if (is_claimed) {
        warren_conversation *outer = conversation_swap(&delivery->conversation);
        handle(delivery);
        conversation_swap(outer);
        finish_one_part(delivery);
    } else if (has_entered) {
        wait_group_leave(running);
    }
    delivery_release(delivery);
    return is_claimed;
}

void delivery_hand_over(struct delivery *delivery) {
    warren_listener *listener = delivery->listener;
    if (listener->workers)
        workers_deal(listener->workers, delivery);
    else
        delivery_run(delivery, listener->type->handle);
}

static void advance(struct delivery *delivery) {
    if (delivery->listener->ordering)
        ordering_stage_offer(delivery->listener->ordering, delivery);
    else
        delivery_hand_over(delivery);
}

static bool must_park(const warren_listener *listener) {
    return listener->is_paused && !wait_group_is_closed(&listener->running);
}

bool deliveries_unpark(warren_listener *listener) {
    if (listener->ordering)
        ordering_stage_resume(listener->ordering);
    struct delivery *delivery = NULL;
    for (bool may_go_on = true;
         (delivery = STAILQ_FIRST(&listener->parked)) && !must_park(listener);
         may_go_on = wait_group_is_closed(&listener->running)) {
        if (!may_go_on)
            return true;
        STAILQ_REMOVE_HEAD(&listener->parked, link);
        advance(delivery);
    }
    return false;
}

static void dispatch(struct work *work) {
    struct delivery *delivery = CONTAINER_OF(work, struct delivery, dispatch);
    warren_listener *listener = delivery->listener;
    /* Behind any that are parked, whose unparking is on its way. */
    if (must_park(listener) ||
        (!STAILQ_EMPTY(&listener->parked) && !wait_group_is_closed(&listener->running)))
        STAILQ_INSERT_TAIL(&listener->parked, delivery, link);
    else
        advance(delivery);
}

bool delivery_lend(struct delivery *delivery, warren_listener *host) {
    if (!wait_group_enter(&host->running))
        return false;
    delivery->host = listener_ref(host);
    return true;
}

bool delivery_claim_kept(struct delivery *delivery) {
    delivery->is_deferred = receipt_claim(&delivery->receipt);
    return delivery->is_deferred;
}

void delivery_defer(struct delivery *delivery) {
    if (delivery->is_deferred || delivery->is_settled)
        return;
    delivery->is_deferred = true;
    warren_conversation_ref(&delivery->conversation);
}

/* ---- On the I/O thread ---- */

static void send_reply(struct delivery *delivery, struct receipt *receipt) {
    publish_then_ack_reply(&delivery->listener->consumer, receipt,
                           delivery->arrived->properties[PROPERTY_REPLY_TO], delivery->reply);
}

static void note_outcome(struct delivery *delivery, bool has_failed, const char *reason) {
    const warren_listener *server = delivery_server(delivery);
    measure_end(&delivery->measure, server->meter, message_text(delivery->arrived, PROPERTY_TYPE),
                1, has_failed);
    warren_error error;
    const bool has_reason = delivery->span && reason && !delivery->reply;
    if (has_reason)
        warren_error_set(&error, CODE_INTERNAL, NULL, "%s", reason);
    span_end(&delivery->span, has_failed, delivery->reply, has_reason ? &error : NULL);
}

void delivery_fail(struct delivery *delivery, bool is_final, const char *reason) {
    note_outcome(delivery, true, reason);
    /* It is the copy that the acknowledgement waits for. */
    if (delivery->reply && !delivery_may_have_bounced(delivery))
        send_reply(delivery, &(struct receipt){0});
    setback_carry_out(delivery, is_final, reason);
}

static void carry_out(struct delivery *delivery) {
    note_outcome(delivery,
                 delivery->settlement != SETTLE_ACK ||
                     (delivery->reply && is_failure(delivery->reply)),
                 NULL);
    if (delivery->reply)
        send_reply(delivery, &delivery->receipt);
    else
        consumer_settle(&delivery->listener->consumer, &delivery->receipt, delivery->settlement);
}

static void settle(struct work *work) {
    struct delivery *delivery = CONTAINER_OF(work, struct delivery, settle);
    const struct setback *setback = delivery->setback;
    if (setback)
        delivery_fail(delivery, setback->is_final, setback->reason);
    else if (delivery->settlement == SETTLE_ACK && !message_is_sound(delivery->arrived))
        delivery_fail(delivery, true, delivery->arrived->fault);
    else
        carry_out(delivery);
    delivery_release(delivery);
}

void delivery_forward(struct delivery *delivery) {
    warren_listener *listener = delivery->listener;
    if (listener->type->keep)
        listener->type->keep(delivery);
    else if (!process_post(listener->process, &delivery->dispatch))
        delivery_release(delivery);
}

void delivery_receive(warren_listener *listener, const struct arrival *arrival) {
    const size_t exchange_size = strlen(arrival->route.exchange) + 1;
    const size_t key_size = strlen(arrival->route.key) + 1;
    const size_t size = sizeof(struct delivery) + exchange_size + key_size;
    struct delivery *delivery = block_allocate(size);
    if (!delivery) {
        if (arrival->tag)
            consumer_restart(&listener->consumer);
        return;
    }
    *delivery = (struct delivery){
        .conversation =
            {
                .refs = {2}, /* The consumer's and the control thread's. */
                .destroy = destroy,
                .message = warren_message_ref(arrival->message),
                .deadline = listener->type->serves_requests
                                ? conversation_deadline_of(arrival->message)
                                : NEVER,
            },
        .listener = listener_ref(listener),
        .arrived = warren_message_ref(arrival->message),
        .size = (uint16_t)size,
        .is_redelivered = arrival->redelivered,
        .recalls = listener->consumer.recalls,
        .dispatch.run = dispatch,
        .unfinished = 2,
        .settle.run = settle,
    };
    measure_begin(&delivery->measure, listener->meter);
    if (!arrival->tag)
        measure_let_go(&delivery->measure); /* No consumer would say that it has gone. */
    delivery->route.exchange = memcpy(delivery->names, arrival->route.exchange, exchange_size);
    delivery->route.key = memcpy(delivery->names + exchange_size, arrival->route.key, key_size);
    if (arrival->tag)
        consumer_hold(&listener->consumer, &delivery->receipt, arrival);
    else
        delivery_release(delivery);
    if (listener->type->divert && listener->type->divert(delivery))
        return;
    if (!(arrival->redelivered || listener->probation.trial) || !probation_take(delivery))
        delivery_forward(delivery);
}

void delivery_on_released(struct receipt *receipt) {
    struct delivery *delivery = CONTAINER_OF(receipt, struct delivery, receipt);
    measure_let_go(&delivery->measure);
    delivery_release(delivery);
}

/* ---- On any thread ---- */

bool delivery_may_have_bounced(const struct delivery *delivery) {
    return delivery->is_redelivered &&
           reply_address_is_direct(delivery->arrived->properties[PROPERTY_REPLY_TO]);
}

bool delivery_warn_settled(const struct delivery *delivery) {
    log_write(&delivery->listener->node->log, WARREN_LOG_WARNING, &delivery->conversation,
              "a message for \"%s\" was answered or settled twice; the first time counts",
              delivery->route.key);
    return false;
}

bool delivery_settle(struct delivery *delivery, enum settlement settlement, warren_message *reply) {
    const bool was_deferred = delivery->is_deferred;
    delivery->settlement = settlement;
    delivery->reply = reply;
    warren_conversation_ref(&delivery->conversation);
    if (delivery->place)
        ordering_stage_note_settled(delivery);
    if (delivery->remembered)
        repeats_note_settled(delivery, settlement);
    const bool is_posted = loop_post(&delivery->listener->node->loop, &delivery->settle);
    finish_one_part(delivery);
    if (!is_posted)
        delivery_release(delivery);
    if (was_deferred)
        delivery_release(delivery);
    return is_posted;
}
