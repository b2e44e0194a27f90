/*
 * The transport for amqp:// and amqps:// URLs. It connects, and passes each incoming frame to the
 * handshake or to its channel. The loop's thread owns it.
 */
#include "transport/amqp/amqp_transport.h"

#include "core/container.h"
#include "core/error.h"
#include "transport/amqp/handshake.h"
#include "transport/amqp/heartbeat.h"
#include "transport/amqp/requests.h"
#include "transport/amqp/wire_channel.h"

#include <stdlib.h>

enum { POOL_PAGE_SIZE = 4096, LEAST_DIRECT_SIZE = 16 << 10 };

static void receive_frame(struct connection *connection, struct frame *frame) {
    if (frame->type == AMQP_FRAME_HEARTBEAT)
        return;
    const bool is_method = frame->type == AMQP_FRAME_METHOD;
    const amqp_method_number_t method =
        is_method ? (amqp_method_number_t)cursor_number(&frame->payload, sizeof method) : 0;
    struct wire_channel *channel = wire_channel_find(connection, frame->channel);
    if (channel && is_method)
        wire_channel_receive_method(channel, method, frame->payload);
    else if (channel)
        wire_channel_receive_content(channel, frame);
    else if (frame->channel == 0 && is_method)
        handshake_receive(connection, method, frame->payload);
    /* A channel.close may be a repeat: see is_repeated_close. */
    else if (connection->stage != STAGE_CLOSING && method != AMQP_CHANNEL_CLOSE_METHOD)
        connection_fail(connection, WARREN_UNREACHABLE,
                        "the broker sent a frame on channel %u, which is not open", frame->channel);
}

/* Has the link read the rest of a large body frame straight into its message, which saves a copy.
 */
static void begin_direct_read(struct connection *connection, const struct frame *frame,
                              struct cursor *input) {
    if (frame->missing < LEAST_DIRECT_SIZE || frame->type != AMQP_FRAME_BODY ||
        connection->link.tls.session)
        return;
    struct wire_channel *channel = wire_channel_find(connection, frame->channel);
    const size_t size = frame->payload.left + frame->missing;
    char *at = channel ? wire_channel_begin_body_frame(channel, size) : NULL;
    if (!at)
        return;
    connection->reads_body_of = channel;
    link_read_into(&connection->link, mempcpy(at, frame->payload.at, frame->payload.left),
                   frame->missing);
    cursor_take(input, input->left);
}

static void end_direct_read(struct connection *connection, struct cursor *input) {
    struct wire_channel *channel = connection->reads_body_of;
    connection->reads_body_of = NULL;
    warren_error error;
    if (!frame_read_end(input, &error))
        connection_fail(connection, WARREN_UNREACHABLE, "the broker sent %s", error.message);
    else if (connection->stage == STAGE_OPEN)
        wire_channel_end_body_frame(channel);
}

static void on_input(struct link *link, struct cursor *input) {
    struct connection *connection = CONTAINER_OF(link, struct connection, link);
    heartbeat_note_input(connection);
    if (connection->stage == STAGE_GREETING && input->left)
        handshake_check_peer(connection, *input->at);
    if (connection->reads_body_of && input->left)
        end_direct_read(connection, input);
    while (connection->stage != STAGE_ENDED) {
        struct frame frame;
        warren_error error;
        const enum frame_status status = frame_read(input, &frame, &error);
        if (status == FRAME_MALFORMED)
            connection_fail(connection, WARREN_UNREACHABLE, "the broker sent %s", error.message);
        if (status == FRAME_PARTIAL)
            begin_direct_read(connection, &frame, input);
        if (status != FRAME_WHOLE)
            return;
        receive_frame(connection, &frame);
        recycle_amqp_pool(&connection->pool);
    }
}

static void on_drained(struct link *link) {
    struct connection *connection = CONTAINER_OF(link, struct connection, link);
    if (connection->stage == STAGE_OPEN)
        connection->setup.events->on_drained(connection->setup.owner);
}

static void on_broken(struct link *link, const warren_error *error) {
    struct connection *connection = CONTAINER_OF(link, struct connection, link);
    if (connection->stage < STAGE_OPEN && error->kind != WARREN_DENIED)
        connection_fail(connection, error->kind, "while %s: %s", handshake_activity(connection),
                        error->message);
    else
        connection_end(connection, error);
}

