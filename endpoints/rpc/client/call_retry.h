/* A call that is sent again when an attempt fails or gets no reply. See call.h for the threads. */
#ifndef ENDPOINTS_RPC_CLIENT_CALL_RETRY_H
#define ENDPOINTS_RPC_CLIENT_CALL_RETRY_H

#include "endpoints/rpc/client/call.h"

static inline bool call_asks_for_retry(const warren_call_options *options) {
    return options && (options->idempotent || options->attempts || options->attempt_timeout_ms ||
                       options->retry_delay_ms);
}

/* Replaces call_new when call_asks_for_retry is true. */
struct call *retried_call_new(warren_rpc_client *client, const struct call_spec *spec,
                              warren_error *error);

#endif
