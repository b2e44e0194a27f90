/* Turns a verdict into broker commands, and tells the stages the outcome.
 *
 * An acknowledgement or a requeue is final at once: if the broker never hears of it, the message
 * was still handled, or still comes again. A retry or a rejection is final only when the broker has
 * confirmed the copy. Until then the original may come again, and must not pass for a duplicate. */
#include "endpoints/receive/settlement.h"

#include "channel/broker_error.h"
#include "core/container.h"
#include "core/error.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/dialects/warren.h"
#include "endpoints/receive/listener.h"

#include <string.h>

static bool needs_copy(enum verdict verdict) {
    return verdict == VERDICT_RETRY || verdict == VERDICT_REJECT;
}

static void tell_stages(struct delivery *delivery, enum verdict verdict, bool comes_again) {
    enum delivery_outcome outcome = needs_copy(verdict) ? DELIVERY_MOVED : DELIVERY_HANDLED;
    if (comes_again)
        outcome = DELIVERY_RETURNED;
    else if (!delivery->is_admitted)
        outcome = DELIVERY_REFUSED;
    pipeline_settled(delivery, outcome);
}

/* ---- On the I/O thread ---- */

static void observe_end(struct delivery *delivery) {
    warren_message *reply = delivery->reply;
    const bool has_failed = delivery->verdict != VERDICT_ACK || (reply && is_failure(reply));
    measure_end(&delivery->measure, delivery->meter, dialect_operation(delivery->arrived), 1,
                has_failed);
    warren_error error;
    const bool has_reason = delivery->span && delivery->reason && !reply;
    if (has_reason)
        warren_error_set(&error, CODE_INTERNAL, NULL, "%s", delivery->reason);
    span_end(&delivery->span, has_failed, reply, has_reason ? &error : NULL);
}

static void send_reply(struct delivery *delivery, struct receipt *receipt) {
    publish_then_ack_reply(&delivery->listener->consumer, receipt,
                           &(struct reply){&delivery->conversation,
                                           dialect_reply_to(delivery->arrived), delivery->reply});
}

static void send_copy(struct delivery *delivery) {
    struct consumer *consumer = &delivery->listener->consumer;
    struct command declaration;
    warren_message *copy = retry_make_copy(delivery, &declaration);
    if (!copy)
        consumer_settle(consumer, &delivery->receipt, SETTLE_REJECT);
    else if (!publish_then_ack_copy(consumer, &delivery->receipt, copy, &declaration))
        consumer_settle(consumer, &delivery->receipt, SETTLE_REQUEUE);
    json_decref(declaration.arguments);
}

static void retry_or_reject(struct delivery *delivery) {
    const struct consumer *consumer = &delivery->listener->consumer;
    const struct receipt *receipt = &delivery->receipt;
    /* It is the copy that the acknowledgement waits for, not the reply. */
    if (delivery->reply && !delivery_may_have_bounced(delivery))
        send_reply(delivery, &(struct receipt){0});
    if (receipt->is_held) {
        delivery->awaits_release = true;
        send_copy(delivery);
        return;
    }
    /* Its channel has ended. If the broker will not deliver it again, only a copy can save it. */
    const bool comes_again = receipt->tag && consumer_redelivers(consumer);
    if (receipt->tag && !comes_again && !consumer->is_closed)
        send_copy(delivery);
    tell_stages(delivery, delivery->verdict, comes_again);
}

static void carry_out(struct work *work) {
    static const enum settlement settlements[] = {
        [VERDICT_ACK] = SETTLE_ACK,
        [VERDICT_REQUEUE] = SETTLE_REQUEUE,
        [VERDICT_HAND_BACK] = SETTLE_HAND_BACK,
    };
    struct delivery *delivery = CONTAINER_OF(work, struct delivery, settle);
    observe_end(delivery);
    delivery->is_carried_out = true;
    if (!delivery->receipt.is_held)
        pipeline_settled_late(delivery);
    if (needs_copy(delivery->verdict))
        retry_or_reject(delivery);
    else if (delivery->reply)
        send_reply(delivery, &delivery->receipt);
    else
        consumer_settle(&delivery->listener->consumer, &delivery->receipt,
                        settlements[delivery->verdict]);
    delivery_release(delivery);
}

/* ---- What the broker refuses, on the I/O thread ---- */

