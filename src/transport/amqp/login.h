/* Gets the current credentials for an attempt to connect. The loop's thread owns the connection. */
#ifndef TRANSPORT_AMQP_LOGIN_H
#define TRANSPORT_AMQP_LOGIN_H

#include "transport/credential_source.h"

struct connection;

struct login {
    struct credentials credentials; /* Set before `on_ready`. Renewal replaces the password. */
    void (*on_ready)(struct connection *connection);
    struct blocking_wait *read;
    struct timer read_timeout;
};

/* Either calls `on_ready`, possibly at once, or ends the connection. */
void login_prepare(struct connection *connection, void (*on_ready)(struct connection *connection));

/* Call it as the connection ends, before its stage changes. */
void login_stop(struct connection *connection);

/* Ends the connection with the reason for a refused login. `reply` is the broker's text. */
void login_refused(struct connection *connection, const char *reply);

#endif
