/* A queue as a handle that can be worked on, and that endpoints accept in their options in place of
 * a name. It follows the rules of an exchange's handle, in exchange.h. */
#ifndef WARREN_QUEUE_H
#define WARREN_QUEUE_H

#include <warren/exchange.h>

WARREN_BEGIN_API

/* A handle on one queue at the broker. */
typedef struct warren_queue warren_queue;

typedef enum warren_queue_kind {
    WARREN_PLAIN_QUEUE,   /* Shared by subscribers: SPACE.q.NAME. */
    WARREN_EVENT_QUEUE,   /* The same, but bound to the space's events by default. */
    WARREN_SERVICE_QUEUE, /* Shared by a service's workers: SPACE.rpc.NAME. */
    WARREN_PROCESS_QUEUE, /* A process's own, by its id. It must exist. */
    WARREN_FOREIGN_QUEUE, /* Someone else's: NAME. It must exist. */
    WARREN_DEAD_QUEUE,    /* The dead letters of a shared queue or a service: SPACE.dead.NAME. */
} warren_queue_kind;

/* All who declare a queue must agree on these, or get a WARREN_CONFLICT that names the setting. */
typedef struct warren_queue_options {
    bool existing;               /* Use it as it is, whatever its settings: never create it. */
    bool quorum;                 /* Replicated across a cluster. */
    bool single_active_consumer; /* One consumer gets all; the others stand by. */
    uint64_t message_ttl_ms;     /* A message that has waited this long is dropped. */
    uint64_t expires_ms;         /* The queue is deleted once it has been unused this long. */
    uint64_t max_messages;       /* That may wait. Default: any number. */
    uint64_t max_bytes;          /* In the bodies that wait. Default: any size. */
    bool refuse_when_full; /* At either limit, publishing fails. Default: the oldest is dropped. */
    /* A stream queue: reading removes nothing. It keeps about `max_bytes` and `max_age_seconds`. */
    bool retained;
    uint64_t max_age_seconds; /* Only with `retained`. Default: any age. */
    WARREN_RESERVED;
} warren_queue_options;

typedef struct warren_queue_stats {
    uint64_t messages;  /* Waiting at the broker: those that a consumer holds are not counted. */
    uint64_t consumers; /* In any program. */
    WARREN_RESERVED;
} warren_queue_stats;

/* New: a handle on the queue that `kind` and `name` stand for. It does not declare it. */
warren_queue *warren_queue_open(warren_node *node, warren_queue_kind kind, const char *name,
                                const warren_queue_options *options, warren_error *error);

/* Frees the handle. The queue and its bindings stay. */
void warren_queue_close(warren_queue *queue);

/* Its name at the broker. Borrowed. */
const char *warren_queue_name(const warren_queue *queue);

/* Creates it unless it exists. One that must exist is only checked. */
bool warren_queue_declare(warren_queue *queue, warren_error *error);

/* These start and stop the routing to it of what matches `pattern`. The queue must have been
 * declared. A NULL `exchange` is the node's space, or its events for an event queue. */
bool warren_queue_bind(warren_queue *queue, const warren_exchange *exchange, const char *pattern,
                       warren_error *error);
bool warren_queue_unbind(warren_queue *queue, const warren_exchange *exchange, const char *pattern,
                         warren_error *error);

/* The first drops the messages that wait, and the second the queue with them. `removed`, which may
 * be NULL, gets the number of messages that were waiting. */
bool warren_queue_purge(warren_queue *queue, uint64_t *removed, warren_error *error);
bool warren_queue_delete(warren_queue *queue, uint64_t *removed, warren_error *error);

/* Asks the broker for its counts. The queue must exist. */
bool warren_queue_get_stats(warren_queue *queue, warren_queue_stats *stats, warren_error *error);

WARREN_END_API

#endif
