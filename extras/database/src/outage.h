/* The pauses and the log records of work that has to wait for a database or a broker. One thread
 * owns an outage. */
#ifndef DATABASE_OUTAGE_H
#define DATABASE_OUTAGE_H

#include <warren/process.h>

/* It starts as zeros. */
struct outage {
    int64_t since_ms;
    unsigned failures;
    char logged[WARREN_ERROR_NAME_SIZE]; /* The name of the cause that was logged, or "". */
};

/* After a failure. Returns the pause before the next try, at most a second. `what` reads like "the
 * outbox". A cause is logged once, when the outage has lasted more than a moment. */
unsigned outage_continue(struct outage *outage, const warren_process *process, const char *what,
                         const warren_error *cause);

/* After a success, whether or not there was an outage. */
void outage_end(struct outage *outage, const warren_process *process, const char *what);

#endif
