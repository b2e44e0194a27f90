/* Turns the frames that arrive on a channel into events. The loop's thread owns the channel. */
#include "transport/amqp/wire_channel.h"

#include "core/error.h"
#include "core/limits.h"
#include "transport/amqp/content.h"
#include "transport/amqp/requests.h"

#include <stdlib.h>

/* A method's number has the id of its class above its own. */
enum { CLASS_SHIFT = 16 };

void wire_channel_free(struct wire_channel *channel) {
    channel->connection->channels[channel->number] = NULL;
    warren_message_release(channel->incoming.arrival.message);
    spool_close(&channel->incoming.spool);
    error_free(channel->refusal);
    free(channel);
}

/* Returns 0 if none is expected. */
static amqp_method_number_t expected_reply(const struct wire_channel *channel) {
    return channel->expected_count ? channel->expected_replies[channel->first_expected] : 0;
}

static void end_channel(struct wire_channel *channel, const warren_error *error) {
    const struct transport_setup *setup = &channel->connection->setup;
    const channel_number number = channel->number;
    wire_channel_free(channel);
    setup->events->on_channel_closed(setup->owner, number, error);
}

static void acknowledge_close(struct wire_channel *channel) {
    connection_send(channel->connection, channel->number, AMQP_CHANNEL_CLOSE_OK_METHOD,
                    &(amqp_channel_close_ok_t){0});
}

static warren_error_kind kind_of_reply(uint16_t code) {
    if (code == AMQP_ACCESS_REFUSED)
        return WARREN_DENIED;
    return code == AMQP_NOT_FOUND ? WARREN_NOT_FOUND : WARREN_CONFLICT;
}

/* RabbitMQ begins so only for a limit on queues or exchanges. The words that say which limit come
 * after the name, and are cut off if that is long. */
static bool reports_limit(const char *text) {
    static const char start[] = "PRECONDITION_FAILED - cannot declare ";
    return strncmp(text, start, strlen(start)) == 0;
}

static void on_close(struct wire_channel *channel, const void *fields) {
    const amqp_channel_close_t *close = fields;
    char text[NAME_SIZE];
    escape_from_bytes(text, close->reply_text);
    if (close->reply_code == AMQP_ACCESS_REFUSED && renewal_is_overdue(channel->connection, text)) {
        connection_fail(channel->connection, WARREN_UNREACHABLE, "the token has expired: %s", text);
        return;
    }
    warren_error error;
    error_set(&error, kind_of_reply(close->reply_code), "%s", text);
    error.retryable = close->reply_code == AMQP_RESOURCE_LOCKED;
    if (reports_limit(text))
        error_set(&error, WARREN_FULL, "the broker is at a limit: %s", text);
    const amqp_method_number_t cause = (uint32_t)close->class_id << CLASS_SHIFT | close->method_id;
    channel->connection->transport.refused_command =
        wire_reply_to(cause) == expected_reply(channel);
    acknowledge_close(channel);
    end_channel(channel, &error);
}

static struct answer answer_of(amqp_method_number_t method, const void *fields) {
    const amqp_queue_declare_ok_t *declared = fields;
    const amqp_queue_delete_ok_t *deleted = fields;
    const amqp_queue_purge_ok_t *purged = fields;
    switch (method) {
    case AMQP_QUEUE_DECLARE_OK_METHOD:
        return (struct answer){declared->message_count, declared->consumer_count};
    case AMQP_QUEUE_DELETE_OK_METHOD:
        return (struct answer){.messages = deleted->message_count};
    case AMQP_QUEUE_PURGE_OK_METHOD:
        return (struct answer){.messages = purged->message_count};
    default:
        return (struct answer){0};
    }
}

static void complete_request(struct wire_channel *channel, struct answer answer) {
    const struct transport_setup *setup = &channel->connection->setup;
    const amqp_method_number_t method = expected_reply(channel);
    channel->first_expected = (channel->first_expected + 1) % TRANSPORT_MOST_COMMANDS;
    channel->expected_count--;
    request_close_if_refused(channel);
    if (method == AMQP_BASIC_CANCEL_OK_METHOD) {
        channel->consumer_tag[0] = '\0';
        channel->has_replaced = false;
    }
    if (method == AMQP_CHANNEL_OPEN_OK_METHOD)
        setup->events->on_channel_opened(setup->owner, channel->number);
    else
        setup->events->on_answer(setup->owner, channel->number, &answer);
}

static void on_expected_reply(struct wire_channel *channel, const void *fields) {
    complete_request(channel, answer_of(expected_reply(channel), fields));
}

static bool is_consumer(const struct wire_channel *channel, amqp_bytes_t tag) {
    return tag.len == strlen(channel->consumer_tag) &&
           memcmp(tag.bytes, channel->consumer_tag, tag.len) == 0;
}

static void on_cancel(struct wire_channel *channel, const void *fields) {
    const amqp_basic_cancel_t *cancel = fields;
    const struct transport_setup *setup = &channel->connection->setup;
    if (is_consumer(channel, cancel->consumer_tag) &&
        expected_reply(channel) != AMQP_BASIC_CANCEL_OK_METHOD)
        setup->events->on_cancelled(setup->owner, channel->number);
}

