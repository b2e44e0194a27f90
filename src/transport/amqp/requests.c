/* Turns the operations on a channel into frames. The loop's thread owns the channel. */
#include "transport/amqp/requests.h"

#include "core/container.h"
#include "core/error.h"
#include "transport/amqp/content.h"
#include "transport/amqp/table.h"
#include "transport/amqp/wire_channel.h"

#include <stdlib.h>

/* The method, a reserved number, two names and the flags. */
enum { PUBLISH_FRAME_SIZE = FRAME_OVERHEAD + 4 + 2 + 2 * NAME_SIZE + 1 };

/* Returns NULL if the channel is closed or closing, in which case the operation is dropped. */
static struct wire_channel *find_usable_channel(struct transport *transport,
                                                channel_number number) {
    struct wire_channel *channel =
        wire_channel_find(CONTAINER_OF(transport, struct connection, transport), number);
    return channel && !channel->closing && !channel->refusal ? channel : NULL;
}

static void send_method(struct wire_channel *channel, amqp_method_number_t method, void *fields) {
    connection_send(channel->connection, channel->number, method, fields);
}

static void send_close(struct wire_channel *channel) {
    channel->closing = true;
    send_method(channel, AMQP_CHANNEL_CLOSE_METHOD,
                &(amqp_channel_close_t){.reply_code = AMQP_REPLY_SUCCESS});
}

void request_close_if_refused(struct wire_channel *channel) {
    if (channel->refusal && !channel->expected_count)
        send_close(channel);
}

/* Ends the channel as the broker does for a command that it refuses. */
static void refuse(struct wire_channel *channel, const warren_error *error) {
    channel->refusal = error_clone(error);
    request_close_if_refused(channel);
}

static void send_request(struct wire_channel *channel, amqp_method_number_t method, void *fields) {
    if (!connection_try_send(channel->connection, channel->number, method, fields)) {
        warren_error error;
        error_set(&error, WARREN_TOO_LARGE,
                  "the arguments do not fit the broker's frame of %zu bytes",
                  channel->connection->frame_max);
        refuse(channel, &error);
        return;
    }
    const unsigned place = channel->first_expected + channel->expected_count++;
    channel->expected_replies[place % TRANSPORT_MOST_COMMANDS] = wire_reply_to(method);
}

void request_open_channel(struct transport *transport, channel_number number) {
    struct connection *connection = CONTAINER_OF(transport, struct connection, transport);
    if (connection->stage != STAGE_OPEN)
        return;
    if (number == 0 || number > transport->channel_max || connection->channels[number]) {
        connection_fail(connection, WARREN_UNREACHABLE, "channel %u is not free", number);
        return;
    }
    struct wire_channel *channel = malloc(sizeof *channel);
    if (!channel) {
        connection_fail_no_memory(connection);
        return;
    }
    *channel = (struct wire_channel){.connection = connection, .number = number};
    connection->channels[number] = channel;
    send_request(channel, AMQP_CHANNEL_OPEN_METHOD, &(amqp_channel_open_t){0});
}

void request_close_channel(struct transport *transport, channel_number number) {
    struct wire_channel *channel =
        wire_channel_find(CONTAINER_OF(transport, struct connection, transport), number);
    if (!channel)
        return;
    error_free(channel->refusal);
    channel->refusal = NULL;
    if (!channel->closing)
        send_close(channel);
}

static amqp_field_value_t stream_offset(struct stream_start start) {
    switch (start.kind) {
    case START_FIRST:
        return table_text("first");
    case START_LAST:
        return table_text("last");
    case START_OFFSET:
        return table_integer(start.value);
    case START_TIME:
        return (amqp_field_value_t){AMQP_FIELD_KIND_TIMESTAMP, {.i64 = start.value}};
    default:
        return table_text("next");
    }
}

static void consume(struct wire_channel *channel, const struct command *command,
                    amqp_table_t arguments) {
    channel->reads_stream = command->start.kind != START_NOT_A_STREAM;
    if (channel->reads_stream)
        arguments.entries[arguments.num_entries++] = (amqp_table_entry_t){
            amqp_cstring_bytes("x-stream-offset"), stream_offset(command->start)};
    char earlier[sizeof channel->consumer_tag];
    memcpy(earlier, channel->consumer_tag, sizeof earlier);
    channel->has_replaced = command->replaces;
    text_format(channel->consumer_tag, sizeof channel->consumer_tag, "%u", ++channel->consumers);
    send_request(channel, AMQP_BASIC_CONSUME_METHOD,
                 &(amqp_basic_consume_t){.queue = amqp_cstring_bytes(command->queue),
                                         .consumer_tag = amqp_cstring_bytes(channel->consumer_tag),
                                         .exclusive = command->exclusive,
                                         .arguments = arguments});
    if (command->replaces && !channel->refusal)
        send_method(channel, AMQP_BASIC_CANCEL_METHOD,
                    &(amqp_basic_cancel_t){amqp_cstring_bytes(earlier), .nowait = true});
}

