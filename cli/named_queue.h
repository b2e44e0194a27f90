/* Lets a command use a queue, whoever declared it. Main thread. */
#ifndef CLI_NAMED_QUEUE_H
#define CLI_NAMED_QUEUE_H

#include <warren/queue.h>

/* Creates the queue if it is missing, and returns a handle that takes it as it is. The handle
 * closes with the node. `is_retained` may be NULL, and is set for a stream queue. */
warren_queue *named_queue_open(warren_node *node, warren_queue_kind kind, const char *name,
                               bool *is_retained, warren_error *error);

/* The same for a whole name, but the queue must exist. Only a user who may configure a queue can
 * find out that it is a stream. */
warren_queue *named_queue_open_foreign(warren_node *node, const char *name, bool *is_retained,
                                       warren_error *error);

#endif
