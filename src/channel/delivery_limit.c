/* Keeps a quorum queue from dropping a consumer's messages. The I/O thread owns it. */
#include "channel/delivery_limit.h"

#include "channel/consumer.h"
#include "channel/queue_type.h"
#include "core/headers.h"

#include <string.h>

/* A rotation that takes longer is given up. One that delays a close gets less time. */
enum { ROTATION_MS = 10 * 60 * 1000, CLOSING_ROTATION_MS = 2000, US_PER_MS = 1000 };

/* The values of HEADER_RETURNED. */
static const char returned[] = "requeued";
static const char unsettled[] = "unsettled"; /* A consumer held it and died, or lost its channel. */

/* ---- The queue's type ---- */

static const struct command *declaration_of(const struct consumer *consumer) {
    return &TAILQ_FIRST(&consumer->declarations.kept)->command;
}

/* RabbitMQ 3.9 would take the query for a real consumer. */
bool delivery_limit_must_ask_type(const struct consumer *consumer) {
    return consumer->delivery_limit.asks_type && !consumer->delivery_limit.has_asked &&
           !(declaration_of(consumer)->passive &&
             rabbitmq_is_unsupported(&consumer->channel.connection->broker));
}

struct command delivery_limit_type_question(const struct consumer *consumer) {
    struct command question = *declaration_of(consumer);
    if (question.passive)
        return queue_type_query(consumer->queue);
    json_t *arguments = json_pack("{s:s}", "x-queue-type", "classic");
    if (question.arguments && json_object_update(arguments, question.arguments) != 0) {
        json_decref(arguments);
        arguments = NULL;
    }
    question.arguments = arguments;
    return question;
}

bool delivery_limit_note_type(struct consumer *consumer, const warren_error *error) {
    struct delivery_limit *limit = &consumer->delivery_limit;
    if (declaration_of(consumer)->passive) {
        if (!error || error->kind != WARREN_CONFLICT || error->retryable)
            return false;
        limit->asks_type = false;
        limit->is_quorum = queue_type_from_error(error) == QUEUE_TYPE_QUORUM;
        return true;
    }
    if (error && !strstr(error->message, "x-queue-type"))
        return false;
    limit->has_asked = true;
    /* Some versions tell a stated "classic" from no type at all. */
    if (!error || strstr(error->message, "current is none")) {
        limit->asks_type = !error;
        return true;
    }
    limit->applies = limit->is_quorum = true;
    limit->asks_type = false;
    consumer->byte_limit.never_drops = true;
    return true;
}

/* ---- Rotating ---- */

bool delivery_limit_is_rotating(const struct delivery_limit *limit) {
    return limit->rotates_until && clock_now() < limit->rotates_until;
}

static void rotate(struct delivery_limit *limit, unsigned most_ms) {
    const instant deadline = clock_after_ms(most_ms);
    if (!delivery_limit_is_rotating(limit)) {
        const int64_t now = clock_epoch_ms() * US_PER_MS;
        limit->has_rotated = false;
        limit->rotation = now > limit->rotation ? now : limit->rotation + 1;
    } else if (limit->rotates_until < deadline) {
        return;
    }
    limit->rotates_until = deadline;
}

/* A later id ends it too. Else two consumers that rotate one queue might never stop. */
static bool ends_rotation(const struct delivery_limit *limit, const warren_message *message) {
    int64_t rotation = 0;
    return warren_message_header_integer(message, HEADER_ROTATION, &rotation) &&
           rotation >= limit->rotation;
}

bool delivery_limit_needs_rotation(const struct consumer *consumer) {
    const struct delivery_limit *limit = &consumer->delivery_limit;
    return limit->keeps_order && !limit->may_not_copy && consumer->is_consuming &&
           (delivery_limit_is_rotating(limit) ||
            (!limit->is_too_long && !limit->is_shared &&
             consumer_holds_untaken(consumer, limit->last_near_tag)));
}

void delivery_limit_begin_hand_back(struct consumer *consumer) {
    if (delivery_limit_needs_rotation(consumer))
        rotate(&consumer->delivery_limit,
               consumer->want >= WANT_STOPPED ? CLOSING_ROTATION_MS : ROTATION_MS);
}

/* A pack that is begun may have stayed. With no copy to wait for, a rotation would not end. */
void delivery_limit_end_hand_back(struct delivery_limit *limit) {
    if (!limit->has_rotated)
        limit->rotates_until = 0;
    if (limit->rotates_until)
        limit->last_near_tag = 0;
}

/* ---- Copying ---- */

/* A message that was only passed on can still have the header of an earlier queue. */
uint64_t delivery_limit_returns(const struct arrival *arrival) {
    int64_t count = 0;
    if (arrival->redelivered)
        warren_message_header_integer(arrival->message, HEADER_DELIVERY_COUNT, &count);
    return count > 0 ? (uint64_t)count : 0;
}

