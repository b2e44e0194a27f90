/* Deliveries that a listener puts off. The I/O thread owns them. */
#include "endpoints/receive/postponement.h"

#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/receive/listener.h"
#include "endpoints/receive/message_copy.h"
#include "endpoints/receive/settlement.h"
#include "endpoints/send/delay_sender.h"

#include <stdlib.h>

struct postponement {
    struct delayed_send delayed;
    struct work start;
    struct delivery *delivery;
    char queue[NAME_SIZE]; /* A private queue's name changes with the connection. */
};

/* A failure that may pass is retried like a handler's, so that it does not repeat at full speed. */
static void settle_failed(struct delivery *delivery, const warren_error *error) {
    char reason[REASON_SIZE];
    text_format(reason, sizeof reason, "it cannot be put off: %s", error->message);
    if (error->kind == WARREN_CLOSED)
        settlement_finish(delivery, VERDICT_REQUEUE, NULL, NULL);
    else if (error->kind == WARREN_FULL || error->kind == WARREN_UNCERTAIN ||
             error->kind == WARREN_NO_RESOURCE)
        settlement_finish(delivery, VERDICT_RETRY, NULL, reason);
    else
        settlement_finish_dead(delivery, CODE_INTERNAL, NULL, reason);
}

static void finish(struct delayed_send *delayed, const warren_error *error) {
    struct postponement *postponement = CONTAINER_OF(delayed, struct postponement, delayed);
    struct delivery *delivery = postponement->delivery;
    delivery->postponement = NULL;
    warren_message_release(delayed->message);
    free(postponement);
    if (error)
        settle_failed(delivery, error);
    else
        settlement_finish(delivery, VERDICT_POSTPONED, NULL, NULL);
    delivery_release(delivery);
}

/* The count of attempts stays as it is. Having one at all tells an ordering that its turn is past.
 */
static bool make_copy(struct postponement *postponement, warren_error *error) {
    const struct delivery *delivery = postponement->delivery;
    const struct consumer *consumer = &delivery->listener->consumer;
    const char *space = delivery->listener->node->settings.space;
    struct delayed_send *delayed = &postponement->delayed;
    if (consumer->is_closed || (!delivery->receipt.is_held && consumer_redelivers(consumer)))
        return error_set(error, WARREN_CLOSED, "its channel has ended");
    if (consumer_reads_stream(consumer))
        return error_set(error, WARREN_INVALID, "a copy would reach every reader of the stream");
    memcpy(postponement->queue, consumer->queue, NAME_SIZE);
    delayed->destination =
        (struct delay_destination){{"", postponement->queue}, consumer->deletes_queue};
    delayed->message = copy_for_queue(delivery->arrived, delivery->route);
    warren_message_set_header_integer(delayed->message, HEADER_ATTEMPTS,
                                      attempts_before(delivery->arrived));
    message_seal(delayed->message);
    return message_check(delayed->message, SIZE_MAX, error) &&
           delay_check_names(space, "", error) &&
           delay_check_headers(space, delayed->message, postponement->queue, error);
}

static bool open_sender(warren_listener *listener, warren_error *error) {
    if (!listener->delay_sender)
        listener->delay_sender = delay_sender_open(listener->node, NULL);
    return listener->delay_sender || error_no_memory(error);
}

static void start(struct work *work) {
    struct postponement *postponement = CONTAINER_OF(work, struct postponement, start);
    warren_listener *listener = postponement->delivery->listener;
    warren_error error;
    if (!make_copy(postponement, &error) || !open_sender(listener, &error)) {
        finish(&postponement->delayed, &error);
        return;
    }
    postponement->delivery->postponement = postponement;
    delay_sender_add(listener->delay_sender, &postponement->delayed);
}

bool postponement_start(struct delivery *delivery, int64_t epoch_ms) {
    struct postponement *postponement = malloc(sizeof *postponement);
    if (postponement) {
        *postponement = (struct postponement){
            .delayed = {.due = due_time_at_most(epoch_ms), .done = finish},
            .start.run = start,
            .delivery = delivery_ref(delivery),
        };
        if (loop_post(&delivery->listener->node->loop, &postponement->start))
            return true;
        delivery_release(delivery);
        free(postponement);
    }
    settlement_finish(delivery, VERDICT_REQUEUE, NULL, NULL);
    return false;
}

void postponement_withdraw(struct delivery *delivery) {
    struct delayed_send *delayed = &delivery->postponement->delayed;
    if (delayed_send_withdraw(delayed))
        finish(delayed, &(warren_error){.kind = WARREN_CLOSED});
}

void postponements_close(warren_listener *listener) {
    delay_sender_close(listener->delay_sender);
    listener->delay_sender = NULL;
}
