/* Keeps a consumer from holding more packs than its share. The I/O thread owns it. */
#include "channel/pack_share.h"

#include "channel/consumer.h"
#include "core/container.h"

#include <sys/param.h>

enum { REVIEW_MS = 100, FAST_PACKS_PER_SECOND = 40 };

/* In reviews. */
enum { PERIOD = 10, STUCK = 10, CALM = 10, PAUSE_WHILE_ALONE = 5, LONGEST_PAUSE = 10 };

/* An ordering needs its whole window, or the message that it waits for could not arrive. */
static bool applies(const struct consumer *consumer) {
    return consumer->events->load && consumer->prefetch && consumer_redelivers(consumer) &&
           !consumer->wait_limit.never_cancels && !consumer->byte_limit.awaiting_count;
}

bool pack_share_is_in_charge(const struct consumer *consumer) {
    const struct pack_share *share = &consumer->pack_share;
    return pack_share_is_active(share) && !TAILQ_EMPTY(&consumer->unpacker.packs) &&
           !share->has_length_limit && !consumer->delivery_limit.keeps_order;
}

/* No pause, hand-back or change of prefetch is under way. */
static bool is_steady(const struct consumer *consumer) {
    return consumer->want == WANT_CONSUMING && !consumer->wait_limit.is_paused &&
           consumer->is_consuming && consumer->has_prefetch && !consumer->must_hand_back &&
           (consumer->asked == ASKED_NOTHING || consumer->asked == ASKED_COUNTS);
}

/* ---- The prefetch ---- */

static uint16_t present_prefetch(const struct consumer *consumer) {
    return consumer->pack_share.prefetch ? consumer->pack_share.prefetch : consumer->prefetch;
}

static bool is_prefetch_full(const struct consumer *consumer) {
    return consumer->byte_limit.unsettled >= consumer->cancel_timing.prefetch;
}

static bool has_change(const struct pack_share *share) {
    return share->next_prefetch || share->has_recovered;
}

static void stop_filling(struct consumer *consumer) {
    if (consumer->pack_share.is_filling)
        loop_defer(consumer->channel.connection->loop, &consumer->unpacker.feed);
    consumer->pack_share.is_filling = false;
}

static void renew_consumer(struct consumer *consumer) {
    struct pack_share *share = &consumer->pack_share;
    if (share->next_prefetch)
        share->prefetch = share->next_prefetch < consumer->prefetch ? share->next_prefetch : 0;
    share->next_prefetch = 0;
    share->is_backup &= !share->has_recovered;
    share->has_recovered = false;
    share->has_resized = true;
    consumer->has_prefetch = false;
    stop_filling(consumer);
}

/* A quorum queue counts a delivery that crosses a cancel, and may drop it for that. A stated
 * limit may leave room for one, and a lowering has no order to keep, since the queue is shared. */
static bool is_safe_to_cancel(const struct consumer *consumer) {
    const struct delivery_limit *limit = &consumer->delivery_limit;
    const struct pack_share *share = &consumer->pack_share;
    const bool is_lowering =
        share->next_prefetch && share->next_prefetch < present_prefetch(consumer);
    return !limit->applies || is_prefetch_full(consumer) || share->is_quiet ||
           (is_lowering && limit->is_stated && limit->assumed >= ASSUMED_LIMIT_IN_PLACE);
}

static bool has_room(struct consumer *consumer) {
    return !consumer->unpacker.waiting && !consumer_is_full(consumer) &&
           consumer->events->load(consumer) != LOAD_ALL;
}

/* Handlers have room, but the broker sends no more: the packs are smaller than before, or each has
 * a few parts that are deferred. */
static bool is_starved(struct consumer *consumer) {
    return is_prefetch_full(consumer) && has_room(consumer);
}

static uint16_t needed_prefetch(struct consumer *consumer, double rate) {
    const uint16_t usual =
        pack_demand_packs(&consumer->pack_share.demand, consumer->prefetch, rate);
    if (!is_starved(consumer))
        return usual;
    const size_t packs = consumer->cancel_timing.prefetch;
    const size_t filling = packs * consumer->prefetch / MAX(consumer_active_count(consumer), 1);
    return (uint16_t)MIN(MAX(MAX(filling, 2 * packs), usual), consumer->prefetch);
}

