/* Keeps a slow consumer from holding messages that an idle one could handle. The I/O thread owns
 * it. */
#include "channel/adaptive_prefetch.h"

#include "channel/consumer.h"
#include "core/container.h"

enum { REVIEW_MS = 100, NARROW_WINDOW = 2, CALM_REVIEWS = 10 };

static bool has_stale(const struct consumer *consumer) {
    const struct receipt *receipt = TAILQ_FIRST(&consumer->held);
    while (receipt && receipt->claim != CLAIM_OPEN)
        receipt = TAILQ_NEXT(receipt, link);
    return receipt && receipt->tag <= consumer->adaptive.earlier_tag;
}

static void review(struct timer *timer) {
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, adaptive.timer);
    struct adaptive_prefetch *adaptive = &consumer->adaptive;
    const bool is_slow = !pack_share_is_in_charge(consumer) && has_stale(consumer);
    adaptive->earlier_tag = adaptive->latest_tag;
    adaptive->calm_reviews = is_slow ? 0 : adaptive->calm_reviews + 1;
    adaptive->must_count = is_slow && !adaptive->is_narrow;
    if (adaptive->is_narrow && adaptive->calm_reviews >= CALM_REVIEWS)
        adaptive->is_narrow = consumer->has_prefetch = false;
    if (adaptive->is_narrow || consumer->held_count)
        timer_set(consumer_timers(consumer), timer, clock_after_ms(REVIEW_MS));
    consumer_advance(consumer);
}

void adaptive_prefetch_note_arrival(struct consumer *consumer, uint64_t tag) {
    struct adaptive_prefetch *adaptive = &consumer->adaptive;
    adaptive->latest_tag = tag;
    if (timer_is_set(&adaptive->timer))
        return;
    adaptive->timer.expired = review;
    adaptive->earlier_tag = tag;
    timer_set(consumer_timers(consumer), &adaptive->timer, clock_after_ms(REVIEW_MS));
}

void adaptive_prefetch_note_counts(struct consumer *consumer, const struct answer *counts) {
    struct adaptive_prefetch *adaptive = &consumer->adaptive;
    adaptive->must_count = false;
    if (counts->messages || counts->consumers < 2)
        return;
    adaptive->is_narrow = consumer->must_hand_back = true;
    consumer->has_prefetch = false;
}

uint16_t adaptive_prefetch_window(const struct consumer *consumer) {
    return consumer->adaptive.is_narrow ? NARROW_WINDOW : consumer->prefetch;
}

void adaptive_prefetch_reset(struct consumer *consumer) {
    timer_clear(consumer_timers(consumer), &consumer->adaptive.timer);
    consumer->adaptive = (struct adaptive_prefetch){.is_enabled = consumer->adaptive.is_enabled};
}
