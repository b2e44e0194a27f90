/* One call, from its request to its outcome, and the client that it belongs to. The caller's thread
 * builds a call; then the I/O thread owns it until its future is done. */
#ifndef ENDPOINTS_CALL_H
#define ENDPOINTS_CALL_H

#include "endpoints/replies.h"
#include "endpoints/sender.h"

#include <warren/rpc.h>

struct warren_rpc_client {
    struct sender sender;
    struct replies *replies;
    char service[NAME_SIZE];
    char queue[NAME_SIZE];
    unsigned timeout_ms;
    unsigned max_calls;
    bool expire_in_queue;
    atomic_uint call_count;
    LIST_HEAD(, call) calls; /* In flight. The I/O thread owns the list. */
};

/* What the caller asks for. `arguments` is taken; the last three may be NULL. */
struct call_order {
    const char *operation;
    warren_message *arguments;
    const warren_call_options *options;
    warren_result_callback *callback;
    void *state;
};

/* The call's future, which is new, or NULL if the call was refused. */
warren_future *call_start(warren_rpc_client *client, const struct call_order *order,
                          warren_error *error);

/* On the I/O thread: ends every call in flight with WARREN_CLOSED. */
void calls_end_all(warren_rpc_client *client);

#endif
