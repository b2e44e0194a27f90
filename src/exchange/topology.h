/* What was declared and bound through one exchange object, kept so that it can be restored after a
 * reconnect. The I/O thread owns the record; the functions are for any other thread. */
#ifndef EXCHANGE_TOPOLOGY_H
#define EXCHANGE_TOPOLOGY_H

#include "channel/command_batch.h"
#include "channel/declarations.h"
#include "channel/node.h"

/* Embedded in the object. */
struct topology {
    struct handle handle; /* Of the node. */
    struct refcount refs; /* The handle's, and one for each change under way. */
    warren_node *node;
    void (*destroy)(struct topology *topology);
    struct declarations record;
    struct connection_observer observer;
    bool is_observing;
    bool is_closed;
    struct command_batch restoration;
    struct command *restoring; /* Its copy of the record while it runs, else NULL. */
    bool is_awaited;           /* By the connection, which waits for the first try. */
    unsigned failures;
    struct timer retry;
};

/* On failure the object is destroyed. */
bool topology_open(struct topology *topology, warren_node *node,
                   void (*destroy)(struct topology *topology), warren_error *error);

void topology_close(struct topology *topology);

/* Runs the commands as `inquire` does, and if they succeed brings the record up to date. */
bool topology_change(struct topology *topology, const struct command *commands, size_t count,
                     struct answer *answer, warren_error *error);

#endif
