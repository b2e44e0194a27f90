/* Sends a connection's heartbeats, and ends it if the broker falls silent. The loop's thread. */
#ifndef TRANSPORT_AMQP_HEARTBEAT_H
#define TRANSPORT_AMQP_HEARTBEAT_H

#include "transport/amqp/connection.h"

/* At the rate that was agreed, if any, until the connection ends. */
void heartbeat_start(struct connection *connection);

/* Any input counts, since the broker beats only when it has nothing else to send. */
static inline void heartbeat_note_input(struct connection *connection) {
    connection->silent_beats = 0;
}

#endif
