/* A delivery's memory, and who may claim it. See delivery.h for which thread owns what. */
#include "endpoints/receive/delivery.h"

#include "channel/reply_address.h"
#include "core/block_cache.h"
#include "core/compression.h"
#include "core/container.h"
#include "endpoints/dialects/warren.h"
#include "endpoints/receive/listener.h"
#include "endpoints/receive/withheld_verdict.h"
#include "endpoints/receive/x_death.h"
#include "endpoints/security/interceptors.h"
#include "endpoints/send/delay_ladder.h"

#include <string.h>

static void destroy(warren_conversation *conversation) {
    struct delivery *delivery = CONTAINER_OF(conversation, struct delivery, conversation);
    span_end(&delivery->span, true, NULL, NULL);
    pipeline_free_state(delivery);
    warren_message_release(delivery->arrived);
    warren_message_release(delivery->reply);
    listener_release(delivery->listener);
    free(delivery->reason);
    free(delivery->memory_retry);
    block_free(delivery, delivery->size);
}

struct delivery *delivery_new(warren_listener *listener, const struct arrival *arrival) {
    const size_t fixed_size = listener->pipeline.delivery_size;
    const size_t exchange_size = strlen(arrival->route.exchange) + 1;
    const size_t key_size = strlen(arrival->route.key) + 1;
    const size_t size = fixed_size + exchange_size + key_size;
    struct delivery *delivery = block_allocate(size);
    if (!delivery)
        return NULL;
    char *names = (char *)delivery + fixed_size;
    *delivery = (struct delivery){
        .conversation =
            {
                .refs = {1},
                .destroy = destroy,
                .message = warren_message_ref(arrival->message),
                .deadline =
                    listener->type->requests ? conversation_deadline_of(arrival->message) : NEVER,
            },
        .listener = listener_ref(listener),
        .arrived = warren_message_ref(arrival->message),
        .route = {memcpy(names, arrival->route.exchange, exchange_size),
                  memcpy(names + exchange_size, arrival->route.key, key_size)},
        .recalls = listener->consumer.recalls,
        .size = (uint16_t)size,
        .is_redelivered = arrival->redelivered,
        .is_rerouted = arrival->is_rerouted,
        .meter = listener->meter,
        .unfinished = 2,
    };
    memset(delivery_state(delivery), 0, fixed_size - sizeof *delivery);
    if (listener->retry.counts_rejections)
        delivery->rejections =
            x_death_rejections(unpacker_whole_message(&listener->consumer.unpacker, arrival),
                               listener->consumer.queue);
    measure_begin(&delivery->measure, listener->meter);
    if (!arrival->tag)
        measure_abandon(&delivery->measure); /* No consumer would say that it has gone. */
    return delivery;
}

void delivery_release(struct delivery *delivery) {
    warren_conversation_release(&delivery->conversation);
}

const char *delivery_exchange(const struct delivery *delivery) {
    return delay_original_exchange(delivery->route.exchange, delivery->arrived);
}

struct delivery *delivery_behind(warren_conversation *conversation) {
    return conversation && conversation->destroy == destroy
               ? CONTAINER_OF(conversation, struct delivery, conversation)
               : NULL;
}

bool delivery_inflate_early(const struct delivery *delivery, warren_message **message,
                            warren_error *error) {
    const warren_listener *listener = delivery->listener;
    return !listener->inflates || !message_needs_inflating(*message) ||
           (message_check(*message, listener->node->settings.max_body_size, error) &&
            intercept_verify(listener->owner, listener->envelope_of(delivery), true, message,
                             error));
}

warren_message *delivery_preview(const struct delivery *delivery) {
    warren_message *message = warren_message_ref(delivery->arrived);
    warren_error refusal; /* The admission will find it again. */
    delivery_inflate_early(delivery, &message, &refusal);
    return message;
}

bool delivery_may_have_bounced(const struct delivery *delivery) {
    const char *address = dialect_reply_to(delivery->arrived);
    return delivery->receipt.may_follow_crash && address && reply_address_is_direct(address);
}

/* ---- Claiming and recalling ---- */

/* Stages may take deliveries in another order than the consumer recalls them in. So none is claimed
 * once a recall has begun, or a later one could slip past an earlier. */
bool delivery_is_outdated(const struct delivery *delivery) {
    return delivery->receipt.tag && delivery->recalls != delivery->listener->consumer.recalls;
}

bool delivery_is_recalled(const struct delivery *delivery) {
    return delivery->receipt.claim != CLAIM_TAKEN &&
           (delivery_is_outdated(delivery) || wait_group_is_closed(&delivery->listener->running));
}

struct delivery *delivery_list_pop(struct delivery_list *list) {
    struct delivery *first = STAILQ_FIRST(list);
    if (first)
        STAILQ_REMOVE_HEAD(list, link);
    return first;
}

size_t delivery_list_drop_recalled(struct delivery_list *list) {
    struct delivery_list all = STAILQ_HEAD_INITIALIZER(all);
    STAILQ_CONCAT(&all, list);
    size_t count = 0;
    for (struct delivery *delivery = NULL; (delivery = delivery_list_pop(&all));) {
        if (delivery_is_recalled(delivery)) {
            delivery_release(delivery);
        } else {
            STAILQ_INSERT_TAIL(list, delivery, link);
            count++;
        }
    }
    return count;
}

static bool claim(struct delivery *delivery) {
    return !delivery_is_outdated(delivery) && receipt_claim(&delivery->receipt);
}

void delivery_run(struct delivery *delivery,
                  void (*function)(struct delivery *delivery, void *argument), void *argument) {
    struct wait_group *running = &delivery->listener->running;
    if (!wait_group_enter(running))
        return;
    if (!claim(delivery)) {
        wait_group_leave(running);
        return;
    }
    warren_conversation *outer = conversation_swap(&delivery->conversation);
    function(delivery, argument);
    conversation_swap(outer);
    delivery_finish_step(delivery);
}

bool delivery_claim(struct delivery *delivery) {
    if (!claim(delivery))
        return false;
    delivery_defer(delivery);
    return true;
}

bool delivery_is_in_handler(const struct delivery *delivery) {
    return delivery->receipt.claim == CLAIM_TAKEN && delivery->unfinished == 2;
}

void delivery_defer(struct delivery *delivery) {
    if (delivery->is_deferred || delivery_has_verdict(delivery))
        return;
    atomic_store_explicit(&delivery->is_deferred, true, memory_order_relaxed);
    delivery_ref(delivery);
}

void delivery_add_step(struct delivery *delivery) {
    delivery->unfinished++;
}

/* After delivery_claim there is only one step, so the count never reaches 0. */
void delivery_finish_step(struct delivery *delivery) {
    if (atomic_fetch_sub(&delivery->unfinished, 1) == 1)
        wait_group_leave(&delivery->listener->running);
}
