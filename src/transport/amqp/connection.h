/* One AMQP connection: what the transport's parts share. The loop's thread owns it. */
#ifndef TRANSPORT_AMQP_CONNECTION_H
#define TRANSPORT_AMQP_CONNECTION_H

#include "transport/amqp/dialer.h"
#include "transport/amqp/link.h"
#include "transport/transport.h"

enum stage {
    STAGE_DIALING,
    STAGE_GREETING, /* Awaits connection.start, */
    STAGE_LOGIN,    /* connection.tune, */
    STAGE_VHOST,    /* and connection.open-ok. */
    STAGE_OPEN,
    STAGE_CLOSING, /* Awaits connection.close-ok. */
    STAGE_ENDED,
};

struct connection {
    struct transport transport;
    struct transport_setup setup;
    char name[NAME_SIZE];
    enum stage stage;
    struct deferred_call dial;
    struct dialer dialer;
    struct timer connect_timeout;
    struct link link;
    amqp_pool_t pool;       /* Recycled after each frame that is read, */
    amqp_pool_t write_pool; /* and this after each that is written. */
    size_t frame_max;
    bool has_long_login;            /* It is over AMQP's least frame size. */
    struct wire_channel **channels; /* By number; NULL for one that is not open. */

    struct timer heartbeat;
    uint16_t heartbeat_seconds;
    unsigned silent_beats;

    struct deferred_call report_end;
    warren_error cause; /* WARREN_OK after a close that the broker acknowledged. */
};

/* These end the connection unless it has ended. on_closed follows once its link has stopped. */
void connection_end(struct connection *connection, const warren_error *cause);
void connection_fail(struct connection *connection, warren_error_kind kind, const char *format, ...)
    WARREN_PRINTF(3, 4);
void connection_lacks_memory(struct connection *connection);
void connection_refuse_method(struct connection *connection, amqp_method_number_t method);

/* Room in the output. NULL if that ended the connection. */
uint8_t *connection_room(struct connection *connection, size_t size);

/* `fields` is the method's struct. */
void connection_send(struct connection *connection, channel_number channel,
                     amqp_method_number_t method, void *fields);

/* The method's struct, which lasts as long as its frame. NULL if that ended the connection.
 * Never for a method that holds a table: see table.c. */
const void *connection_decode(struct connection *connection, amqp_method_number_t method,
                              struct cursor arguments);

#endif