static void on_ack(struct wire_channel *channel, const void *fields) {
    const amqp_basic_ack_t *ack = fields;
    const struct transport_setup *setup = &channel->connection->setup;
    setup->events->on_confirm(setup->owner, channel->number, ack->delivery_tag, ack->multiple,
                              true);
}

static void on_nack(struct wire_channel *channel, const void *fields) {
    const amqp_basic_nack_t *nack = fields;
    const struct transport_setup *setup = &channel->connection->setup;
    setup->events->on_confirm(setup->owner, channel->number, nack->delivery_tag, nack->multiple,
                              false);
}

static void note_route(struct incoming *incoming, amqp_bytes_t exchange, amqp_bytes_t key) {
    name_from_bytes(incoming->exchange, exchange);
    name_from_bytes(incoming->key, key);
    incoming->arrival.route = (struct route){incoming->exchange, incoming->key};
}

static void on_deliver(struct wire_channel *channel, const void *fields) {
    const amqp_basic_deliver_t *deliver = fields;
    struct incoming *incoming = &channel->incoming;
    incoming->kind = is_consumer(channel, deliver->consumer_tag) || channel->has_replaced
                         ? INCOMING_DELIVERY
                         : INCOMING_STRAY;
    incoming->arrival.tag = deliver->delivery_tag;
    incoming->arrival.redelivered = deliver->redelivered;
    note_route(incoming, deliver->exchange, deliver->routing_key);
}

static void on_get_ok(struct wire_channel *channel, const void *fields) {
    const amqp_basic_get_ok_t *got = fields;
    struct incoming *incoming = &channel->incoming;
    incoming->kind = INCOMING_GET;
    incoming->arrival.tag = got->delivery_tag;
    incoming->arrival.redelivered = got->redelivered;
    note_route(incoming, got->exchange, got->routing_key);
}

static void on_return(struct wire_channel *channel, const void *fields) {
    const amqp_basic_return_t *returned = fields;
    channel->incoming.kind = INCOMING_RETURN;
    note_route(&channel->incoming, returned->exchange, returned->routing_key);
}

typedef void method_handler(struct wire_channel *channel, const void *fields);

/* Returns NULL for a method that is not expected now. */
static method_handler *handler_of(const struct wire_channel *channel, amqp_method_number_t method) {
    if (method == AMQP_CHANNEL_CLOSE_METHOD)
        return on_close;
    if (channel->incoming.kind != INCOMING_NOTHING)
        return NULL;
    switch (method) {
    case AMQP_BASIC_DELIVER_METHOD:
        return on_deliver;
    case AMQP_BASIC_ACK_METHOD:
        return on_ack;
    case AMQP_BASIC_NACK_METHOD:
        return on_nack;
    case AMQP_BASIC_RETURN_METHOD:
        return on_return;
    case AMQP_BASIC_CANCEL_METHOD:
        return on_cancel;
    case AMQP_BASIC_GET_OK_METHOD:
        return method == expected_reply(channel) ? on_get_ok : NULL;
    case AMQP_BASIC_GET_EMPTY_METHOD:
        return expected_reply(channel) == AMQP_BASIC_GET_OK_METHOD ? on_expected_reply : NULL;
    default:
        return method && method == expected_reply(channel) ? on_expected_reply : NULL;
    }
}

static void finish_closing(struct wire_channel *channel) {
    if (channel->owes_close_ok)
        acknowledge_close(channel);
    const warren_error *refusal = channel->refusal;
    channel->refusal = NULL;
    channel->connection->transport.refused_command = refusal != NULL;
    end_channel(channel, refusal);
    error_free(refusal);
}

/*
 * If both sides send channel.close at once, each must still answer with close-ok. The channel
 * number is free only after the broker's close-ok. Ours waits for that one: RabbitMQ ends the
 * channel as soon as it has ours, and then drops its own if that is not yet written.
 */
static void receive_while_closing(struct wire_channel *channel, amqp_method_number_t method) {
    if (method == AMQP_CHANNEL_CLOSE_METHOD)
        channel->owes_close_ok = true;
    else if (method == AMQP_CHANNEL_CLOSE_OK_METHOD)
        finish_closing(channel);
}

/*
 * After a consumer timeout, RabbitMQ sends channel.close on each of the channel's ticks until it
 * has read the close-ok. A repeat may find the number free, or taken by a new channel, which cannot
 * have timed out before its first delivery. Answering it would close the connection.
 */
static bool is_repeated_close(const struct wire_channel *channel, amqp_method_number_t method,
                              struct cursor arguments) {
    return method == AMQP_CHANNEL_CLOSE_METHOD && !channel->has_had_delivery &&
           memmem(arguments.at, arguments.left, CONSUMER_TIMEOUT_REASON,
                  strlen(CONSUMER_TIMEOUT_REASON));
}

