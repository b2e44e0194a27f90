/* Finds a host's addresses without blocking. The loop's thread owns a lookup. */
#ifndef TRANSPORT_AMQP_LOOKUP_H
#define TRANSPORT_AMQP_LOOKUP_H

#include "core/loop.h"

#include <event2/util.h>

/* Takes `found`, for evutil_freeaddrinfo. It is NULL if `status`, an EVUTIL_EAI_ value, is not 0.
 */
typedef void lookup_callback(int status, struct evutil_addrinfo *found, void *owner);

/* Calls back once, unless cancelled. Returns NULL if it has done so already, as it does for a
 * numeric host. `resolver_file` is in the format of /etc/resolv.conf. */
struct lookup *lookup_start(struct loop *loop, const char *resolver_file, const char *host,
                            uint16_t port, lookup_callback *callback, void *owner);

/* Only before the callback. */
void lookup_cancel(struct lookup *lookup);

#endif
