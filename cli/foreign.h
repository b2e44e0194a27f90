/* Opens queues and exchanges by their whole names at the broker. Main thread. */
#ifndef CLI_FOREIGN_H
#define CLI_FOREIGN_H

#include <warren/queue.h>

/*
 * Each returns a handle that closes with the node. If the queue or exchange does not exist, it
 * returns NULL, and `error` says how to declare it.
 */
warren_queue *foreign_queue_open(warren_node *node, const char *name, warren_error *error);
warren_exchange *foreign_exchange_open(warren_node *node, const char *name, warren_error *error);

/* If `name` was not found in the space, but is a queue's whole name, suggests --foreign. */
void foreign_add_hint(warren_node *node, const char *name, warren_error *error);

#endif
