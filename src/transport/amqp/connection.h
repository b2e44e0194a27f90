/* The state of one AMQP connection, shared by this folder's files. The loop's thread owns it. */
#ifndef TRANSPORT_AMQP_CONNECTION_H
#define TRANSPORT_AMQP_CONNECTION_H

#include "transport/amqp/dialer.h"
#include "transport/amqp/link.h"
#include "transport/amqp/login.h"
#include "transport/amqp/renewal.h"
#include "transport/transport.h"

enum stage {
    STAGE_CREDENTIALS, /* Waits for the token callback, or for files to be read. */
    STAGE_DIALING,
    STAGE_GREETING, /* Waits for connection.start. */
    STAGE_LOGIN,    /* Waits for connection.tune. */
    STAGE_VHOST,    /* Waits for connection.open-ok. */
    STAGE_OPEN,
    STAGE_CLOSING, /* Waits for connection.close-ok. */
    STAGE_ENDED,
};

struct connection {
    struct transport transport;
    struct transport_setup setup;
    char name[NAME_SIZE];
    enum stage stage;
    struct deferred_call begin;
    struct login login;
    enum mechanism mechanism;
    struct renewal renewal;
    struct dialer dialer;
    struct timer connect_timeout;
    struct link link;
    amqp_pool_t pool;       /* For decoding. Recycled after each frame. */
    amqp_pool_t write_pool; /* For a command's arguments. Recycled after each command. */
    size_t frame_max;
    /* Set while the link reads the rest of a frame straight into this channel's incoming body. */
    struct wire_channel *reads_body_of;
    bool has_long_login;            /* The login frame exceeded AMQP_FRAME_MIN_SIZE. */
    struct wire_channel **channels; /* Indexed by number; NULL if not open. */

    struct timer heartbeat;
    uint16_t heartbeat_seconds;
    unsigned silent_ticks;

    struct deferred_call report_end;
    warren_error cause; /* Why it ended. WARREN_OK after a close that the broker acknowledged. */
};

/*
 * These four end the connection, or do nothing if it has already ended. The owner gets on_closed
 * at the end of the turn.
 */
void connection_end(struct connection *connection, const warren_error *cause);
void connection_fail(struct connection *connection, warren_error_kind kind, const char *format, ...)
    WARREN_PRINTF(3, 4);
void connection_fail_no_memory(struct connection *connection);
void connection_fail_unexpected_method(struct connection *connection, amqp_method_number_t method);

/*
 * Reserves `size` bytes of output and schedules a write. If out of memory, it ends the connection
 * and returns NULL.
 */
uint8_t *connection_reserve(struct connection *connection, size_t size);

/* Sends a method frame. `fields` is rabbitmq-c's struct for that method. */
void connection_send(struct connection *connection, channel_number channel,
                     amqp_method_number_t method, void *fields);

/* The same, but if the method does not fit a frame it only returns false. */
bool connection_try_send(struct connection *connection, channel_number channel,
                         amqp_method_number_t method, void *fields);

/*
 * Decodes a method into rabbitmq-c's struct, which is valid until the next frame is read. On
 * failure it ends the connection and returns NULL. Do not use it for a method that contains a
 * table: table.c says why.
 */
const void *connection_decode(struct connection *connection, amqp_method_number_t method,
                              struct cursor arguments);

#endif