static void reject_instead(struct delivery *delivery, const char *reason) {
    free(delivery->reason);
    delivery->reason = strdup(reason);
    delivery->verdict = VERDICT_REJECT;
    if (delivery->receipt.is_held)
        send_copy(delivery);
    else
        pipeline_settled_late(delivery);
}

/* A caller who is told of a size has been answered. Any other refusal may meet the failure too, so
 * the request is also kept in the dead letters. */
void settlement_on_reply_refused(const struct reply *reply, struct receipt *receipt,
                                 const warren_error *error) {
    struct delivery *delivery = delivery_behind(reply->request);
    warren_listener *listener = delivery->listener;
    warren_error reason;
    warren_error_set(&reason, CODE_INTERNAL, NULL, "the reply cannot be sent: %s", error->message);
    warren_message *failure = NULL;
    if (!reply->is_replacement) {
        log_write(&listener->node->log, WARREN_LOG_ERROR, reply->request, "%s", reason.message);
        failure = listener->type->requests->replacement(delivery, reply->message, &reason);
    }
    const bool is_answered = failure && receipt && error->kind == WARREN_TOO_LARGE;
    if (failure)
        publish_then_ack_reply(&listener->consumer, is_answered ? receipt : &(struct receipt){0},
                               &(struct reply){reply->request, reply->address, failure, true});
    warren_message_release(failure);
    /* Such a reply has taken its request's channel along. */
    const bool was_lost = broker_error_is_connection_error(error) && !delivery->receipt.is_held &&
                          delivery->is_carried_out;
    if ((receipt && !is_answered) || was_lost)
        reject_instead(delivery, reason.message);
}

bool settlement_on_copy_refused(struct receipt *receipt, const warren_error *error) {
    struct delivery *delivery = CONTAINER_OF(receipt, struct delivery, receipt);
    if (!delivery->awaits_release || delivery->verdict != VERDICT_RETRY)
        return false;
    char reason[REASON_SIZE];
    text_format(reason, sizeof reason, "%s; it is too large to be retried",
                delivery->reason ? delivery->reason : error->message);
    reject_instead(delivery, reason);
    return true;
}

void settlement_on_released(struct receipt *receipt, bool comes_again) {
    struct delivery *delivery = CONTAINER_OF(receipt, struct delivery, receipt);
    measure_abandon(&delivery->measure);
    if (delivery->awaits_release)
        tell_stages(delivery, delivery->verdict, comes_again);
    pipeline_released(delivery, comes_again);
    delivery_release(delivery);
}

/* ---- On any thread ---- */

bool settlement_finish(struct delivery *delivery, enum verdict verdict, warren_message *reply,
                       const char *reason) {
    /* What could not be decoded is kept, even if its caller has been answered. */
    if (verdict == VERDICT_ACK && !message_is_sound(delivery->arrived)) {
        verdict = VERDICT_REJECT;
        reason = delivery->arrived->fault;
    }
    const bool was_deferred = delivery->is_deferred;
    delivery->verdict = verdict;
    delivery->reply = reply;
    delivery->reason = reason ? strdup(reason) : NULL;
    delivery->settle.run = carry_out;
    const bool is_posted =
        loop_post(&delivery->listener->node->loop, &delivery_ref(delivery)->settle);
    /* After the post, since a close that waits for a stage must not overtake the settlement. */
    if (!needs_copy(verdict) || !is_posted)
        tell_stages(delivery, verdict, verdict != VERDICT_ACK);
    delivery_finish_step(delivery);
    if (!is_posted)
        delivery_release(delivery);
    if (was_deferred)
        delivery_release(delivery);
    return is_posted;
}

void settle(struct delivery *delivery, enum verdict verdict) {
    if (settlement_begin(delivery))
        settlement_finish(delivery, verdict, NULL, NULL);
}

void settle_as_dead(struct delivery *delivery, int code, const char *name, const char *reason) {
    const struct request_hooks *requests = delivery->listener->type->requests;
    if (!settlement_begin(delivery))
        return;
    warren_error error;
    warren_error_set(&error, code, name, "the request was given up: %s", reason);
    settlement_finish(delivery, VERDICT_REJECT,
                      requests ? requests->failure_reply(delivery, &error) : NULL, reason);
}

bool settlement_warn_twice(const struct delivery *delivery) {
    log_write(&delivery->listener->node->log, WARREN_LOG_WARNING, &delivery->conversation,
              "a message for \"%s\" was answered or settled twice; the first time counts",
              delivery->route.key);
    return false;
}