static bool is_near_limit(const struct delivery_limit *limit, const struct arrival *arrival) {
    return delivery_limit_returns(arrival) + 1 >= limit->assumed;
}

bool delivery_limit_note_arrival(struct consumer *consumer, struct arrival *arrival) {
    struct delivery_limit *limit = &consumer->delivery_limit;
    const bool is_at_limit = delivery_limit_returns(arrival) >= limit->assumed;
    limit->is_quorum |= delivery_limit_returns(arrival) > 0;
    if (is_near_limit(limit, arrival))
        limit->last_near_tag = arrival->tag;
    const char *cause = warren_message_header(arrival->message, HEADER_RETURNED);
    arrival->redelivered |= cause != NULL;
    if (cause && strcmp(cause, unsettled) == 0)
        redeliveries_note_unexplained(&consumer->redeliveries, arrival);

    if (limit->rotates_until && ends_rotation(limit, arrival->message))
        limit->rotates_until = 0;
    if (is_at_limit && limit->keeps_order)
        rotate(limit, ROTATION_MS);
    return is_at_limit || delivery_limit_is_rotating(limit);
}

bool delivery_limit_needs_copy(const struct consumer *consumer, const struct arrival *arrival,
                               enum settlement settlement) {
    const struct delivery_limit *limit = &consumer->delivery_limit;
    if (delivery_limit_is_rotating(limit))
        return true;
    /* Nothing could check that the queue keeps it. */
    if (limit->is_quorum && !limit->is_stated &&
        (settlement == SETTLE_REQUEUE || (limit->keeps_order && limit->is_shared)))
        return true;
    /* Its successor rotates the queue instead. */
    if (limit->keeps_order && limit->is_too_long && limit->assumed >= ASSUMED_LIMIT_IN_PLACE)
        return delivery_limit_returns(arrival) >= limit->assumed;
    return limit->applies && is_near_limit(limit, arrival);
}

static warren_message *make_copy(const struct consumer *consumer, const struct receipt *receipt,
                                 const struct arrival *arrival) {
    const struct delivery_limit *limit = &consumer->delivery_limit;
    warren_message *copy = consumer->events->copy(arrival);
    if (arrival->redelivered || consumer->marks_all_copies)
        warren_message_set_header(copy, HEADER_RETURNED,
                                  receipt->may_follow_crash ? unsettled : returned);
    if (delivery_limit_is_rotating(limit))
        warren_message_set_header_integer(copy, HEADER_ROTATION, limit->rotation);
    message_seal(copy);
    return copy;
}

static bool send_to_retry_queue(struct consumer *consumer, struct receipt *receipt,
                                warren_message *copy) {
    struct command declaration = {0};
    const bool is_sent = consumer->events->describe_retry_queue(consumer, &declaration) &&
                         confirmed_publish_run(consumer, CONFIRMED_PUBLISH_COPY, &declaration,
                                               receipt, declaration.queue, copy);
    json_decref(declaration.arguments);
    return is_sent;
}

bool delivery_limit_send_copy(struct consumer *consumer, struct receipt *receipt,
                              const struct arrival *arrival, enum copy_target target) {
    struct delivery_limit *limit = &consumer->delivery_limit;
    bool is_sent = false;
    if (!limit->may_not_copy && target != COPY_NOWHERE) {
        warren_message *copy = make_copy(consumer, receipt, arrival);
        is_sent =
            message_is_sound(copy) &&
            (target == COPY_TO_QUEUE ? confirmed_publish_run(consumer, CONFIRMED_PUBLISH_RETURN,
                                                             NULL, receipt, consumer->queue, copy)
                                     : send_to_retry_queue(consumer, receipt, copy));
        warren_message_release(copy);
    }
    limit->has_rotated = is_sent && delivery_limit_is_rotating(limit);
    if (!is_sent)
        limit->rotates_until = 0;
    return is_sent;
}

enum copy_target delivery_limit_note_failure(struct consumer *consumer, const warren_error *error) {
    struct delivery_limit *limit = &consumer->delivery_limit;
    if (error->kind == WARREN_CLOSED || error->kind == WARREN_UNCERTAIN)
        return COPY_TO_QUEUE; /* Its connection failed, and the next try uses another. */
    limit->rotates_until = 0;
    if (error->kind == WARREN_FULL)
        return COPY_TO_RETRY_QUEUE;
    limit->may_not_copy |= error->kind == WARREN_DENIED;
    if (!limit->has_warned)
        log_write(
            consumer->channel.connection->log, WARREN_LOG_WARNING, NULL,
            "a message of \"%s\" cannot be replaced by a copy, so each return counts towards the "
            "queue's delivery limit: %s",
            consumer->queue, error->message);
    limit->has_warned = true;
    return COPY_NOWHERE;
}

void delivery_limit_reset(struct delivery_limit *limit) {
    limit->may_not_copy = false;
    limit->last_near_tag = 0;
    limit->rotates_until = 0;
}
