/* The methods of channel 0: greeting, login, tuning, blocking and leave-taking. The loop's thread
 * owns their connection. */
#ifndef TRANSPORT_AMQP_HANDSHAKE_H
#define TRANSPORT_AMQP_HANDSHAKE_H

#include "transport/amqp/connection.h"

/* Sends the protocol header. */
void handshake_begin(struct connection *connection);

/* Ends the connection unless `first_byte` can begin a broker's greeting. */
void handshake_check_peer(struct connection *connection, uint8_t first_byte);

void handshake_receive(struct connection *connection, amqp_method_number_t method,
                       struct cursor arguments);

/* What a connection that is not yet open is doing: "logging in". Static. */
const char *handshake_activity(const struct connection *connection);

#endif
