/* Works out how busy a process is and whether it is stuck. Runs on the I/O thread. */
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

#endif
