/* A server's own copy of its operations. Only what is atomic changes, so any thread may use it. */
#ifndef ENDPOINTS_RPC_SERVER_OPERATIONS_H
#define ENDPOINTS_RPC_SERVER_OPERATIONS_H

#include "core/log.h"
#include "endpoints/rpc/server/param_schema.h"

#include <warren/rpc.h>

struct operation {
    /* With copies of its strings, and the server's state if it had none. */
    warren_operation declared;
    struct params params;
    void *state_copy;        /* With `state_size`. */
    atomic_bool was_misread; /* Its handler has asked for an argument that it cannot have. */
};

struct operation_table {
    struct operation *operations;
    size_t count;
    bool streams;                /* One of its operations does. */
    bool has_transactions;       /* One of its operations is transactional. */
    struct operation *catch_all; /* Or NULL. */
    const char *description;     /* Of the service, or NULL. */
    json_t *schemas;             /* Or NULL. */
    struct arena arena;
};

/* `interface` starts as zeros. Free it even if this fails. */
bool operation_table_copy(struct operation_table *interface, const warren_operation *operations,
                          const warren_rpc_server_options *options, warren_error *error);

/* Logs what is allowed in the operations, but is probably a mistake. */
void operation_table_warn(const struct operation_table *interface, const char *service,
                          struct log *log);

void operation_table_free(struct operation_table *interface);

/* NULL if there is none, or `name` is NULL. */
struct operation *operation_table_find(const struct operation_table *interface, const char *name);

/* Writes the operations' names with commas between them, as many as fit. */
void operation_table_list(const struct operation_table *interface, char *buffer, size_t size);

#endif
