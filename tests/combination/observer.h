/* Looks at the broker, from a node that no fault strikes. Main thread. */
#ifndef COMBINATION_OBSERVER_H
#define COMBINATION_OBSERVER_H

#include <stdbool.h>

/* Opening declares the run's queues, and closing deletes them. */
void observer_open(void);
void observer_close(void);

/* In a foreign run, deletes an exchange and its bindings, which a worker must then restore. */
void observer_break_topology(void);

/* Moves the dead letters from the broker into the history. */
void observer_take_dead_letters(void);

/* Whether no message waits in the workers' queue or for a retry. On mem://, which can tell, also
 * whether none is unacknowledged. */
bool observer_sees_no_messages(void);

/* Once all other nodes have closed: fails the test if a consumer or a temporary queue stays. */
void observer_expect_nothing_temporary(void);

/* Moves what is in the workers' queue into the history. */
void observer_take_queued(void);

#endif
