/* Delays the last settlements of a command with --count. Main thread. */
#include "last_deliveries.h"

#include "listening.h"

/* If the queue runs dry, what was handled is settled after a second or two. It must not wait for
 * messages that may be hours away. */
enum { REVIEW_MS = 1000 };

static warren_delivery *waiting[UINT16_MAX];
static size_t waiting_count, most_waiting;
static bool has_moved;
static warren_error last_failure; /* Of the last one. Only a command fails, and then one waits. */

static void settle_waiting(void *state) {
    for (size_t i = 0; i < waiting_count; i++) {
        if (last_failure.kind)
            warren_retry(waiting[i], "%s", last_failure.message);
        else
            warren_ack(waiting[i]);
    }
    waiting_count = 0;
}

static void review(void *state) {
    if (!has_moved && listening_remaining())
        settle_waiting(NULL);
    has_moved = false;
}

bool last_deliveries_open(warren_process *process, size_t count, warren_error *error) {
    most_waiting = count;
    listening_once_stopped(settle_waiting);
    return warren_timer_open(process, REVIEW_MS, REVIEW_MS, review, NULL, error) != NULL;
}

void last_deliveries_count(warren_delivery *delivery, const char *failure) {
    has_moved = true;
    if (listening_remaining() <= most_waiting && waiting_count < most_waiting) {
        warren_delivery_defer(delivery);
        waiting[waiting_count++] = delivery;
        if (failure)
            warren_error_set(&last_failure, 0, NULL, "%s", failure);
        listening_count_deferred();
        return;
    }
    if (failure)
        warren_retry(delivery, "%s", failure);
    listening_count();
}