static void report_end(struct deferred_call *deferred) {
    struct connection *connection = CONTAINER_OF(deferred, struct connection, report_end);
    connection->setup.events->on_closed(
        connection->setup.owner, connection->cause.kind == WARREN_OK ? NULL : &connection->cause);
}

static void on_dialed(struct dialer *dialer, int socket, const warren_error *error) {
    struct connection *connection = CONTAINER_OF(dialer, struct connection, dialer);
    if (error)
        connection_end(connection, error);
    else if (link_start(&connection->link, socket, connection->setup.address,
                        connection->login.credentials.tls))
        handshake_begin(connection);
    else
        connection_fail_no_memory(connection);
}

static void dial(struct connection *connection) {
    const struct address *address = connection->setup.address;
    connection->stage = STAGE_DIALING;
    dialer_start(&connection->dialer, address->host, address->port);
}

static void begin(struct deferred_call *deferred) {
    login_prepare(CONTAINER_OF(deferred, struct connection, begin), dial);
}

static void on_connect_timeout(struct timer *timer) {
    struct connection *connection = CONTAINER_OF(timer, struct connection, connect_timeout);
    connection_fail(connection, WARREN_UNREACHABLE, "timed out after %u ms while %s",
                    connection->setup.connect_timeout_ms, handshake_activity(connection));
}

static bool is_congested(struct transport *transport) {
    return link_is_congested(&CONTAINER_OF(transport, struct connection, transport)->link);
}

static void close_connection(struct transport *transport) {
    struct connection *connection = CONTAINER_OF(transport, struct connection, transport);
    if (connection->stage < STAGE_OPEN) {
        connection_fail(connection, WARREN_UNREACHABLE, "closed while %s",
                        handshake_activity(connection));
    } else if (connection->stage == STAGE_OPEN) {
        connection->stage = STAGE_CLOSING;
        connection_send(connection, 0, AMQP_CONNECTION_CLOSE_METHOD,
                        &(amqp_connection_close_t){.reply_code = AMQP_REPLY_SUCCESS});
    }
}

static void destroy(struct transport *transport) {
    struct connection *connection = CONTAINER_OF(transport, struct connection, transport);
    link_destroy(&connection->link); /* First, so that pending output is not written. */
    connection_end(connection, NULL);
    deferred_cancel(&connection->report_end);
    for (size_t number = 1; number <= transport->channel_max; number++)
        if (connection->channels[number])
            wire_channel_free(connection->channels[number]);
    free(connection->channels);
    empty_amqp_pool(&connection->pool);
    empty_amqp_pool(&connection->write_pool);
    credentials_clear(&connection->login.credentials);
    free(connection);
}

static const struct transport_operations operations = {
    .open_channel = request_open_channel,
    .close_channel = request_close_channel,
    .command = request_command,
    .publish = request_publish,
    .settle = request_settle,
    .is_congested = is_congested,
    .close = close_connection,
    .destroy = destroy,
};

static const struct link_events link_events = {on_input, on_drained, on_broken};

struct transport *amqp_transport_open(const struct transport_setup *setup, warren_error *error) {
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        error_no_memory(error);
        return NULL;
    }
    const instant deadline = clock_after_ms(setup->connect_timeout_ms);
    *connection = (struct connection){
        .transport.operations = &operations,
        .setup = *setup,
        .begin.run = begin,
        .dialer = {setup->loop, deadline, on_dialed},
        .connect_timeout.expired = on_connect_timeout,
        .frame_max = FRAME_MAX,
        .report_end.run = report_end,
    };
    if (setup->connection_name)
        text_format(connection->name, sizeof connection->name, "%s", setup->connection_name);
    init_amqp_pool(&connection->pool, POOL_PAGE_SIZE);
    init_amqp_pool(&connection->write_pool, POOL_PAGE_SIZE);
    if (!link_init(&connection->link, setup->loop, &link_events)) {
        destroy(&connection->transport);
        error_no_memory(error);
        return NULL;
    }
    timer_set(&setup->loop->timers, &connection->connect_timeout, deadline);
    loop_defer(setup->loop, &connection->begin);
    return &connection->transport;
}
