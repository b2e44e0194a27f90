/* Builds the commands for bindings, and refuses a binding that would not filter as it reads. Any
 * thread. */
#ifndef EXCHANGE_BINDING_H
#define EXCHANGE_BINDING_H

#include "channel/node.h"

/* Fills in a command of `kind`, which binds or unbinds, except for its queue or destination.
 * `source` declares the exchange. On success, the command has its own copy of `arguments`, which
 * may be NULL, and the caller releases it. */
bool binding_command(struct command *binding, enum command_kind kind, warren_node *node,
                     const struct command *source, const char *pattern, const json_t *arguments,
                     warren_error *error);

/* Checks a user's `arguments`, and stores a new copy, or NULL if there are none. */
bool arguments_copy(json_t **copy, const json_t *arguments, warren_error *error);

#endif
