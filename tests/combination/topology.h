/* The queues, exchanges and dialect of a run, on which all its nodes must agree. Main thread. */
#ifndef COMBINATION_TOPOLOGY_H
#define COMBINATION_TOPOLOGY_H

#include "core/text.h"

#include <warren/warren.h>

#define QUEUE_NAME "jobs"

/* The dead letters of that name get what the broker itself dead-letters from the workers' queue. */
#define BROKER_DEAD_LETTERS "broker"

/* New, and closes with the node: a handle on the queue that the workers share. */
warren_queue *topology_queue(warren_node *node);

/*
 * In a foreign run, senders use this topic exchange. It is bound to two headers exchanges, and each
 * of those to the queue. One of the two is fragile: it is deleted before each cut. In any other run
 * this is NULL.
 */
warren_exchange *topology_entry(warren_node *node);
void topology_entry_name(char name[NAME_SIZE]);

/* The routing key of a message in a foreign run, and otherwise NULL. */
const char *topology_key(int number);

/* Makes the bindings, which the node must then restore. */
void topology_bind(warren_node *node, warren_queue *queue);

void topology_delete_fragile(warren_node *node);
void topology_delete_exchanges(warren_node *node);

/* NULL for Warren's own convention. */
const warren_dialect *topology_dialect(void);

#endif
