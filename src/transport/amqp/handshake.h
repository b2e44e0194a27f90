/*
 * Handles the connection methods on channel 0: start, tune, open, blocked and close. The loop's
 * thread owns the connection.
 */
#ifndef TRANSPORT_AMQP_HANDSHAKE_H
#define TRANSPORT_AMQP_HANDSHAKE_H

#include "transport/amqp/connection.h"

/* Sends the protocol header. */
void handshake_begin(struct connection *connection);

/* Ends the connection, with a hint, unless `first_byte` can begin a connection.start frame. */
void handshake_check_peer(struct connection *connection, uint8_t first_byte);

void handshake_receive(struct connection *connection, amqp_method_number_t method,
                       struct cursor arguments);

/* Returns a static phrase for errors that says how far the handshake is, such as "logging in". */
const char *handshake_activity(const struct connection *connection);

#endif
