/* Works out how busy a process is, whether it is stuck, and what fails at the broker. Runs on the
 * I/O thread. */
#ifndef ENDPOINTS_OBSERVE_HEALTH_H
#define ENDPOINTS_OBSERVE_HEALTH_H

#include "dispatch/process.h"

#include <warren/report.h>

enum { HEALTH_CHECK_MS = 1000 };

/*
 * Call it every HEALTH_CHECK_MS. It logs a warning for each process that became stuck, recovered,
 * or has work but no thread to run it.
 */
void health_check(warren_node *node);

/* The result borrows its strings from the process. */
warren_process_health health_of(warren_process *process);

/* Whether the node's state is connected or blocked, which it is not while it restores. */
bool health_is_connected(const warren_node *node);

/* Returns a new array of sentences, each of which names something that does not work at the broker,
 * and the cause. Returns NULL if out of memory. */
json_t *health_problems(const warren_node *node);

#endif
