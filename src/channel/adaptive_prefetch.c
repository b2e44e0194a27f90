/* Keeps a slow consumer from hoarding. The I/O thread owns it. */
#include "channel/adaptive_prefetch.h"

#include "channel/consumer.h"
#include "core/container.h"

enum { LOOK_MS = 100, NARROW_WINDOW = 2, CALM_LOOKS = 10 };

static bool has_stale(const struct consumer *consumer) {
    const struct receipt *receipt = TAILQ_FIRST(&consumer->held);
    while (receipt && receipt->claim != CLAIM_OPEN)
        receipt = TAILQ_NEXT(receipt, link);
    return receipt && receipt->tag <= consumer->adaptive.earlier_tag;
}

bool adaptive_prefetch_must_rest(const struct consumer *consumer) {
    return consumer->adaptive.is_narrow && consumer_is_full(consumer) && !consumer->is_consuming;
}

static void look(struct timer *timer) {
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, adaptive.look);
    struct adaptive_prefetch *adaptive = &consumer->adaptive;
    const bool is_slow = has_stale(consumer);
    /* Its handler is idle, but deferred deliveries leave no room for the packs behind them. */
    const bool is_clogged =
        !is_slow && unpacker_has_unbegun(&consumer->unpacker, adaptive->earlier_tag);
    const bool is_behind = is_slow || is_clogged || adaptive_prefetch_must_rest(consumer);
    adaptive->earlier_tag = adaptive->latest_tag;
    adaptive->calm_looks = is_behind ? 0 : adaptive->calm_looks + 1;
    adaptive->must_count = is_clogged || (is_slow && !adaptive->is_narrow);
    if (adaptive->is_narrow && adaptive->calm_looks >= CALM_LOOKS)
        adaptive->is_narrow = consumer->has_prefetch = false;
    if (adaptive->is_narrow || consumer->held_count)
        timer_set(consumer_timers(consumer), timer, clock_after_ms(LOOK_MS));
    consumer_advance(consumer);
}

void adaptive_prefetch_note_arrival(struct consumer *consumer, uint64_t tag) {
    struct adaptive_prefetch *adaptive = &consumer->adaptive;
    adaptive->latest_tag = tag;
    if (timer_is_set(&adaptive->look))
        return;
    adaptive->look.expired = look;
    adaptive->earlier_tag = tag;
    timer_set(consumer_timers(consumer), &adaptive->look, clock_after_ms(LOOK_MS));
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
    timer_clear(consumer_timers(consumer), &consumer->adaptive.look);
    consumer->adaptive = (struct adaptive_prefetch){.is_kept = consumer->adaptive.is_kept};
}
