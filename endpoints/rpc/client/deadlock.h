/* The caller's part in deadlock detection. Call all of these on the thread that makes the call. */
#ifndef ENDPOINTS_RPC_CLIENT_DEADLOCK_H
#define ENDPOINTS_RPC_CLIENT_DEADLOCK_H

#include "endpoints/receive/delivery.h"
#include "endpoints/rpc/client/call.h"

/* The state of a caller that waits for its call. */
struct waiter {
    /* A reference, because another thread may close the client while we ask the broker. */
    warren_rpc_client *client;
    warren_process *blocked; /* NULL in a task, and on any thread but a control thread. */
    int64_t outer_token;
    bool blocks_a_server; /* A server of the called queue is blocked in the call's wait chain. */
    unsigned consumers;   /* If so, the broker's count for that queue, or 0 if it is unknown. */
};

/* Before the call: marks the process as blocked, and puts the wait chain on the spec's arguments,
 * which it may replace. If the call must not be made, it releases the arguments and returns false.
 * Call deadlock_end_waiting either way. */
bool deadlock_begin_waiting(struct waiter *waiter, warren_rpc_client *client,
                            struct call_spec *spec, warren_error *error);

/* Once the call is submitted: starts probing for a deadlock, if the call could be part of one. */
void deadlock_watch(const struct waiter *waiter, struct call *call);

void deadlock_end_waiting(const struct waiter *waiter);

#endif