static void change_binding(struct wire_channel *channel, const struct command *command,
                           amqp_table_t arguments) {
    const amqp_bytes_t destination = amqp_cstring_bytes(command->destination);
    const amqp_bytes_t exchange = amqp_cstring_bytes(command->exchange);
    const amqp_bytes_t key = amqp_cstring_bytes(command->key);
    switch (command->kind) {
    case COMMAND_BIND:
        send_request(channel, AMQP_QUEUE_BIND_METHOD,
                     &(amqp_queue_bind_t){.queue = destination,
                                          .exchange = exchange,
                                          .routing_key = key,
                                          .arguments = arguments});
        break;
    case COMMAND_UNBIND:
        send_request(channel, AMQP_QUEUE_UNBIND_METHOD,
                     &(amqp_queue_unbind_t){.queue = destination,
                                            .exchange = exchange,
                                            .routing_key = key,
                                            .arguments = arguments});
        break;
    case COMMAND_BIND_EXCHANGE:
        send_request(channel, AMQP_EXCHANGE_BIND_METHOD,
                     &(amqp_exchange_bind_t){.destination = destination,
                                             .source = exchange,
                                             .routing_key = key,
                                             .arguments = arguments});
        break;
    default:
        send_request(channel, AMQP_EXCHANGE_UNBIND_METHOD,
                     &(amqp_exchange_unbind_t){.destination = destination,
                                               .source = exchange,
                                               .routing_key = key,
                                               .arguments = arguments});
        break;
    }
}

static void send_command(struct wire_channel *channel, const struct command *command,
                         amqp_table_t arguments) {
    const amqp_bytes_t queue = amqp_cstring_bytes(command->queue);
    const amqp_bytes_t exchange = amqp_cstring_bytes(command->exchange);
    switch (command->kind) {
    case COMMAND_DECLARE_EXCHANGE:
        send_request(
            channel, AMQP_EXCHANGE_DECLARE_METHOD,
            &(amqp_exchange_declare_t){.exchange = exchange,
                                       .type = amqp_cstring_bytes(command_exchange_type(command)),
                                       .passive = command->passive,
                                       .durable = command->durable,
                                       .auto_delete = command->auto_delete,
                                       .internal = command->internal,
                                       .arguments = arguments});
        break;
    case COMMAND_DELETE_EXCHANGE:
        send_request(channel, AMQP_EXCHANGE_DELETE_METHOD,
                     &(amqp_exchange_delete_t){.exchange = exchange});
        break;
    case COMMAND_DECLARE_QUEUE:
        send_request(channel, AMQP_QUEUE_DECLARE_METHOD,
                     &(amqp_queue_declare_t){.queue = queue,
                                             .passive = command->passive,
                                             .durable = command->durable,
                                             .exclusive = command->exclusive,
                                             .auto_delete = command->auto_delete,
                                             .arguments = arguments});
        break;
    case COMMAND_DELETE_QUEUE:
        send_request(channel, AMQP_QUEUE_DELETE_METHOD, &(amqp_queue_delete_t){.queue = queue});
        break;
    case COMMAND_PURGE_QUEUE:
        send_request(channel, AMQP_QUEUE_PURGE_METHOD, &(amqp_queue_purge_t){.queue = queue});
        break;
    case COMMAND_BIND:
    case COMMAND_UNBIND:
    case COMMAND_BIND_EXCHANGE:
    case COMMAND_UNBIND_EXCHANGE:
        change_binding(channel, command, arguments);
        break;
    case COMMAND_CONFIRM:
        send_request(channel, AMQP_CONFIRM_SELECT_METHOD, &(amqp_confirm_select_t){0});
        break;
    case COMMAND_PREFETCH:
        send_request(channel, AMQP_BASIC_QOS_METHOD,
                     &(amqp_basic_qos_t){.prefetch_count = command->prefetch});
        break;
    case COMMAND_CONSUME:
        consume(channel, command, arguments);
        break;
    case COMMAND_CANCEL:
        send_request(
            channel, AMQP_BASIC_CANCEL_METHOD,
            &(amqp_basic_cancel_t){.consumer_tag = amqp_cstring_bytes(channel->consumer_tag)});
        break;
    case COMMAND_GET:
        send_request(channel, AMQP_BASIC_GET_METHOD, &(amqp_basic_get_t){.queue = queue});
        break;
    }
}

