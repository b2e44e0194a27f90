/* Telling a service's workers of the calls that a client has given up. The I/O thread owns it. */
#ifndef ENDPOINTS_RPC_CLIENT_CALL_CANCEL_H
#define ENDPOINTS_RPC_CLIENT_CALL_CANCEL_H

#include "core/loop.h"

#include <warren/rpc.h>

struct call;

/* Embedded in the client: the calls of one turn, which share a message. It starts as zeros. */
struct cancel_notice {
    json_t *ids;
    instant latest_deadline;
    struct deferred_call send;
};

/* Does nothing for a call whose request never left. */
void cancel_notice_add(const struct call *call);

/* Now, rather than at the end of the turn, by when a client that is closing may be gone. */
void cancel_notice_send(warren_rpc_client *client);

#endif
