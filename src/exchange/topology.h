/* What was declared and bound through one exchange or queue handle, kept so that it can be restored
 * after a reconnect. The I/O thread owns the record. The functions are for any other thread. */
#ifndef EXCHANGE_TOPOLOGY_H
#define EXCHANGE_TOPOLOGY_H

#include "channel/node.h"
#include "channel/restorer.h"

/* Embedded in the exchange or queue. */
struct topology {
    struct handle handle; /* Its entry in the node's handle list. */
    struct refcount refs; /* The handle's, and one for each change under way. */
    warren_node *node;
    void (*destroy)(struct topology *topology);
    struct declarations record;
    struct connection_observer observer;
    bool is_observing;
    bool is_closed;
    struct restorer restorer;
};

/* On failure, calls `destroy`. */
bool topology_open(struct topology *topology, warren_node *node,
                   void (*destroy)(struct topology *topology), warren_error *error);

void topology_close(struct topology *topology);

/* Runs the commands like sync_command_run. If they succeed, updates the record. */
bool topology_change(struct topology *topology, const struct command *commands, size_t count,
                     struct answer *answer, warren_error *error);

#endif
