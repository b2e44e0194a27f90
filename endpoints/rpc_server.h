/* The inside of an RPC server. Its listener's rules say which thread owns what. */
#ifndef ENDPOINTS_RPC_SERVER_H
#define ENDPOINTS_RPC_SERVER_H

#include "dispatch/task_group.h"
#include "endpoints/request.h"
#include "endpoints/watch/directory.h"

enum { DEFAULT_REQUEST_PREFETCH = 32 };

struct warren_rpc_server {
    struct request_listener requests;
    struct interface interface;
    struct listing listing;
    struct task_group tasks; /* Its handlers that are tasks. */
    bool is_listed;          /* This and `link` are under the lock of the process's services. */
    TAILQ_ENTRY(warren_rpc_server) link;
};

static inline warren_rpc_server *server_of(warren_listener *listener) {
    return CONTAINER_OF(listener, warren_rpc_server, requests.listener);
}

#endif
