/* The private side of a queue handle. Safe on any thread. */
#ifndef EXCHANGE_QUEUE_H
#define EXCHANGE_QUEUE_H

#include "exchange/exchange.h"

#include <warren/queue.h>

struct warren_queue {
    struct topology topology;
    warren_queue_kind kind;
    char name[NAME_SIZE]; /* As the user gave it. */
    bool is_quorum;       /* As stated. Without that, the vhost's default type decides. */
    bool is_retained;
    bool delivers_to_all;     /* It is known to deliver to all its consumers, not to a single active
                                 one. */
    bool has_single_consumer; /* As stated. */
    uint64_t delivery_limit;  /* As the user's own arguments state it, or 0. */
    struct command declaration;
};

/* Fills in the command that declares the queue of that kind and name, with no arguments. */
bool queue_declaration(struct command *declaration, const warren_node *node, warren_queue_kind kind,
                       const char *name, warren_error *error);

/* SPACE.dead.NAME, with a hash for a `name` that does not fit. `what` is for the error. */
bool queue_name_dead_letters(char whole[NAME_SIZE], const warren_node *node, const char *name,
                             const char *what, warren_error *error);

/* Like queue_declaration, for a queue given by `name` or by `handle`. The command's arguments are
 * borrowed from the handle. Returns the name as the user gave it, or NULL on failure. */
const char *queue_choose(struct command *declaration, const warren_node *node,
                         warren_queue_kind kind, const char *name, const warren_queue *handle,
                         warren_error *error);

/* These two take the queue's whole name at the broker. `removed` may be NULL. */
bool queue_purge(warren_node *node, const char name[NAME_SIZE], uint64_t *removed,
                 warren_error *error);
bool queue_count(warren_node *node, const char name[NAME_SIZE], warren_queue_stats *stats,
                 warren_error *error);

#endif
