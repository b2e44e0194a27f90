/* Failing a call that only a control thread which is waiting for it could serve. */
#ifndef ENDPOINTS_RPC_CLIENT_DEADLOCK_H
#define ENDPOINTS_RPC_CLIENT_DEADLOCK_H

#include "endpoints/receive/delivery.h"
#include "endpoints/rpc/client/call.h"

/* The caller's part in a call that it waits for. */
struct waiter {
    /* A reference, since asking the broker gives others time to close it. */
    warren_rpc_client *client;
    warren_process *blocked; /* NULL in a task, and on any thread but a control thread. */
    int64_t outer_token;
};

/* On the caller's thread, before the call: marks the process as blocked, and puts the chain on the
 * order's arguments, which it may replace. False if the call must not be made; the arguments are
 * then released. deadlock_end_waiting follows either way. */
bool deadlock_begin_waiting(struct waiter *waiter, warren_rpc_client *client,
                            struct call_order *order, warren_error *error);
void deadlock_end_waiting(const struct waiter *waiter);

#endif