/* A change costs a cancel, so it has to be worth it. The prefetch rises at once, but falls only to
 * the most that a whole period has needed. */
static void review_prefetch(struct consumer *consumer, double rate) {
    struct pack_share *share = &consumer->pack_share;
    const uint16_t present = present_prefetch(consumer);
    const uint16_t needed = needed_prefetch(consumer, rate);
    share->most_needed = MAX(share->most_needed, needed);
    if (needed > present && (needed >= 2 * present || needed == consumer->prefetch))
        share->next_prefetch = needed;
    else if (share->next_prefetch < needed || !share->period_left)
        share->next_prefetch = 0;
    if (share->period_left)
        return;
    share->lower_to = share->most_needed <= present / 2 ? share->most_needed : 0;
    share->most_needed = 0;
}

/* Handlers were idle while the queue had messages, so packs take longer to come than assumed. */
static void double_prefetch(struct consumer *consumer) {
    struct pack_share *share = &consumer->pack_share;
    const uint16_t doubled = (uint16_t)MIN(2 * present_prefetch(consumer), consumer->prefetch);
    share->most_needed = share->next_prefetch = MAX(share->next_prefetch, doubled);
    share->is_filling = true;
}

/* ---- Handing back ---- */

/* Parts that wait for a batch to fill, a rate limit or a crash check do not show a slow handler. */
static bool are_handlers_full(struct consumer *consumer) {
    if (consumer->events->load(consumer) == LOAD_ALL)
        return true;
    const struct receipt *receipt = NULL;
    TAILQ_FOREACH(receipt, &consumer->held, link) {
        if (receipt->claim == CLAIM_OPEN)
            return false;
    }
    return consumer_is_full(consumer);
}

static void review_backup(struct consumer *consumer, double rate) {
    struct pack_share *share = &consumer->pack_share;
    const bool is_busy = share->is_behind || (share->stalled && are_handlers_full(consumer));
    share->calm = is_busy ? 0 : share->calm + 1;
    const bool is_fast = rate >= FAST_PACKS_PER_SECOND * pack_demand_mean_parts(&share->demand);
    share->has_recovered = share->calm >= (is_fast ? 1 : CALM) || is_starved(consumer);
    if (share->has_recovered)
        share->backoff = share->count_pause = 0;
}

static bool may_hand_back(const struct consumer *consumer) {
    const struct pack_share *share = &consumer->pack_share;
    return share->is_behind && !share->count_pause && pack_share_is_in_charge(consumer);
}

static bool may_split(const struct consumer *consumer) {
    return consumer->splits_packs && !consumer->pack_share.may_not_split;
}

/* What comes straight back shows that the other consumers are full too, so the pauses grow. */
static void become_backup(struct consumer *consumer) {
    struct pack_share *share = &consumer->pack_share;
    share->is_backup = consumer->must_hand_back = true;
    share->is_splitting = may_split(consumer);
    share->has_recovered = false;
    share->calm = 0;
    share->count_pause = share->backoff;
    share->backoff = MIN(2 * share->backoff + 2, LONGEST_PAUSE);
    renew_consumer(consumer);
}

/* While the queue has messages the other consumers have work, so a slow one keeps its share. */
static void consider_handing_back(struct consumer *consumer, bool is_queue_empty) {
    struct pack_share *share = &consumer->pack_share;
    const size_t unbegun = unpacker_count_unbegun(&consumer->unpacker);
    if ((is_queue_empty || share->stalled >= STUCK) && (unbegun || may_split(consumer)) &&
        are_handlers_full(consumer)) {
        become_backup(consumer);
    } else if (unbegun >
               (share->next_prefetch ? share->next_prefetch : present_prefetch(consumer))) {
        consumer->must_hand_back = true;
        renew_consumer(consumer);
    }
}

