/* The options that every command has, and the node that they describe. Main thread. */
#ifndef CLI_CONNECTION_H
#define CLI_CONNECTION_H

#include "flag.h"

#include <warren/node.h>

extern const struct flag connection_flags[];

/* New. Whatever keeps it from the broker counts as unreachable, a timeout too. */
warren_node *connection_open(warren_error *error);

/* Whether the URL is mem://, which no other program can reach. */
bool connection_is_in_memory(void);

#endif
