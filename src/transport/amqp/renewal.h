/*
 * Replaces an open connection's OAuth 2 token before it expires, with connection.update-secret. The
 * loop's thread owns the connection.
 */
#ifndef TRANSPORT_AMQP_RENEWAL_H
#define TRANSPORT_AMQP_RENEWAL_H

#include "transport/blocking_call.h"

/* Class 10, methods 70 and 71. rabbitmq-c 0.11 does not know them. */
enum { UPDATE_SECRET_METHOD = 0x000A0046, UPDATE_SECRET_OK_METHOD = 0x000A0047 };

struct connection;

struct renewal {
    bool is_active;      /* The password is a token, and another one can be had. */
    int64_t expiry_ms;   /* Of the token that was sent last, since the epoch. */
    bool arrived_valid;  /* If not, the clock is probably wrong, as the broker took the token. */
    bool has_warned;     /* That the token has expired. */
    unsigned unanswered; /* Updates that wait for connection.update-secret-ok. */
    struct timer timer;
    struct blocking_wait *read;
};

/* Call it when the connection opens. It does nothing unless there is a token to renew. */
void renewal_start(struct connection *connection);
void renewal_stop(struct connection *connection);

/*
 * Whether an ACCESS_REFUSED with this text is due to an expired token. The action itself is not at
 * fault then, and succeeds on a connection with a new token.
 */
bool renewal_is_overdue(const struct connection *connection, const char *refusal);

#endif
