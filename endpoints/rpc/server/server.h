/* The inside of an RPC server. Its listener's rules say which thread owns what. */
#ifndef ENDPOINTS_RPC_SERVER_SERVER_H
#define ENDPOINTS_RPC_SERVER_SERVER_H

#include "dispatch/task_group.h"
#include "endpoints/observe/directory.h"
#include "endpoints/rpc/server/request.h"

enum { DEFAULT_REQUEST_PREFETCH = 32 };

struct warren_rpc_server {
    struct request_listener requests;
    struct operation_table interface;
    struct listing listing;
    struct task_group tasks; /* Its handlers that are tasks. */
    bool is_listed;          /* This and `link` are under the lock of the process's services. */
    TAILQ_ENTRY(warren_rpc_server) link;
};

static inline warren_rpc_server *server_of(warren_listener *listener) {
    return CONTAINER_OF(listener, warren_rpc_server, requests.listener);
}

/* The `describe` function of a server's listing. */
json_t *server_describe(const struct listing *listing, bool with_schemas);

#endif
