/* Closes a node before SIGINT, SIGTERM or SIGHUP ends the program, for a command whose main thread
 * is in a blocking call. Main thread. */
#ifndef CLI_INTERRUPTION_H
#define CLI_INTERRUPTION_H

#include <warren/node.h>

/* Takes `node`, which may be NULL. Call it once. */
void interruption_watch(warren_node *node);

/* From now on a signal waits, so that the node stays open for the caller. After a signal, it
 * does not return. */
void interruption_hold(void);

/* Closes the node. It must follow interruption_hold. */
void interruption_close_node(void);

#endif
