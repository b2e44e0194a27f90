/* Lets a command use a named queue or a service's queue, whoever declared it. Main thread. */
#ifndef CLI_NAMED_QUEUE_H
#define CLI_NAMED_QUEUE_H

#include <warren/queue.h>

/* Creates the queue if it is missing, and returns a handle that takes it as it is. The handle
 * closes with the node. `is_retained` may be NULL, and is set for a stream queue. */
warren_queue *named_queue_open(warren_node *node, warren_queue_kind kind, const char *name,
                               bool *is_retained, warren_error *error);

#endif
