/* The options that say which queue the NAME of a `warren queue` command means. Main thread. */
#include "queue_flags.h"

#include "report.h"

bool queue_is_service;
bool queue_is_dead;
bool queue_is_foreign;

bool queue_flags_check(void) {
    return queue_is_service + queue_is_dead + queue_is_foreign <= 1 ||
           complain("choose one of --service%s and --foreign", queue_is_dead ? ", --dead" : "");
}

warren_queue_kind queue_flags_kind(void) {
    if (queue_is_service)
        return WARREN_SERVICE_QUEUE;
    if (queue_is_dead)
        return WARREN_DEAD_QUEUE;
    return queue_is_foreign ? WARREN_FOREIGN_QUEUE : WARREN_PLAIN_QUEUE;
}
