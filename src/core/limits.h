/* The limits that the manual states. */
#ifndef CORE_LIMITS_H
#define CORE_LIMITS_H

enum {
    LIMIT_DEFAULT_BODY_SIZE = 16 << 20, /* What RabbitMQ 4 accepts unless it is told otherwise. */
    LIMIT_BODY_SIZE = 512 << 20,        /* The most that RabbitMQ can be told to accept. */
    LIMIT_HEADERS_SIZE = 64 << 10,      /* They must fit one frame, with the properties. */
    LIMIT_HEADER_DEPTH = 16,
    LIMIT_JSON_DEPTH = 128,
    LIMIT_PREFETCH = 65535,
    LIMIT_BATCH_SIZE = 10000,
    LIMIT_DEFAULT_LISTENER_BYTES = 64 << 20,
    LIMIT_POOL_SIZE = 1000,
    LIMIT_CRASHES = 16,
    /* For the replies that a server caches to answer duplicate requests. */
    LIMIT_REMEMBERED_BYTES = 64 << 20,
    /* A task takes two of the 65,530 memory mappings that Linux allows by default. */
    LIMIT_TASKS = 25000,
    LIMIT_LEAST_STACK_SIZE = 64 << 10,
    LIMIT_DEFAULT_STACK_SIZE = 256 << 10,
    LIMIT_STACK_SIZE = 1 << 30,
};

#define LIMIT_EXPIRATION_MS 315360000000LL /* Ten years, the most that RabbitMQ accepts. */

#endif
