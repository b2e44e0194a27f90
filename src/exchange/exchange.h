/* Spaces, exchange points and foreign exchanges. Any thread. */
#ifndef EXCHANGE_EXCHANGE_H
#define EXCHANGE_EXCHANGE_H

#include "exchange/topology.h"

#include <warren/exchange.h>

struct warren_exchange {
    struct topology topology;
    struct command declaration;
    bool is_foreign; /* It was named in full, so it may route by headers, or lead to one that does.
                      */
};

/* Fills in the command that declares the exchange of that kind and name. */
bool exchange_declaration(struct command *declaration, const warren_node *node,
                          warren_exchange_kind kind, const char *name, warren_error *error);

/* Like exchange_declaration, for the exchange `chosen`. If that is NULL, uses the node's default
 * exchange of `kind`. The command's arguments are borrowed from the handle. */
bool exchange_choose(struct command *declaration, const warren_node *node,
                     const warren_exchange *chosen, warren_exchange_kind kind, warren_error *error);

/* Fills in a COMMAND_BIND or a COMMAND_UNBIND, except for its queue. For a user's pattern or
 * arguments, see binding.h. */
bool exchange_binding(struct command *binding, enum command_kind kind,
                      const struct command *declaration, const char *pattern, warren_error *error);

/* Fails for a type that is neither standard nor a plugin's. */
bool exchange_set_type(struct command *declaration, const char *type, warren_error *error);

/* Like name_check, but a routing key may be empty. */
bool key_check(const char *key, const char *what, warren_error *error);

#endif
