/* Channel errors with the same text as RabbitMQ's. Each returns false for a refusal. No state. */
#ifndef TRANSPORT_MEMORY_REFUSAL_H
#define TRANSPORT_MEMORY_REFUSAL_H

#include "core/error.h"

/* For a format whose arguments are "queue" or "exchange", and a name. */
#define MEM_RESOURCE "%s '%s' in vhost '/'"

#define mem_refuse_access(error, ...)                                                              \
    error_set(error, WARREN_DENIED, "ACCESS_REFUSED - " __VA_ARGS__)
#define mem_refuse_precondition(error, ...)                                                        \
    error_set(error, WARREN_CONFLICT, "PRECONDITION_FAILED - " __VA_ARGS__)

static inline bool mem_refuse_missing(warren_error *error, const char *kind, const char *name) {
    return error_set(error, WARREN_NOT_FOUND, "NOT_FOUND - no " MEM_RESOURCE, kind, name);
}

static inline bool mem_refuse_locked(warren_error *error, const char *queue) {
    error_set(error, WARREN_CONFLICT,
              "RESOURCE_LOCKED - cannot obtain exclusive access to locked " MEM_RESOURCE
              ". It could be originally declared on another connection or the exclusive property "
              "value does not match that of the original declaration.",
              "queue", queue);
    error->retryable = true;
    return false;
}

#endif
