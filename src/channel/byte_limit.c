/* Bounds the bytes of the message bodies that a consumer holds. The I/O thread owns it. */
#include "channel/byte_limit.h"

#include "channel/consumer.h"
#include "core/container.h"

enum { TICK_MS = 50, REVIEW_MS = 1000 };

static void on_timer(struct timer *timer);

static void set_timer(struct consumer *consumer, unsigned delay_ms) {
    struct byte_limit *limit = &consumer->byte_limit;
    limit->had_arrival = limit->had_release = false;
    limit->timer.expired = on_timer;
    timer_set(consumer_timers(consumer), &limit->timer, clock_after_ms(delay_ms));
}

/* An idle consumer has no timer. */
static void keep_timer_running(struct consumer *consumer) {
    const struct byte_limit *limit = &consumer->byte_limit;
    const bool is_flowing = limit->state == BYTE_LIMIT_FLOWING;
    if ((limit->prefetch || !is_flowing) && !timer_is_set(&limit->timer))
        set_timer(consumer, is_flowing ? REVIEW_MS : TICK_MS);
}

static void warn_once(struct consumer *consumer, const char *consequence) {
    struct byte_limit *limit = &consumer->byte_limit;
    if (!limit->has_warned)
        log_write(consumer->channel.connection->log, WARREN_LOG_WARNING, NULL,
                  "the unsettled messages of \"%s\" fill its dispatch.max_bytes of %zu; %s",
                  consumer->queue, limit->max_bytes, consequence);
    limit->has_warned = true;
}

/* How many more of the largest recent message there is room for. */
static size_t room_of(const struct byte_limit *limit) {
    const size_t free_bytes =
        limit->held_bytes < limit->max_bytes ? limit->max_bytes - limit->held_bytes : 0;
    const size_t room = free_bytes / (limit->largest ? limit->largest : 1);
    return room || limit->held_bytes ? room : 1;
}

/* What fits both the limit and the owner's prefetch, beside `kept` unsettled deliveries. */
static size_t prefetch_that_fits(const struct consumer *consumer, size_t kept) {
    const size_t places = kept < consumer->prefetch ? consumer->prefetch - kept : 0;
    const size_t room = room_of(&consumer->byte_limit);
    return room < places ? room : places;
}

static void begin_resizing(struct consumer *consumer) {
    consumer->byte_limit.state = BYTE_LIMIT_RESIZING;

    set_timer(consumer, TICK_MS);
}

/* A quorum queue may deliver what is missing after later messages, which then fill the prefetch. */
static bool is_awaiting_more(const struct consumer *consumer) {
    const struct byte_limit *limit = &consumer->byte_limit;
    return limit->never_drops && limit->awaiting_count && limit->unsettled >= limit->prefetch &&
           *limit->awaiting_count >= consumer->held_count &&
           consumer->channel.unsettled < consumer->prefetch;
}

/* A change of prefetch costs a redelivery, so it has to be worth it. */
static void review_prefetch(struct consumer *consumer) {
    struct byte_limit *limit = &consumer->byte_limit;
    if (limit->largest_lately)
        limit->largest = limit->largest_lately;
    limit->largest_lately = 0;
    const size_t fits = prefetch_that_fits(
        consumer, consumer->channel.unsettled - (limit->never_drops ? 0 : limit->unsettled));
    if (limit->prefetch &&
        (fits / 2 >= limit->prefetch || fits == consumer->prefetch || is_awaiting_more(consumer)))
        begin_resizing(consumer);
}

static bool is_prefetch_full(const struct consumer *consumer) {
    return consumer->byte_limit.unsettled >= consumer_prefetch_in_force(consumer);
}

/* The broker does not count what an earlier consumer got against the next prefetch. So that is best
 * chosen when nothing is held. But a stalled owner may be waiting for more before it settles. */
static void consider_cancelling(struct consumer *consumer) {
    struct byte_limit *limit = &consumer->byte_limit;
    const bool is_stalled = !limit->had_release;
    /* With no room, a prefetch of 1 at least leaves the other messages to other consumers. */
    const bool gains = room_of(limit) > 0 || limit->prefetch != 1 || limit->must_renew;
    const bool is_due = limit->never_drops
                            ? is_prefetch_full(consumer) || (is_stalled && !limit->had_arrival)
                            : limit->held_bytes == 0 || (is_stalled && gains);
    if (is_due)
        limit->state = BYTE_LIMIT_CANCELLING;
    else if (limit->never_drops || !is_stalled)
        set_timer(consumer, TICK_MS);
    else
        warn_once(consumer, "it takes no more until some are settled");
}

static void on_timer(struct timer *timer) {
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, byte_limit.timer);
    if (consumer->byte_limit.state == BYTE_LIMIT_FLOWING)
        review_prefetch(consumer);
    else if (consumer->byte_limit.state == BYTE_LIMIT_RESIZING)
        consider_cancelling(consumer);
    consumer_advance(consumer);
}