void pack_share_note_counts(struct consumer *consumer, const struct answer *counts) {
    struct pack_share *share = &consumer->pack_share;
    const uint16_t lower_to = share->lower_to;
    share->demand.round_trip_seconds = (double)(clock_now() - share->asked_at) / NS_PER_SECOND;
    share->must_count = false;
    share->lower_to = 0;
    if (!is_steady(consumer))
        return;
    const bool is_alone = counts->consumers <= cancel_timing_own_consumers(consumer, 0);
    if (share->was_waiting && counts->messages)
        double_prefetch(consumer);
    else if (lower_to && !is_alone)
        share->next_prefetch = lower_to;
    if (is_alone)
        share->count_pause = share->stalled ? 0 : PAUSE_WHILE_ALONE;
    else if (may_hand_back(consumer))
        consider_handing_back(consumer, counts->messages == 0);
    if (has_change(share) && is_safe_to_cancel(consumer))
        renew_consumer(consumer);
}

/* ---- Reviews ---- */

/* Returns the parts that were settled in a second. */
static double measure(struct consumer *consumer) {
    struct pack_share *share = &consumer->pack_share;
    const instant now = clock_now();
    const uint64_t latest_tag = consumer->byte_limit.latest_tag;
    const uint64_t settled = consumer->settled_count - share->settled;
    const double rate = (double)settled * NS_PER_SECOND / (double)MAX(now - share->reviewed_at, 1);
    share->stalled = settled || !consumer->held_count ? 0 : share->stalled + 1;
    share->is_behind = consumer_holds_untaken(consumer, share->earlier_tag) &&
                       consumer->held_count + consumer->unpacker.waiting > settled;
    share->settled = consumer->settled_count;
    share->reviewed_at = now;
    share->is_quiet = latest_tag == share->earlier_tag;
    share->was_active |= !share->is_quiet || settled;
    share->earlier_tag = latest_tag;
    return rate;
}

static void decide(struct consumer *consumer, double rate) {
    struct pack_share *share = &consumer->pack_share;
    review_prefetch(consumer, rate);
    share->was_waiting =
        share->prefetch && !share->is_backup && !share->is_quiet && has_room(consumer);
    /* The count at the end of each period also measures the round trip. */
    share->must_count = !share->period_left || share->was_waiting || may_hand_back(consumer);
    share->asked_at = share->reviewed_at;
    if (share->is_backup)
        review_backup(consumer, rate);
    if (has_change(share) && is_safe_to_cancel(consumer))
        renew_consumer(consumer);
}

static void review(struct timer *timer) {
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, pack_share.timer);
    struct pack_share *share = &consumer->pack_share;
    const double rate = measure(consumer);
    stop_filling(consumer);
    share->count_pause -= share->count_pause > 0;
    if (is_steady(consumer) && !share->must_count)
        decide(consumer, rate);
    /* An idle consumer has no timer, once a period without work has lowered its prefetch. */
    const bool is_idle = !share->period_left && !share->was_active && !consumer->channel.unsettled;
    if (share->period_left == 0) {
        share->period_left = PERIOD;
        share->was_active = false;
    }
    share->period_left--;
    if (!is_idle || (share->is_backup && consumer->want == WANT_CONSUMING))
        timer_set(consumer_timers(consumer), timer, clock_after_ms(REVIEW_MS));
    consumer_advance(consumer);
}

static void start_reviews(struct consumer *consumer) {
    struct pack_share *share = &consumer->pack_share;
    share->earlier_tag = consumer->byte_limit.latest_tag;
    share->settled = consumer->settled_count;
    share->reviewed_at = clock_now();
    share->period_left = 0;
    share->was_active = true;
    share->timer.expired = review;
    timer_set(consumer_timers(consumer), &share->timer, clock_after_ms(REVIEW_MS));
}

void pack_share_note_arrival(struct consumer *consumer) {
    struct pack_share *share = &consumer->pack_share;
    if (!applies(consumer))
        return;
    pack_demand_note_delivery(&share->demand);
    share->is_quiet = false;
    if (!timer_is_set(&share->timer))
        start_reviews(consumer);
    if (has_change(share) && is_prefetch_full(consumer) && is_steady(consumer)) {
        renew_consumer(consumer);
        consumer_advance(consumer);
    }
}

void pack_share_reset(struct consumer *consumer) {
    struct pack_share *share = &consumer->pack_share;
    timer_clear(consumer_timers(consumer), &share->timer);
    *share = (struct pack_share){.has_length_limit = share->has_length_limit};
}
