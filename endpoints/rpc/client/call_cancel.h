/* Tells a service's workers which calls a client has cancelled. The I/O thread owns the notice. */
#ifndef ENDPOINTS_RPC_CLIENT_CALL_CANCEL_H
#define ENDPOINTS_RPC_CLIENT_CALL_CANCEL_H

#include "core/loop.h"

#include <warren/rpc.h>

struct call;

/* Embedded in the client, and zeroed. The calls that are cancelled in one turn share a message. */
struct cancel_notice {
    json_t *ids;
    instant latest_deadline;
    struct deferred_call send;
};

/* Does nothing if the call's request was never published. */
void cancel_notice_add(const struct call *call);

/* Sends the notice now. A closing client needs this, since it may be freed before the turn ends. */
void cancel_notice_send(warren_rpc_client *client);

#endif