static void note_overflow(struct consumer *consumer) {
    struct byte_limit *limit = &consumer->byte_limit;
    /* Each new consumer gets at least one message more. */
    const bool is_lowest = limit->prefetch == 1 || consumer->prefetch == 1 ||
                           (limit->prefetch && consumer->channel.unsettled >= consumer->prefetch);
    if (!consumer_may_resize(consumer) && !limit->only_warns) {
        warn_once(consumer, "it must not cancel to lower its prefetch, so set prefetch instead");
    } else if (limit->only_warns) {
        warn_once(consumer, "on this kind of queue, set max_bytes or prefetch to bound them");
    } else if (limit->never_drops && is_lowest) {
        warn_once(consumer, "it takes one at a time until more are settled");
    } else {
        limit->largest = limit->largest_lately;
        begin_resizing(consumer);
    }
}

bool byte_limit_admit(struct consumer *consumer, const struct arrival *arrival) {
    struct byte_limit *limit = &consumer->byte_limit;
    const size_t size = arrival->message->size;
    const bool is_flowing = limit->state == BYTE_LIMIT_FLOWING;
    if ((is_flowing || limit->never_drops) && arrival->redelivered && limit->requeued)
        limit->requeued--;
    else if (is_flowing && limit->max_bytes && limit->held_bytes &&
             limit->held_bytes + size > limit->max_bytes)
        note_overflow(consumer);
    keep_timer_running(consumer);
    limit->had_arrival = true;
    limit->latest_tag = arrival->tag;
    limit->unsettled++;
    limit->largest = size > limit->largest ? size : limit->largest;
    limit->largest_lately = size > limit->largest_lately ? size : limit->largest_lately;
    if (limit->state != BYTE_LIMIT_FLOWING && !limit->never_drops) {
        limit->first_dropped = limit->first_dropped ? limit->first_dropped : arrival->tag;
        return false;
    }
    limit->held_bytes += size;
    if (limit->state == BYTE_LIMIT_RESIZING && is_prefetch_full(consumer)) {
        limit->state = BYTE_LIMIT_CANCELLING;
        consumer_advance(consumer);
    }
    return true;
}

void byte_limit_release(struct consumer *consumer, size_t size) {
    struct byte_limit *limit = &consumer->byte_limit;
    limit->held_bytes -= size;
    if (limit->state == BYTE_LIMIT_RESIZING && !limit->held_bytes && !limit->never_drops)
        set_timer(consumer, 0);
    keep_timer_running(consumer);
    limit->had_release = true;
    if (!limit->held_bytes && limit->requeued > 1)
        limit->requeued = 1; /* The others have probably gone to other consumers. */
}

void byte_limit_note_settled(struct consumer *consumer, uint64_t tag, enum settlement settlement) {
    consumer->byte_limit.unsettled -= tag > consumer->byte_limit.earlier_tag;
    if (settlement == SETTLE_REQUEUE)
        byte_limit_note_requeued(consumer, tag);
}

/* Requeueing an earlier consumer's delivery frees no place in the present prefetch. That is small,
 * and may be full of later messages that wait for the requeued one. */
void byte_limit_note_requeued(struct consumer *consumer, uint64_t tag) {
    struct byte_limit *limit = &consumer->byte_limit;
    const bool is_flowing = limit->state == BYTE_LIMIT_FLOWING;
    limit->requeued++;
    limit->must_renew |= !is_flowing || (limit->prefetch && tag <= limit->earlier_tag);
    if (is_flowing && limit->must_renew)
        begin_resizing(consumer);
}

void byte_limit_hand_back(struct consumer *consumer) {
    struct byte_limit *limit = &consumer->byte_limit;
    limit->earlier_tag = limit->latest_tag;
    limit->unsettled = 0;
    if (limit->state == BYTE_LIMIT_FLOWING)
        return;
    for (uint64_t tag = limit->first_dropped; tag && tag <= limit->latest_tag; tag++)
        consumer_settle_tag(consumer, tag, SETTLE_HAND_BACK, false);
    /* Requeued messages may come in any order, so all of them must fit at once. */
    const size_t least = limit->requeued ? limit->requeued : 1;
    const size_t fits = prefetch_that_fits(consumer, consumer->channel.unsettled);
    const size_t room = fits > least ? fits : least;
    limit->state = BYTE_LIMIT_FLOWING;
    limit->must_renew = false;
    limit->first_dropped = limit->largest_lately = 0;
    limit->prefetch = room < consumer->prefetch ? (uint16_t)room : 0;
    consumer->has_prefetch = false;
    set_timer(consumer, REVIEW_MS);
}

bool byte_limit_is_reached(const struct consumer *consumer) {
    const struct byte_limit *limit = &consumer->byte_limit;
    return limit->state != BYTE_LIMIT_FLOWING || (limit->prefetch && is_prefetch_full(consumer));
}

void byte_limit_reset(struct consumer *consumer) {
    struct byte_limit *limit = &consumer->byte_limit;
    timer_clear(consumer_timers(consumer), &limit->timer);
    limit->state = BYTE_LIMIT_FLOWING;
    limit->must_renew = false;
    limit->held_bytes = limit->first_dropped = limit->latest_tag = 0;
}
