/* Exchanges and queues as handles that can be worked on, and that endpoints accept in their options
 * in place of a name. Opening one says nothing to the broker; every other function here asks it and
 * waits, within the node's timeout. An endpoint copies what it needs, so the handle may close
 * first.
 *
 * While a handle is open, what was declared and bound through it is restored after a reconnect. */
#ifndef WARREN_EXCHANGE_H
#define WARREN_EXCHANGE_H

#include <warren/node.h>

WARREN_BEGIN_API

typedef struct warren_exchange warren_exchange;

typedef enum warren_exchange_kind {
    WARREN_SPACE,            /* The topics of a space: NAME. NULL is the node's space. */
    WARREN_EVENT_SPACE,      /* The events of a space: NAME.events. */
    WARREN_POINT,            /* An exchange point, for streams: SPACE.xp.NAME. NULL is "data". */
    WARREN_FOREIGN_EXCHANGE, /* Someone else's, of any type: NAME. It must exist. */
} warren_exchange_kind;

/* New. */
warren_exchange *warren_exchange_open(warren_node *node, warren_exchange_kind kind,
                                      const char *name, warren_error *error);

/* Frees the handle. The exchange stays. */
void warren_exchange_close(warren_exchange *exchange);

/* Its name at the broker. Borrowed. */
const char *warren_exchange_name(const warren_exchange *exchange);

bool warren_exchange_declare(warren_exchange *exchange, warren_error *error);
bool warren_exchange_delete(warren_exchange *exchange, warren_error *error);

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
    bool existing; /* Use it as it is, whatever its settings: never create it. */
    bool quorum;   /* Replicated across a cluster. */
    bool single_active_consumer;
    uint64_t message_ttl_ms; /* A message that has waited this long is dropped. */
    uint64_t expires_ms;     /* The queue is deleted once it has been unused this long. */
    uint64_t max_messages;
    uint64_t max_bytes;
    bool refuse_when_full; /* At either limit, publishing fails. Default: the oldest is dropped. */
    /* A stream queue: reading removes nothing. It keeps about `max_bytes` and `max_age_seconds`. */
    bool retained;
    uint64_t max_age_seconds;
    WARREN_RESERVED;
} warren_queue_options;

typedef struct warren_queue_stats {
    uint64_t messages; /* Waiting at the broker: those that a consumer holds are not counted. */
    uint64_t consumers;
    WARREN_RESERVED;
} warren_queue_stats;

/* New. */
warren_queue *warren_queue_open(warren_node *node, warren_queue_kind kind, const char *name,
                                const warren_queue_options *options, warren_error *error);

/* Frees the handle. The queue and its bindings stay. */
void warren_queue_close(warren_queue *queue);

/* Its name at the broker. Borrowed. */
const char *warren_queue_name(const warren_queue *queue);

bool warren_queue_declare(warren_queue *queue, warren_error *error);

/* The queue must exist. A NULL `exchange` is the node's space, or its events for an event queue. */
bool warren_queue_bind(warren_queue *queue, const warren_exchange *exchange, const char *pattern,
                       warren_error *error);
bool warren_queue_unbind(warren_queue *queue, const warren_exchange *exchange, const char *pattern,
                         warren_error *error);

/* `removed`, which may be NULL, gets the number of messages that were waiting. */
bool warren_queue_purge(warren_queue *queue, uint64_t *removed, warren_error *error);
bool warren_queue_delete(warren_queue *queue, uint64_t *removed, warren_error *error);

bool warren_queue_get_stats(warren_queue *queue, warren_queue_stats *stats, warren_error *error);

/* ---- Retaining a stream's packets ---- */

/* With no limit set, a stream that exists is used as it is. With one, a stream that exists with
 * other limits is a WARREN_CONFLICT. The broker drops old packets in batches, so it keeps more. */
typedef struct warren_retention {
    uint64_t max_bytes;       /* Default 1 GiB. */
    uint64_t max_age_seconds; /* Default: any age. */
    WARREN_RESERVED;
} warren_retention;

/* From now until warren_stream_delete, the broker keeps the packets of `route`, whoever sends them.
 * A route expression keeps all that it matches in one stream, which is read by that expression.
 * A NULL `point` is "data". Both wait for the broker. */
bool warren_stream_retain(warren_node *node, const char *point, const char *route,
                          const warren_retention *retention, warren_error *error);
bool warren_stream_delete(warren_node *node, const char *point, const char *route,
                          warren_error *error);

WARREN_END_API

#endif
