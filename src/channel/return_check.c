/* Checks that a quorum queue has kept the messages that went back in place. The I/O thread owns it.
 */
#include "channel/return_check.h"

#include "channel/consumer.h"
#include "core/container.h"

/* The queue takes a moment to apply a return, and a count can overtake that. */
enum { COUNT_AGAIN_MS = 10, MOST_WAIT_MS = 500 };

static void on_timer(struct timer *timer) {
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, return_check.timer);
    consumer->return_check.must_count = true;
    consumer_advance(consumer);
}

bool return_check_begin(struct consumer *consumer) {
    const struct delivery_limit *limit = &consumer->delivery_limit;
    if (!limit->is_quorum || limit->is_stated || limit->assumed < ASSUMED_LIMIT_IN_PLACE ||
        !consumer->channel.unsettled)
        return false;
    consumer->return_check.step = CHECK_COLLECTING;
    consumer->return_check.returned = 0;
    return true;
}

void return_check_end_collecting(struct return_check *check) {
    check->step = CHECK_FIRST_COUNT;
}

static void finish(struct consumer *consumer, size_t missing) {
    consumer->return_check.step = CHECK_IDLE;
    if (missing) {
        consumer->return_check.found_drops = true;
        consumer->delivery_limit.assumed = ASSUMED_LIMIT;
        log_write(consumer->channel.connection->log, WARREN_LOG_WARNING, NULL,
                  "\"%s\" dropped %zu returned messages, as a delivery limit of 0 or 1 does; they "
                  "are published again, and lose their place",
                  consumer->queue, missing);
    }
    unpacker_finish_check(consumer, missing);
}

/* The queue counts a cancelled consumer for as long as it holds deliveries. */
void return_check_note_counts(struct consumer *consumer, const struct answer *counts) {
    struct return_check *check = &consumer->return_check;
    const bool is_first = check->step == CHECK_FIRST_COUNT;
    if (is_first) {
        check->step = CHECK_LATER_COUNT;
        check->expected = counts->messages + check->returned;
        check->deadline = clock_after_ms(MOST_WAIT_MS);
    }
    check->must_count = is_first;
    const bool is_late = clock_now() >= check->deadline;
    const size_t own = cancel_timing_own_consumers(consumer, is_late ? 0 : check->returned);
    if (counts->messages >= check->expected || counts->consumers > own) {
        finish(consumer, 0);
    } else if (is_late || (!is_first && counts->consumers == 0)) {
        finish(consumer, check->expected - counts->messages);
    } else if (!is_first) {
        check->timer.expired = on_timer;
        timer_set(consumer_timers(consumer), &check->timer, clock_after_ms(COUNT_AGAIN_MS));
    }
}

void return_check_reset(struct consumer *consumer) {
    timer_clear(consumer_timers(consumer), &consumer->return_check.timer);
    consumer->return_check = (struct return_check){0};
}
