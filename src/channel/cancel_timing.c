/* Chooses when a consumer of a quorum queue cancels. The I/O thread owns it. */
#include "channel/cancel_timing.h"

#include "channel/consumer.h"
#include "core/container.h"

enum {
    COUNT_AGAIN_MS = 10,
    MOST_WAIT_MS = 1000,
    STANDBY_WAIT_MS = 250, /* A standby of a single active consumer never fills its prefetch. */
    PAUSED_COUNT_MS = 500,
    SECOND_COUNT_MS = 100,
    MOST_ROTATED_AT_CLOSE = 2000,
};

static void on_timer(struct timer *timer) {
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, cancel_timing.timer);
    consumer->cancel_timing.must_count = !delivery_limit_is_rotating(&consumer->delivery_limit);
    consumer_advance(consumer);
}

static void count_after(struct consumer *consumer, unsigned delay_ms) {
    struct timer *timer = &consumer->cancel_timing.timer;
    const instant due = clock_after_ms(delay_ms);
    timer->expired = on_timer;
    if (!timer_is_set(timer) || due < timer->due)
        timer_set(consumer_timers(consumer), timer, due);
}

/* A rotation needs the consumer, so it comes first. Any arrival until the cancel may call for one.
 * If not even a fresh copy can go back in place, each rotation would only call for the next. */
static bool must_finish_rotation(struct consumer *consumer) {
    if (!consumer->must_hand_back || consumer->delivery_limit.assumed < ASSUMED_LIMIT_IN_PLACE ||
        !delivery_limit_needs_rotation(consumer))
        return false;
    if (!consumer->cancel_timing.has_counted &&
        !delivery_limit_is_rotating(&consumer->delivery_limit)) {
        consumer->cancel_timing.must_count = true;
        return true;
    }
    consumer_hand_back(consumer, false);
    if (!delivery_limit_is_rotating(&consumer->delivery_limit))
        return false;
    consumer->cancel_timing.cancel_by = 0;
    return true;
}

static bool is_quiet(struct consumer *consumer) {
    struct cancel_timing *timing = &consumer->cancel_timing;
    if (!timing->cancel_by) {
        const bool may_be_standby =
            !consumer->byte_limit.latest_tag && consumer->delivery_limit.assumed > 1;
        timing->cancel_by = clock_after_ms(may_be_standby ? STANDBY_WAIT_MS : MOST_WAIT_MS);
        timing->is_empty = timing->was_empty = false;
        timing->must_count = true;
    }
    const bool needs_count =
        consumer->must_hand_back && consumer->delivery_limit.keeps_order && !timing->has_counted;
    return (!needs_count && (timing->is_empty ||
                             consumer->byte_limit.unsettled + consumer->unacked.left_in_prefetch >=
                                 timing->prefetch)) ||
           clock_now() >= timing->cancel_by;
}

size_t cancel_timing_own_consumers(const struct consumer *consumer, size_t just_settled) {
    const size_t earlier = consumer->channel.unsettled - consumer->byte_limit.unsettled +
                           just_settled + consumer->unacked.count -
                           consumer->unacked.left_in_prefetch;
    const size_t cancels = consumer->cancel_timing.cancels;
    return consumer->is_consuming + (earlier < cancels ? earlier : cancels);
}

bool cancel_timing_is_due(struct consumer *consumer) {
    struct cancel_timing *timing = &consumer->cancel_timing;
    if (!consumer->delivery_limit.applies)
        return true;
    if (!consumer->was_cancelled && (must_finish_rotation(consumer) || !is_quiet(consumer))) {
        count_after(consumer, COUNT_AGAIN_MS);
        return false;
    }
    timing->cancel_by = 0;
    timing->cancels = cancel_timing_own_consumers(consumer, 0);
    timing->has_counted = false;
    timing->must_count = timing->is_pause_waiting;
    return true;
}

bool cancel_timing_defers_pause(struct consumer *consumer, bool paused) {
    struct cancel_timing *timing = &consumer->cancel_timing;
    /* The queue's count of consumers leaves out the standbys of a single active one. */
    const bool may_have_standby = consumer->wait_limit.never_cancels;
    const bool is_active = consumer_may_get_more(consumer) || consumer->channel.unsettled;
    const bool needs_other = (consumer->delivery_limit.is_quorum && !may_have_standby) ||
                             consumer->cancel_guard.is_unanswered;
    timing->is_pause_waiting = paused && is_active && needs_other;
    timing->has_seen_other = false;
    timing->must_count |= timing->is_pause_waiting;
    return timing->is_pause_waiting;
}

bool cancel_timing_note_counts(struct consumer *consumer, const struct answer *counts) {
    struct cancel_timing *timing = &consumer->cancel_timing;
    timing->must_count = false;
    /* Messages that another consumer is handing back pass through the queue without waiting there.
     */
    const uint64_t tag = consumer->byte_limit.latest_tag;
    timing->is_empty = counts->messages == 0 && timing->was_empty && tag == timing->tag_at_count;
    timing->was_empty = counts->messages == 0;
    timing->tag_at_count = tag;
    timing->has_counted = consumer->must_hand_back;

    consumer->delivery_limit.is_shared =
        counts->consumers > cancel_timing_own_consumers(consumer, 0);
    consumer->delivery_limit.is_too_long =
        consumer->want >= WANT_STOPPED && counts->messages > MOST_ROTATED_AT_CLOSE;
    if (!timing->is_pause_waiting)
        return false;
    /* The queue counts a cancelled consumer until a moment after its last delivery is settled. */
    const bool sees_other = counts->consumers > cancel_timing_own_consumers(consumer, 0);
    const bool is_sure = sees_other && (timing->has_seen_other || !timing->cancels);
    timing->has_seen_other = sees_other;
    timing->is_pause_waiting = !is_sure && consumer->want == WANT_CONSUMING;
    if (timing->is_pause_waiting)
        count_after(consumer, sees_other ? SECOND_COUNT_MS : PAUSED_COUNT_MS);
    return !timing->is_pause_waiting;
}

bool cancel_timing_reset(struct consumer *consumer) {
    const bool was_pause_waiting = consumer->cancel_timing.is_pause_waiting;
    timer_clear(consumer_timers(consumer), &consumer->cancel_timing.timer);
    consumer->cancel_timing = (struct cancel_timing){0};
    return was_pause_waiting;
}
