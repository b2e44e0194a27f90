/* Keeps a slow consumer from hoarding. The I/O thread owns it. */
#include "channel/pace.h"

#include "channel/consumer.h"
#include "core/container.h"

enum { LOOK_MS = 100, NARROW_WINDOW = 2, CALM_LOOKS = 10 };

static bool has_stale(const struct consumer *consumer) {
    const struct receipt *receipt = TAILQ_FIRST(&consumer->held);
    while (receipt && receipt->claim != CLAIM_OPEN)
        receipt = TAILQ_NEXT(receipt, link);
    return receipt && receipt->tag <= consumer->pace.earlier_tag;
}

bool pace_must_rest(const struct consumer *consumer) {
    return consumer->pace.is_narrow && consumer_is_full(consumer) && !consumer->is_consuming;
}

static void look(struct alarm *alarm) {
    struct consumer *consumer = CONTAINER_OF(alarm, struct consumer, pace.look);
    struct pace *pace = &consumer->pace;
    const bool is_slow = has_stale(consumer);
    /* Its handler is idle, but deferred deliveries leave no room for the packs behind them. */
    const bool is_clogged =
        !is_slow && unpacker_has_unbegun(&consumer->unpacker, pace->earlier_tag);
    const bool is_behind = is_slow || is_clogged || pace_must_rest(consumer);
    pace->earlier_tag = pace->latest_tag;
    pace->calm_looks = is_behind ? 0 : pace->calm_looks + 1;
    pace->must_count = is_clogged || (is_slow && !pace->is_narrow);
    if (pace->is_narrow && pace->calm_looks >= CALM_LOOKS)
        pace->is_narrow = consumer->has_prefetch = false;
    if (pace->is_narrow || consumer->held_count)
        alarm_set(consumer_alarms(consumer), alarm, clock_after_ms(LOOK_MS));
    consumer_advance(consumer);
}

void pace_note_arrival(struct consumer *consumer, uint64_t tag) {
    struct pace *pace = &consumer->pace;
    pace->latest_tag = tag;
    if (alarm_is_set(&pace->look))
        return;
    pace->look.ring = look;
    pace->earlier_tag = tag;
    alarm_set(consumer_alarms(consumer), &pace->look, clock_after_ms(LOOK_MS));
}

void pace_note_counts(struct consumer *consumer, const struct answer *counts) {
    struct pace *pace = &consumer->pace;
    pace->must_count = false;
    if (counts->messages || counts->consumers < 2)
        return;
    pace->is_narrow = consumer->must_hand_back = true;
    consumer->has_prefetch = false;
}

uint16_t pace_window(const struct consumer *consumer) {
    return consumer->pace.is_narrow ? NARROW_WINDOW : consumer->prefetch;
}

void pace_reset(struct consumer *consumer) {
    alarm_clear(consumer_alarms(consumer), &consumer->pace.look);
    consumer->pace = (struct pace){.is_kept = consumer->pace.is_kept};
}
