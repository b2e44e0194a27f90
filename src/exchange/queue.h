/* Queues as objects. Any thread. */
#ifndef EXCHANGE_QUEUE_H
#define EXCHANGE_QUEUE_H

#include "exchange/exchange.h"

#include <warren/queue.h>

struct warren_queue {
    struct topology topology;
    warren_queue_kind kind;
    char name[NAME_SIZE]; /* As the user gave it. */
    bool keeps_order;     /* It is known to put a requeued message back where it was. */
    bool is_retained;
    bool takes_turns; /* It is known that all of its consumers get a share. */
    struct command declaration;
};

/* The command that declares the queue of that kind and name, with no settings. */
bool queue_declaration(struct command *declaration, const warren_node *node, warren_queue_kind kind,
                       const char *name, warren_error *error);

/* The same for a queue that an endpoint was given by `name` or by `handle`; its arguments are
 * borrowed from the handle. Returns the name as the user gave it, or NULL. */
const char *queue_choose(struct command *declaration, const warren_node *node,
                         warren_queue_kind kind, const char *name, const warren_queue *handle,
                         warren_error *error);

/* These two ask the broker about the queue of that whole name. `removed` may be NULL. */
bool queue_purge(warren_node *node, const char name[NAME_SIZE], uint64_t *removed,
                 warren_error *error);
bool queue_count(warren_node *node, const char name[NAME_SIZE], warren_queue_stats *stats,
                 warren_error *error);

#endif
