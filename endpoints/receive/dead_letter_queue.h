/* Asks the broker whether a queue of dead letters exists, and how it can be read. On the caller's
 * thread. */
#ifndef ENDPOINTS_RECEIVE_DEAD_LETTER_QUEUE_H
#define ENDPOINTS_RECEIVE_DEAD_LETTER_QUEUE_H

#include "channel/node.h"

/* Fails if `name` is unknown. `has_letters` tells whether its dead-letter queue exists. */
bool dead_letter_queue_find(warren_node *node, const char *name, bool *has_letters,
                            warren_error *error);

/* Fails for a stream, and for a foreign queue that reading might delete. */
bool dead_letter_queue_check(warren_node *node, const char queue[NAME_SIZE], bool is_foreign,
                             bool *is_classic, warren_error *error);

#endif
