/* Resolves a host name without blocking. The loop's thread owns a lookup. */
#ifndef TRANSPORT_AMQP_LOOKUP_H
#define TRANSPORT_AMQP_LOOKUP_H

#include "core/loop.h"

#include <event2/util.h>

/*
 * `status` is 0 or an EVUTIL_EAI_ error. On success the callee must free `found` with
 * evutil_freeaddrinfo. On failure `found` is NULL.
 */
typedef void lookup_callback(int status, struct evutil_addrinfo *found, void *owner);

/*
 * Calls `callback` once, unless the lookup is cancelled. Returns NULL if the callback has already
 * run, as it has for a numeric host. `resolver_file` has the format of /etc/resolv.conf.
 */
struct lookup *lookup_start(struct loop *loop, const char *resolver_file, const char *host,
                            uint16_t port, lookup_callback *callback, void *owner);

/* Allowed only before the callback has run. */
void lookup_cancel(struct lookup *lookup);

#endif
