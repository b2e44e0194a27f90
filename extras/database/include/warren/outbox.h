/* Sending within a database transaction. The message is a row until a relay has sent it, so it
 * leaves if and only if the transaction commits. It is persistent, has the current conversation,
 * and keeps one id however often it is sent.
 *
 * Call these between your own BEGIN and COMMIT, or in a transactional handler, a job or a step.
 * If one fails, roll your own transaction back. One that Warren began cannot commit afterwards.
 * Each takes its message. */
#ifndef WARREN_OUTBOX_H
#define WARREN_OUTBOX_H

#include <warren/database.h>
#include <warren/dialect.h>
#include <warren/queue.h>

WARREN_BEGIN_API

/* An option that does not suit the function fails with WARREN_INVALID. */
typedef struct warren_outbox_options {
    warren_conversation *conversation; /* Default: the current conversation. */
    /* To publish or emit through another exchange than the space's. It must exist by then. */
    const warren_exchange *exchange;
    /* To publish to a named queue, with no topic. The relay creates it if it is missing. */
    const char *queue_name;
    const warren_queue *queue; /* The same for a queue of any kind. It must exist by then. */
    const char *sub_type;      /* Of an event. Default: none. */
    const char *origin;        /* Of an event. Default: the process's name. "" means none. */
    const char *origin_type;   /* Of an event. Default: none. */
    /* Of the service that is sent a request: one of those that come with Warren. */
    const warren_dialect *dialect;
    /* Delays a publication or an event by this long from now, at most 366 days. */
    uint64_t delay_ms;
    int64_t deliver_at_ms; /* The same until a time, since the epoch. Set only one of the two. */
    WARREN_RESERVED;
} warren_outbox_options;

/* Publish to a topic, as warren_publish does. */
bool warren_outbox_publish(warren_database *database, const char *topic, warren_message *message,
                           const warren_outbox_options *options, warren_error *error);
bool warren_outbox_publish_json(warren_database *database, const char *topic, json_t *value,
                                const warren_outbox_options *options, warren_error *error);

/* Emit an event, as warren_emit does. */
bool warren_outbox_emit(warren_database *database, const char *type, warren_message *message,
                        const warren_outbox_options *options, warren_error *error);
bool warren_outbox_emit_json(warren_database *database, const char *type, json_t *value,
                             const warren_outbox_options *options, warren_error *error);

/* Send a request to a service, as a call with `one_way` does. Its queue must exist by then. */
bool warren_outbox_send(warren_database *database, const char *service, const char *operation,
                        warren_message *arguments, const warren_outbox_options *options,
                        warren_error *error);
bool warren_outbox_send_json(warren_database *database, const char *service, const char *operation,
                             json_t *arguments, const warren_outbox_options *options,
                             warren_error *error);

typedef struct warren_outbox_stats {
    uint64_t waiting;   /* Rows that the broker has not confirmed yet. */
    uint64_t set_aside; /* Rows that cannot be sent. Their column `error` says why. */
    uint64_t oldest_ms; /* How long the oldest waiting row has waited, or 0. */
    WARREN_RESERVED;
} warren_outbox_stats;

/* Counts the outbox's rows. */
bool warren_outbox_get_stats(warren_database *database, warren_outbox_stats *stats,
                             warren_error *error);

WARREN_END_API

#endif
