/*
 * Sends a connection's heartbeats, and ends the connection if the broker goes silent. Runs on the
 * loop's thread.
 */
#ifndef TRANSPORT_AMQP_HEARTBEAT_H
#define TRANSPORT_AMQP_HEARTBEAT_H

#include "transport/amqp/connection.h"

/* Sends heartbeats until the connection ends. Does nothing if the negotiated timeout is 0. */
void heartbeat_start(struct connection *connection);

/* Any input counts as a heartbeat, because the broker sends one only when it is otherwise idle. */
static inline void heartbeat_note_input(struct connection *connection) {
    connection->silent_ticks = 0;
}

#endif
