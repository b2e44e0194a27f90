/* Sends and decodes the methods of an AMQP connection, and ends it. The loop's thread owns it. */
#include "transport/amqp/connection.h"

#include "core/container.h"
#include "core/error.h"

/* Large enough for any method without a table or a password. */
enum { USUAL_METHOD_SIZE = 1024 };

void connection_end(struct connection *connection, const warren_error *cause) {
    if (connection->stage == STAGE_ENDED)
        return;
    if (cause) {
        connection->cause = *cause;
        error_prefix(&connection->cause, "%s %s",
                     connection->stage < STAGE_OPEN ? "cannot connect to"
                                                    : "lost the connection to",
                     connection->setup.address->label);
    }
    login_stop(connection);
    renewal_stop(connection);
    connection->stage = STAGE_ENDED;
    struct loop *loop = connection->setup.loop;
    deferred_cancel(&connection->begin);
    dialer_stop(&connection->dialer);
    link_stop(&connection->link);
    loop_defer(loop, &connection->report_end);
    timer_clear(&loop->timers, &connection->connect_timeout);
    timer_clear(&loop->timers, &connection->heartbeat);
}

void connection_fail(struct connection *connection, warren_error_kind kind, const char *format,
                     ...) {
    char text[WARREN_ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, sizeof text, format, arguments);
    va_end(arguments);
    warren_error cause;
    error_set(&cause, kind, "%s", text);
    connection_end(connection, &cause);
}

void connection_fail_no_memory(struct connection *connection) {
    connection_fail(connection, WARREN_UNREACHABLE, "out of memory");
}

void connection_fail_unexpected_method(struct connection *connection, amqp_method_number_t method) {
    const char *name = amqp_method_name(method);
    connection_fail(connection, WARREN_UNREACHABLE, "the broker sent %s out of turn",
                    name ? name : "an unknown method");
}

uint8_t *connection_reserve(struct connection *connection, size_t size) {
    uint8_t *buffer = output_reserve(&connection->link.output, size);
    if (buffer)
        link_send(&connection->link);
    else
        connection_fail_no_memory(connection);
    return buffer;
}

bool connection_try_send(struct connection *connection, channel_number channel,
                         amqp_method_number_t method, void *fields) {
    const size_t capacities[] = {USUAL_METHOD_SIZE, connection->frame_max};
    for (size_t i = 0; i < LENGTH_OF(capacities); i++) {
        uint8_t *buffer = connection_reserve(connection, capacities[i]);
        if (!buffer)
            return true;
        const size_t size = frame_encode_method(buffer, capacities[i], channel, method, fields);
        output_advance(&connection->link.output, size);
        if (size)
            return true;
    }
    return false;
}

void connection_send(struct connection *connection, channel_number channel,
                     amqp_method_number_t method, void *fields) {
    if (!connection_try_send(connection, channel, method, fields))
        connection_fail(connection, WARREN_UNREACHABLE, "%s does not fit a frame of %zu bytes",
                        amqp_method_name(method), connection->frame_max);
}

const void *connection_decode(struct connection *connection, amqp_method_number_t method,
                              struct cursor arguments) {
    void *fields = NULL;
    const int status =
        amqp_decode_method(method, &connection->pool, cursor_bytes(arguments), &fields);
    if (status == AMQP_STATUS_OK)
        return fields;
    if (status == AMQP_STATUS_NO_MEMORY)
        connection_fail_no_memory(connection);
    else
        connection_fail(connection, WARREN_UNREACHABLE, "the broker sent a malformed %s",
                        amqp_method_name(method));
    return NULL;
}
