/* Running commands at the broker and waiting for the outcome. Any thread but the I/O thread. */
#ifndef EXCHANGE_SYNC_COMMAND_H
#define EXCHANGE_SYNC_COMMAND_H

#include "channel/node.h"

/* Runs the commands in order on a pooled channel, within the node's timeout. `answer`, which may
 * be NULL, gets the answer to the last. */
bool sync_command_run(warren_node *node, const struct command *commands, size_t count,
                      struct answer *answer, warren_error *error);

/* The same, as a step of an operation that must end by `deadline`. */
bool sync_command_run_by(warren_node *node, const struct command *commands, size_t count,
                         instant deadline, struct answer *answer, warren_error *error);

#endif
