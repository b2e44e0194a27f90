/* Compares the arguments of two declarations, and describes them in RabbitMQ's words. No state. */
#ifndef TRANSPORT_MEMORY_ARGUMENTS_H
#define TRANSPORT_MEMORY_ARGUMENTS_H

#include "transport/command.h"

/* RabbitMQ's name for the type with which the AMQP transport sends `value`. */
const char *mem_argument_type(const json_t *value);

/* The queue or exchange that is being declared again. */
struct mem_resource {
    const char *kind; /* "queue" or "exchange". */
    const char *name;
};

/* Each refuses the declaration unless the received value equals the current one. */
bool mem_same_text(struct mem_resource resource, const char *setting, const char *received,
                   const char *current, warren_error *error);
bool mem_same_flag(struct mem_resource resource, const char *setting, bool received, bool current,
                   warren_error *error);

/* The same for one name in two objects of arguments, which may be NULL. */
bool mem_same_argument(struct mem_resource resource, const char *name, const json_t *received,
                       const json_t *current, warren_error *error);

#endif