void request_command(struct transport *transport, channel_number number,
                     const struct command *command) {
    struct wire_channel *channel = find_usable_channel(transport, number);
    if (!channel)
        return;
    amqp_pool_t *pool = &channel->connection->write_pool;
    amqp_table_t arguments;
    warren_error error;
    if (!command_check_arguments(command->arguments, &error))
        refuse(channel, &error);
    else if (table_from_json(command->arguments, pool, &arguments))
        send_command(channel, command, arguments);
    else
        connection_fail_no_memory(channel->connection);
    recycle_amqp_pool(pool);
}

/* Appends the basic.publish and content header frames, or neither. Returns an amqp_status_enum. */
static int add_publish_and_header(struct wire_channel *channel, amqp_basic_publish_t *publish,
                                  const warren_message *message) {
    struct connection *connection = channel->connection;
    const size_t header_size = content_size(message);
    if (header_size > connection->frame_max - FRAME_OVERHEAD)
        return AMQP_STATUS_TABLE_TOO_BIG;
    uint8_t *buffer =
        connection_reserve(connection, PUBLISH_FRAME_SIZE + FRAME_OVERHEAD + header_size);
    if (!buffer)
        return AMQP_STATUS_NO_MEMORY;
    size_t size = frame_encode_method(buffer, PUBLISH_FRAME_SIZE, channel->number,
                                      AMQP_BASIC_PUBLISH_METHOD, publish);
    content_write(buffer + size + FRAME_HEAD_SIZE, message);
    size += frame_wrap(buffer + size, AMQP_FRAME_HEADER, channel->number, header_size);
    output_advance(&connection->link.output, size);
    return AMQP_STATUS_OK;
}

bool request_publish(struct transport *transport, channel_number number, struct route route,
                     warren_message *message, bool mandatory, warren_error *error) {
    amqp_basic_publish_t publish = {.exchange = amqp_cstring_bytes(route.exchange),
                                    .routing_key = amqp_cstring_bytes(route.key),
                                    .mandatory = mandatory};
    if (publish.exchange.len > WARREN_NAME_MAX || publish.routing_key.len > WARREN_NAME_MAX)
        return error_set(error, WARREN_TOO_LARGE, "the exchange or routing key is over %d bytes",
                         WARREN_NAME_MAX);
    struct wire_channel *channel = find_usable_channel(transport, number);
    if (!channel)
        return true;
    struct connection *connection = channel->connection;
    const int status = add_publish_and_header(channel, &publish, message);
    if (status != AMQP_STATUS_OK && status != AMQP_STATUS_NO_MEMORY)
        return error_set(error, WARREN_TOO_LARGE,
                         "the headers and properties do not fit the broker's frame of %zu bytes",
                         connection->frame_max);
    if (status != AMQP_STATUS_OK ||
        !frame_add_body(&connection->link.output, number, message, connection->frame_max))
        connection_fail_no_memory(connection);
    return true;
}

void request_settle(struct transport *transport, channel_number number, uint64_t tag,
                    enum settlement settlement) {
    struct wire_channel *channel = find_usable_channel(transport, number);
    if (!channel)
        return;
    if (settlement == SETTLE_ACK || settlement == SETTLE_ACK_THROUGH)
        send_method(
            channel, AMQP_BASIC_ACK_METHOD,
            &(amqp_basic_ack_t){.delivery_tag = tag, .multiple = settlement == SETTLE_ACK_THROUGH});
    else if (settlement == SETTLE_HAND_BACK)
        send_method(channel, AMQP_BASIC_NACK_METHOD,
                    &(amqp_basic_nack_t){.delivery_tag = tag, .requeue = true});
    else
        send_method(
            channel, AMQP_BASIC_REJECT_METHOD,
            &(amqp_basic_reject_t){.delivery_tag = tag, .requeue = settlement == SETTLE_REQUEUE});
}
