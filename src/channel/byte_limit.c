/* Bounds the bytes of the message bodies that a consumer holds. The I/O thread owns it. */
#include "channel/byte_limit.h"

#include "channel/consumer.h"
#include "core/container.h"

enum { QUIET_MS = 50, REVIEW_MS = 1000 };

static void on_timer(struct timer *timer);

static void set_timer(struct consumer *consumer, unsigned delay_ms) {
    struct byte_limit *limit = &consumer->byte_limit;
    limit->was_active = false;
    limit->timer.expired = on_timer;
    timer_set(consumer_timers(consumer), &limit->timer, clock_after_ms(delay_ms));
}

static void note_activity(struct consumer *consumer) {
    struct byte_limit *limit = &consumer->byte_limit;
    if (limit->prefetch && !timer_is_set(&limit->timer))
        set_timer(consumer, REVIEW_MS);
    limit->was_active = true;
}

/* How many more of the largest recent message there is room for. */
static size_t room_of(const struct byte_limit *limit) {
    const size_t free_bytes =
        limit->held_bytes < limit->max_bytes ? limit->max_bytes - limit->held_bytes : 0;
    const size_t room = free_bytes / (limit->largest ? limit->largest : 1);
    return room || limit->held_bytes ? room : 1;
}

/* A quorum queue may reorder messages that are on their way when a consumer cancels. So the cancel
 * waits until dropped deliveries fill the prefetch, or the queue is empty. */
static void begin_dropping(struct consumer *consumer) {
    consumer->byte_limit.state = BYTE_LIMIT_DROPPING;
    set_timer(consumer, QUIET_MS);
}

/* The broker does not count deliveries to an earlier consumer against the new prefetch. */
static void resume(struct consumer *consumer) {
    struct byte_limit *limit = &consumer->byte_limit;
    const size_t room = room_of(limit);
    limit->state = BYTE_LIMIT_FLOWING;
    limit->prefetch = room < consumer->prefetch ? (uint16_t)room : 0;
    limit->largest_lately = 0;
    consumer->has_prefetch = false;
    set_timer(consumer, REVIEW_MS);
}

/* A change of prefetch costs a redelivery, so it has to be worth it. */
static void review(struct consumer *consumer) {
    struct byte_limit *limit = &consumer->byte_limit;
    if (limit->largest_lately)
        limit->largest = limit->largest_lately;
    limit->largest_lately = 0;
    if (limit->prefetch && room_of(limit) / 2 >= limit->prefetch)
        begin_dropping(consumer);
}

static void on_timer(struct timer *timer) {
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, byte_limit.timer);
    struct byte_limit *limit = &consumer->byte_limit;
    if (limit->state == BYTE_LIMIT_FLOWING)
        review(consumer);
    else if (limit->was_active)
        set_timer(consumer, QUIET_MS);
    else if (limit->state == BYTE_LIMIT_DROPPING)
        limit->state = BYTE_LIMIT_CANCELLING;
    else if (limit->state == BYTE_LIMIT_WAITING && room_of(limit))
        resume(consumer); /* What it still holds may be deferred until more arrives. */
    consumer_advance(consumer);
}

bool byte_limit_admit(struct consumer *consumer, const struct arrival *arrival) {
    struct byte_limit *limit = &consumer->byte_limit;
    const size_t size = arrival->message->size;
    if (limit->state == BYTE_LIMIT_FLOWING && limit->max_bytes && limit->held_bytes &&
        limit->held_bytes + size > limit->max_bytes) {
        limit->largest = limit->largest_lately;
        begin_dropping(consumer);
    }
    note_activity(consumer);
    limit->largest = size > limit->largest ? size : limit->largest;
    limit->largest_lately = size > limit->largest_lately ? size : limit->largest_lately;
    if (limit->state == BYTE_LIMIT_FLOWING) {
        limit->held_bytes += size;
        return true;
    }
    if (!limit->first_dropped)
        limit->first_dropped = arrival->tag;
    limit->last_dropped = arrival->tag;
    return false;
}

void byte_limit_release(struct consumer *consumer, size_t size) {
    struct byte_limit *limit = &consumer->byte_limit;
    limit->held_bytes -= size;
    if (limit->state != BYTE_LIMIT_WAITING) {
        note_activity(consumer);
    } else if (limit->held_bytes) {
        set_timer(consumer, QUIET_MS);
    } else {
        set_timer(consumer, 0);
    }
}

void byte_limit_hand_back(struct consumer *consumer) {
    struct byte_limit *limit = &consumer->byte_limit;
    if (limit->state == BYTE_LIMIT_FLOWING || limit->state == BYTE_LIMIT_WAITING)
        return;
    for (uint64_t tag = limit->first_dropped; tag && tag <= limit->last_dropped; tag++)
        consumer_settle_tag(consumer, tag, SETTLE_HAND_BACK, false);
    limit->first_dropped = 0;
    limit->state = BYTE_LIMIT_WAITING;
    set_timer(consumer, limit->held_bytes ? QUIET_MS : 0);
}

bool byte_limit_is_reached(const struct consumer *consumer) {
    const struct byte_limit *limit = &consumer->byte_limit;
    return limit->state != BYTE_LIMIT_FLOWING ||
           (limit->prefetch && consumer->channel.unsettled >= limit->prefetch);
}

void byte_limit_reset(struct consumer *consumer) {
    struct byte_limit *limit = &consumer->byte_limit;
    timer_clear(consumer_timers(consumer), &limit->timer);
    limit->state = BYTE_LIMIT_FLOWING;
    limit->held_bytes = limit->first_dropped = 0;
}