void wire_channel_receive_method(struct wire_channel *channel, amqp_method_number_t method,
                                 struct cursor arguments) {
    channel->has_had_delivery |=
        method == AMQP_BASIC_DELIVER_METHOD || method == AMQP_BASIC_GET_OK_METHOD;
    if (is_repeated_close(channel, method, arguments))
        return;
    if (channel->closing) {
        receive_while_closing(channel, method);
        return;
    }
    method_handler *handler = handler_of(channel, method);
    if (!handler) {
        connection_fail_unexpected_method(channel->connection, method);
        return;
    }
    const void *fields = connection_decode(channel->connection, method, arguments);
    if (fields)
        handler(channel, fields);
}

static void finish_incoming(struct wire_channel *channel) {
    const struct transport_setup *setup = &channel->connection->setup;
    struct incoming *incoming = &channel->incoming;
    struct arrival *arrival = &incoming->arrival;
    spool_close(&incoming->spool);
    message_seal(arrival->message);
    const bool answers_get = incoming->kind == INCOMING_GET;
    if (incoming->kind == INCOMING_DELIVERY || answers_get)
        setup->events->on_delivery(setup->owner, channel->number, arrival);
    else if (incoming->kind == INCOMING_RETURN)
        setup->events->on_return(setup->owner, channel->number, arrival->route, arrival->message);
    else /* Nobody consumes it. A stream cannot requeue, and keeps an acknowledged message. */
        request_settle(&channel->connection->transport, channel->number, arrival->tag,
                       channel->reads_stream ? SETTLE_ACK : SETTLE_HAND_BACK);
    warren_message_release(arrival->message);
    arrival->message = NULL;
    incoming->kind = INCOMING_NOTHING;
    incoming->filled = 0;
    if (answers_get && !channel->closing)
        complete_request(channel, (struct answer){.messages = 1});
}

/* Returns NULL if the body belongs in memory. One frame's worth has been there already. */
static warren_message *open_spool(struct wire_channel *channel, uint64_t size) {
    const struct transport_setup *setup = &channel->connection->setup;
    const size_t limit = setup->max_body_size;
    if (size <= FRAME_MAX || size <= limit || !limit || size > LIMIT_BODY_SIZE)
        return NULL;
    warren_error error;
    warren_message *message = spool_open(&channel->incoming.spool, size, (uint32_t)limit, &error);
    if (!message)
        log_write(setup->log, WARREN_LOG_WARNING, NULL,
                  "a body of %zu bytes is over max_body_size, but is held in memory so that it is "
                  "not lost: %s",
                  (size_t)size, error.message);
    return message;
}

static warren_message *read_header(struct wire_channel *channel, struct cursor payload,
                                   warren_error *error) {
    warren_message *spooled = open_spool(channel, content_body_size(payload));
    return spooled ? content_read_into(spooled, payload, error) : content_read(payload, error);
}

static bool take_content(struct wire_channel *channel, const struct frame *frame,
                         warren_error *error) {
    struct incoming *incoming = &channel->incoming;
    warren_message *message = incoming->arrival.message;
    if (incoming->kind == INCOMING_NOTHING ||
        frame->type != (message ? AMQP_FRAME_BODY : AMQP_FRAME_HEADER))
        return error_set(error, WARREN_UNREACHABLE, "content out of turn");
    if (!message) {
        incoming->arrival.message = read_header(channel, frame->payload, error);
        return incoming->arrival.message != NULL;
    }
    if (frame->payload.left > message->size - incoming->filled)
        return error_set(error, WARREN_UNREACHABLE, "a longer body than it announced");
    if (!incoming->spool.is_open)
        memcpy(message->body + incoming->filled, frame->payload.at, frame->payload.left);
    else if (!spool_append(&incoming->spool, frame->payload.at, frame->payload.left, error))
        return false;
    incoming->filled += frame->payload.left;
    return true;
}

void wire_channel_receive_content(struct wire_channel *channel, const struct frame *frame) {
    if (channel->closing)
        return;
    warren_error error;
    if (take_content(channel, frame, &error)) {
        if (channel->incoming.filled == channel->incoming.arrival.message->size)
            finish_incoming(channel);
    } else if (error.kind == WARREN_NO_RESOURCE) {
        connection_fail(channel->connection, WARREN_UNREACHABLE, "%s", error.message);
    } else {
        connection_fail(channel->connection, WARREN_UNREACHABLE, "the broker sent %s",
                        error.message);
    }
}

char *wire_channel_begin_body_frame(struct wire_channel *channel, size_t size) {
    struct incoming *incoming = &channel->incoming;
    const warren_message *message = incoming->arrival.message;
    if (channel->closing || !message || incoming->spool.is_open ||
        size > message->size - incoming->filled)
        return NULL;
    incoming->filled += size;
    return message->body + incoming->filled - size;
}

void wire_channel_end_body_frame(struct wire_channel *channel) {
    if (!channel->closing && channel->incoming.filled == channel->incoming.arrival.message->size)
        finish_incoming(channel);
}
