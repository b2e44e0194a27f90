/* Decides when a queue's count of consumers proves that all of its workers are blocked. One count
 * does not: a free worker that changes its prefetch is missing from it for a moment. Any thread. */
#ifndef ENDPOINTS_RPC_SERVER_DEADLOCK_COUNT_H
#define ENDPOINTS_RPC_SERVER_DEADLOCK_COUNT_H

#include "dispatch/process.h"
#include "transport/command.h"

enum { RECOUNT_PAUSE_MS = 20 };

struct deadlock_count {
    struct command command;
    instant deadline;  /* Of the call. */
    unsigned agreeing; /* Counts in a row that have found no free worker. */
};

/* Notes one more such count. Returns true if `process` is to report the deadlock, and false if it
 * is to count again after RECOUNT_PAUSE_MS. */
bool deadlock_count_confirms(struct deadlock_count *count, unsigned consumers,
                             warren_process *process);

#endif
