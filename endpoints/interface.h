/* A server's own copy of its operations. Only what is atomic changes, so any thread may use it. */
#ifndef ENDPOINTS_INTERFACE_H
#define ENDPOINTS_INTERFACE_H

#include "endpoints/params.h"

#include <warren/rpc.h>

struct operation {
    /* With copies of its strings, and the server's state if it had none. */
    warren_operation declared;
    struct params params;
    atomic_bool was_misread; /* Its handler has asked for an argument that it cannot have. */
};

struct interface {
    struct operation *operations;
    size_t count;
    bool streams; /* One of its operations does. */
    struct arena arena;
};

/* `interface` starts as zeros. Free it even if this fails. */
bool interface_copy(struct interface *interface, const warren_operation *operations, void *state,
                    warren_error *error);

void interface_free(struct interface *interface);

/* NULL if there is none, or `name` is NULL. */
struct operation *interface_find(const struct interface *interface, const char *name);

/* Writes the operations' names with commas between them, as many as fit. */
void interface_list(const struct interface *interface, char *buffer, size_t size);

#endif
