/* Everything that reads a broker's bytes: frames, the handshake, methods, properties and headers.
 * The connection has no socket, and its loop never runs. */
#include "core/container.h"
#include "fuzz/target.h"
#include "transport/amqp/amqp_transport.h"
#include "transport/amqp/content.h"
#include "transport/amqp/handshake.h"

enum { CONSUMING = 1, DECLARING, CLOSING };

static struct transport *transport;

static void on_connected(void *owner) {
    for (int channel = CONSUMING; channel <= CLOSING; channel++)
        transport->operations->open_channel(transport, (channel_number)channel);
}

static void on_channel_opened(void *owner, channel_number channel) {
    const struct command command = {channel == CONSUMING ? COMMAND_CONSUME : COMMAND_DECLARE_QUEUE};
    if (channel == CLOSING)
        transport->operations->close_channel(transport, channel);
    else
        transport->operations->command(transport, channel, &command);
}

/* What was read can be written, and reads back the same. */
static void check_message(const warren_message *message) {
    const size_t size = content_size(message);
    uint8_t *room = malloc(size);
    require(content_write(room, message) == room + size);
    warren_message *again = content_read((struct cursor){room, size}, NULL);
    require(again && message_is_sound(again) && again->size == message->size);
    require(memcmp(again->property_sizes, message->property_sizes, PROPERTY_COUNT) == 0);
    json_t *before = warren_message_headers(message);
    json_t *after = warren_message_headers(again);
    require(json_equal(before, after));
    json_decref(before);
    json_decref(after);
    warren_message_release(again);
    free(room);
}

static void on_delivery(void *owner, channel_number channel, const struct arrival *arrival) {
    check_message(arrival->message);
    transport->operations->settle(transport, channel, arrival->tag, SETTLE_ACK);
    if (arrival->redelivered)
        transport->operations->close(transport);
}

static void on_return(void *owner, channel_number channel, struct route route,
                      warren_message *message) {
    check_message(message);
    transport->operations->publish(transport, channel, route, message, false, NULL);
}

static void on_blocked(void *owner, const char *reason) {
    require(!reason || text_is_utf8(reason, strlen(reason)));
}

static void on_channel_closed(void *owner, channel_number channel, const warren_error *error) {
    require(error || channel == CLOSING);
}

static void on_answer(void *owner, channel_number channel, const struct answer *answer) {
    require(channel != CLOSING);
}

static void on_cancelled(void *owner, channel_number channel) {
    transport->operations->command(transport, channel, &(struct command){COMMAND_CANCEL});
}

static void on_confirm(void *owner, channel_number channel, uint64_t sequence, bool through,
                       bool accepted) {
    require(channel >= CONSUMING && channel <= CLOSING);
}

static const struct transport_events events = {
    .on_connected = on_connected,
    .on_blocked = on_blocked,
    .on_channel_opened = on_channel_opened,
    .on_channel_closed = on_channel_closed,
    .on_answer = on_answer,
    .on_delivery = on_delivery,
    .on_cancelled = on_cancelled,
    .on_confirm = on_confirm,
    .on_return = on_return,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct address address;
    require(address.credentials || address_parse("amqp://?heartbeat=1", &address, NULL));
    struct loop loop = {0};
    TAILQ_INIT(&loop.deferred_calls);
    TAILQ_INIT(&loop.writes);
    transport = amqp_transport_open(
        &(struct transport_setup){.loop = &loop, .address = &address, .events = &events}, NULL);
    struct connection *connection = CONTAINER_OF(transport, struct connection, transport);
    handshake_begin(connection);
    uint8_t *copy = memcpy(malloc(size), data, size);
    struct cursor input = {copy, size};
    connection->link.events->on_input(&connection->link, &input);
    require(connection->stage == STAGE_ENDED ||
            frame_read(&input, &(struct frame){0}, NULL) == FRAME_PARTIAL);
    free(copy);
    transport->operations->destroy(transport);
    require(TAILQ_EMPTY(&loop.deferred_calls) && TAILQ_EMPTY(&loop.writes) &&
            !loop.timers.earliest);
    return 0;
}
