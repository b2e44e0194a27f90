/* A queue's settings, read from its declaration and checked as RabbitMQ does. They never change. */
#ifndef TRANSPORT_MEMORY_SETTINGS_H
#define TRANSPORT_MEMORY_SETTINGS_H

#include "transport/command.h"

#define MEM_NO_LIMIT INT64_MAX
#define MEM_LONGEST_TTL_MS INT64_C(315360000000) /* Ten years, as on RabbitMQ. */

enum mem_queue_type { MEM_CLASSIC, MEM_QUORUM, MEM_STREAM };
enum mem_overflow { MEM_DROP_HEAD, MEM_REJECT_PUBLISH, MEM_REJECT_PUBLISH_DLX };

struct mem_settings {
    json_t *arguments; /* Owns the strings below. May be NULL. */
    enum mem_queue_type type;
    enum mem_overflow overflow;
    bool durable;
    bool auto_delete;
    bool single_active;
    bool at_least_once; /* It keeps a dead letter until a queue takes it. */
    uint8_t max_priority;
    int64_t ttl_ms; /* Each of these may be MEM_NO_LIMIT. */
    int64_t expires_ms;
    int64_t max_age_ms;
    int64_t max_length;
    int64_t max_bytes;
    int64_t delivery_limit;
    const char *dead_exchange; /* Each may be NULL. */
    const char *dead_key;
};

/* The settings borrow the command's arguments. */
bool mem_settings_read(const struct command *command, struct mem_settings *settings,
                       warren_error *error);

/* Whether `command` may declare again a queue that has the `current` settings. */
bool mem_settings_agree(const struct command *command, const struct mem_settings *current,
                        warren_error *error);

/* Checks the arguments of a COMMAND_CONSUME on a queue of that type. */
bool mem_settings_read_consumer(const struct command *command, enum mem_queue_type type,
                                int64_t *priority, warren_error *error);

#endif
