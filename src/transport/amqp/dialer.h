/*
 * Resolves a host name and tries its addresses in turn until a socket connects. The loop's thread
 * owns a dialer.
 */
#ifndef TRANSPORT_AMQP_DIALER_H
#define TRANSPORT_AMQP_DIALER_H

#include "transport/amqp/lookup.h"

/* Zero it and fill in the first three fields. */
struct dialer {
    struct loop *loop;
    instant deadline; /* The time until then is split among the addresses. The owner enforces it. */
    /*
     * Called once, possibly from inside dialer_start. The callee owns `socket`, which is -1 if
     * `error` is not NULL.
     */
    void (*on_done)(struct dialer *dialer, int socket, const warren_error *error);

    struct blocking_wait *lookup; /* Set while the name is being looked up. */
    struct host_addresses found;
    size_t tried;
    struct socket_watch attempt; /* The socket that is connecting. */
    struct timer attempt_timeout;
    int failure; /* The most informative errno value so far. */
};

void dialer_start(struct dialer *dialer, const char *host, uint16_t port);

/* Allowed in any state. on_done is not called afterwards. */
void dialer_stop(struct dialer *dialer);

#endif
