/* Handles for queues. Use one to declare, bind, purge, delete or inspect a queue, or pass it in an
 * endpoint's options instead of a name. The rules for exchange handles, in exchange.h, apply here
 * too. */
#ifndef WARREN_QUEUE_H
#define WARREN_QUEUE_H

#include <warren/exchange.h>

WARREN_BEGIN_API

/* A handle on one queue at the broker. */
typedef struct warren_queue warren_queue;

typedef enum warren_queue_kind {
    WARREN_PLAIN_QUEUE,   /* A named queue, shared by subscribers: SPACE.q.NAME. */
    WARREN_EVENT_QUEUE,   /* The same, but bound to the space's events by default. */
    WARREN_SERVICE_QUEUE, /* Shared by a service's workers: SPACE.rpc.NAME. */
    WARREN_PROCESS_QUEUE, /* A process's own queue, named by the process's id. It must exist. */
    WARREN_FOREIGN_QUEUE, /* Another application's queue: NAME. Without `create`, it must exist. */
    WARREN_DEAD_QUEUE,    /* The dead letters of a named queue or a service: SPACE.dead.NAME. */
} warren_queue_kind;

/* Every program that declares a queue must use the same options. Different options fail with
 * WARREN_CONFLICT, and the error names the setting that differs. */
typedef struct warren_queue_options {
    /* Uses the queue as it is, whatever its settings. Creates it only together with `create`. */
    bool existing;
    bool quorum;                 /* Replicated across a cluster. */
    bool single_active_consumer; /* One consumer gets all messages. The others stand by. */
    uint64_t message_ttl_ms;     /* A message that has waited this long is dropped. */
    uint64_t expires_ms;         /* The queue is deleted once it has been unused this long. */
    uint64_t max_messages;       /* The most messages that may wait. Default: no limit. */
    uint64_t max_bytes;          /* The most bytes in waiting bodies. Default: no limit. */
    /* At either limit, publishing fails. By default the oldest message is dropped instead. A
     * quorum queue refuses only once it is past the limit, and takes what was already on its way.
     */
    bool refuse_when_full;
    /* Makes it a RabbitMQ stream queue, from which reading removes nothing. `max_bytes` and
     * `max_age_seconds` are then approximate limits on what it keeps. */
    bool retained;
    uint64_t max_age_seconds; /* Only with `retained`. Default: any age. */
    /* Any other arguments, as an object, such as {"x-dead-letter-exchange": "failed"}. Warren
     * copies it. An argument that one of the options stands for has the same effect as that option.
     */
    const json_t *arguments;
    /* Declares a foreign queue, with no argument that you did not ask for. With `existing`, a queue
     * of any kind is used as it is if it exists, and is created with these settings if not. */
    bool create;
    bool transient;   /* Not durable. RabbitMQ 4.3 allows that only for an exclusive queue. */
    bool exclusive;   /* Only this node can consume it, and it is deleted with the connection. */
    bool auto_delete; /* It is deleted, with its messages, when its last consumer goes. */
    /* Delivers messages of a higher priority first, up to this one. At most 255. Only a classic
     * queue has it. */
    uint32_t max_priority;
    uint64_t reserved[10]; /* See WARREN_RESERVED. */
} warren_queue_options;

typedef struct warren_queue_stats {
    /* Messages waiting at the broker. Those that a consumer holds are not counted. */
    uint64_t messages;
    /* Consumers, in all programs. A quorum queue also counts one that has stopped consuming, for as
     * long as it holds messages. */
    uint64_t consumers;
    WARREN_RESERVED;
} warren_queue_stats;

/* Returns a new handle on the queue that `kind` and `name` identify. It does not declare the
 * queue. */
warren_queue *warren_queue_open(warren_node *node, warren_queue_kind kind, const char *name,
                                const warren_queue_options *options, warren_error *error);

/* Frees the handle. The queue and its bindings stay at the broker. */
void warren_queue_close(warren_queue *queue);

/* Returns the queue's full name at the broker (borrowed). */
const char *warren_queue_name(const warren_queue *queue);

/* Creates the queue if it does not exist. For a queue that must already exist, only checks that it
 * does. */
bool warren_queue_declare(warren_queue *queue, warren_error *error);

/* Add or remove a binding, which routes the messages that match `pattern` to the queue. The queue
 * must have been declared. If `exchange` is NULL, the exchange of the node's space is used, or for
 * an event queue the space's event exchange. */
bool warren_queue_bind(warren_queue *queue, const warren_exchange *exchange, const char *pattern,
                       warren_error *error);
bool warren_queue_unbind(warren_queue *queue, const warren_exchange *exchange, const char *pattern,
                         warren_error *error);

/* The same for a binding with arguments, which they take and which may be NULL. A headers exchange
 * matches those instead of a pattern, as in {"x-match": "any", "site": "oslo"}. With arguments,
 * `pattern` may be NULL for "". To remove a binding, give the same pattern and arguments.
 *
 * A pattern other than "" or "#" for a headers exchange, and a match for any other standard type,
 * fail with WARREN_INVALID, because the broker would ignore them. */
bool warren_queue_bind_with(warren_queue *queue, const warren_exchange *exchange,
                            const char *pattern, json_t *arguments, warren_error *error);
bool warren_queue_unbind_with(warren_queue *queue, const warren_exchange *exchange,
                              const char *pattern, json_t *arguments, warren_error *error);

/* Purging deletes the waiting messages. Deleting removes the queue too. `removed` may be NULL, and
 * gets the number of messages that were waiting. */
bool warren_queue_purge(warren_queue *queue, uint64_t *removed, warren_error *error);
bool warren_queue_delete(warren_queue *queue, uint64_t *removed, warren_error *error);

/* Asks the broker for the queue's counts. The queue must exist. */
bool warren_queue_get_stats(warren_queue *queue, warren_queue_stats *stats, warren_error *error);

WARREN_END_API

#endif
