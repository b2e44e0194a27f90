/* A fanout exchange that leads to one queue, so that a message can reach just that queue under any
 * routing key. Any thread but the I/O thread. */
#ifndef ENDPOINTS_RECEIVE_TEMPORARY_EXCHANGE_H
#define ENDPOINTS_RECEIVE_TEMPORARY_EXCHANGE_H

#include "channel/node.h"

/* Fills in `name`, which is empty after a failure. */
bool temporary_exchange_declare(char name[NAME_SIZE], warren_node *node, const char *queue,
                                warren_error *error);

/* Does nothing for an empty name. One that stays goes with its queue, or when the broker restarts.
 */
void temporary_exchange_delete(const char *name, warren_node *node);

#endif
