/* Resolves a host name with the system's resolver, without blocking the loop. */
#ifndef TRANSPORT_AMQP_LOOKUP_H
#define TRANSPORT_AMQP_LOOKUP_H

#include "transport/blocking_call.h"

#include <netinet/in.h>

/* One attempt to connect has no time for more addresses than this. */
enum { LOOKUP_MOST_ADDRESSES = 32 };

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

struct host_addresses {
    size_t count;
    union socket_address at[LOOKUP_MOST_ADDRESSES];
};

/* Returns false unless `host` is an IP address. It does not block. */
bool lookup_numeric(const char *host, uint16_t port, struct host_addresses *found);

/* Starts a blocking call, as blocking_call_start does. `done` reads it with lookup_result. */
struct blocking_wait *lookup_start(struct loop *loop, const char *host, uint16_t port,
                                   blocking_call_done *done, void *owner, warren_error *error);
bool lookup_result(const struct blocking_call *call, struct host_addresses *found,
                   warren_error *error);

#endif
