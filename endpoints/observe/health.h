/* Telling from a process's liveness how busy it is and whether it is stuck. On the I/O thread. */
#ifndef ENDPOINTS_OBSERVE_HEALTH_H
#define ENDPOINTS_OBSERVE_HEALTH_H

#include "dispatch/process.h"

#include <warren/report.h>

enum { CHECKUP_MS = 1000 };

/* Every CHECKUP_MS. Logs each process that is newly stuck or loose, or has never been run. */
void health_check_up(warren_node *node);

/* Its strings are the process's own. */
warren_process_health health_of(warren_process *process);

#endif
