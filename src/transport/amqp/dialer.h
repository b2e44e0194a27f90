/* From a host's name to a connected socket, trying each of its addresses. The loop's thread owns
 * a dialer. */
#ifndef TRANSPORT_AMQP_DIALER_H
#define TRANSPORT_AMQP_DIALER_H

#include "transport/amqp/lookup.h"

/* Zero it and fill in the first four fields. */
struct dialer {
    struct loop *loop;
    const char *resolver_file;
    instant deadline; /* The addresses share the time until then. The owner enforces it. */
    /* Once, maybe inside dialer_start. Takes `socket`, which is -1 if `error` is not NULL. */
    void (*on_done)(struct dialer *dialer, int socket, const warren_error *error);

    struct lookup *lookup; /* Set while the name is being looked up. */
    struct evutil_addrinfo *found;
    const struct evutil_addrinfo *untried;
    struct event *attempt; /* Holds the socket that is connecting. */
    int failure;           /* The errno value that says most. */
};

void dialer_start(struct dialer *dialer, const char *host, uint16_t port);

/* In any state. No callback follows. */
void dialer_stop(struct dialer *dialer);

#endif
