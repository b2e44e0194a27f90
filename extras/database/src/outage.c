/* Backs off, and logs each cause once. The thread that does the work owns the state. */
#include "outage.h"

#include "clock.h"

#include <string.h>
#include <sys/param.h>

enum { QUIET_MS = 250, MOST_DOUBLINGS = 10, MOST_PAUSE_MS = 1000 };

unsigned outage_continue(struct outage *outage, const warren_process *process, const char *what,
                         const warren_error *cause) {
    if (!outage->failures)
        outage->since_ms = monotonic_ms();
    const bool must_warn =
        monotonic_ms() - outage->since_ms >= QUIET_MS && strcmp(outage->logged, cause->name) != 0;
    if (must_warn)
        memcpy(outage->logged, cause->name, sizeof outage->logged);
    warren_log_about(process, NULL, must_warn ? WARREN_LOG_WARNING : WARREN_LOG_DEBUG,
                     "%s waits: %s", what, cause->message);
    const unsigned pause_ms = 1U << outage->failures;
    outage->failures = MIN(outage->failures + 1, MOST_DOUBLINGS);
    return MIN(pause_ms, MOST_PAUSE_MS);
}

void outage_end(struct outage *outage, const warren_process *process, const char *what) {
    if (outage->logged[0])
        warren_log_about(process, NULL, WARREN_LOG_WARNING, "%s no longer waits", what);
    *outage = (struct outage){0};
}
