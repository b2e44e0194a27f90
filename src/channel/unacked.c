/* The failed deliveries that a consumer leaves unacknowledged. The I/O thread owns it. */
#include "channel/unacked.h"

#include "channel/consumer.h"
#include "channel/received_pack.h"
#include "core/container.h"
#include "core/error.h"

#include <stdlib.h>

enum {
    DEFAULT_TIMEOUT_MS = 30 * 60 * 1000, /* RabbitMQ's consumer_timeout. */
    /* Past either, the consumer is not renewed, and so takes no more than its prefetch allows. */
    MOST_TAGS = 1000000,
    MOST_WAITING = 4096,
    FIRST_CAPACITY = 64,
};

static void set_problem(struct consumer *consumer, const warren_error *error) {
    problem_set(&consumer->channel.connection->problems, &consumer->unacked.problem, error);
}

int64_t unacked_limit_ms(const struct consumer *consumer) {
    return (consumer->timeout.known_ms ? consumer->timeout.known_ms : DEFAULT_TIMEOUT_MS) / 3 * 2;
}

/* ---- Making room in the prefetch ---- */

/* Each new consumer has a whole prefetch, so the owner may hold up to twice that. An exclusive
 * consumer can have no successor beside it. */
static bool has_room(const struct consumer *consumer) {
    const struct unacked *unacked = &consumer->unacked;
    const struct byte_limit *bytes = &consumer->byte_limit;
    return !consumer->is_exclusive && !consumer_is_full(consumer) && !consumer->unpacker.waiting &&
           unacked->count < MOST_TAGS && unacked->waiting < MOST_WAITING &&
           (!unacked->waiting || bytes->held_bytes < bytes->max_bytes / 2);
}

static void review(struct deferred_call *deferred) {
    struct consumer *consumer = CONTAINER_OF(deferred, struct consumer, unacked.review);
    struct unacked *unacked = &consumer->unacked;
    if (!consumer->channel.is_open || consumer->want > WANT_PAUSED || !has_room(consumer) ||
        2 * (unacked->left_in_prefetch + unacked->waits_in_prefetch) <
            consumer_prefetch_in_force(consumer))
        return;
    /* A quorum queue counts a delivery that crosses a cancel, so there cancel_timing.h picks the
     * moment. Any other queue may be one that is deleted with its last consumer. */
    if (consumer->delivery_limit.is_quorum)
        consumer->has_prefetch = false;
    else
        unacked->must_renew = true;
    consumer_advance(consumer);
}

void unacked_review_soon(struct consumer *consumer) {
    consumer->unacked.review.run = review;
    loop_defer(consumer->channel.connection->loop, &consumer->unacked.review);
}

void unacked_note_consume(struct consumer *consumer) {
    struct unacked *unacked = &consumer->unacked;
    unacked->left_in_prefetch = unacked->waits_in_prefetch = 0;
    unacked->must_renew = false;
    consumer->byte_limit.earlier_tag = consumer->byte_limit.latest_tag;
    consumer->byte_limit.unsettled = 0;
}

void unacked_begin_wait(struct consumer *consumer, const struct receipt *receipt) {
    consumer->unacked.waiting++;
    consumer->unacked.waits_in_prefetch += receipt->tag > consumer->byte_limit.earlier_tag;
    unacked_review_soon(consumer);
    if (consumer->unpacker.waiting)
        loop_defer(consumer->channel.connection->loop, &consumer->unpacker.feed);
}

void unacked_end_wait(struct consumer *consumer) {
    consumer->unacked.waiting--;
}

/* ---- Going back to the queue ---- */

static void forget(struct consumer *consumer) {
    struct unacked *unacked = &consumer->unacked;
    timer_clear(consumer_timers(consumer), &unacked->timer);
    free(unacked->tags);
    unacked->tags = NULL;
    unacked->count = unacked->capacity = unacked->left_in_prefetch = 0;
    unacked->since = 0;
    unacked->most_returns = 0;
    if (!unacked->has_stopped || consumer->want == WANT_CLOSED)
        set_problem(consumer, NULL);
}

void unacked_return(struct consumer *consumer) {
    for (size_t i = 0; i < consumer->unacked.count; i++) {
        channel_hand_back_left(&consumer->channel, consumer->unacked.tags[i]);
        redeliveries_note_return(&consumer->redeliveries, consumer->unacked.tags[i]);
    }
    forget(consumer);
}

/* Half of a stated limit is left for the returns that restarts cause. */
static bool is_last_safe_return(const struct consumer *consumer) {
    const struct delivery_limit *limit = &consumer->delivery_limit;
    return limit->is_quorum && consumer->unacked.most_returns + 1 >=
                                   (limit->is_stated ? limit->assumed / 2 : ASSUMED_LIMIT_IN_PLACE);
}

/* The deliveries go back after the cancel, or they would come again at once. */
static void stop(struct consumer *consumer) {
    warren_error error = {.kind = WARREN_DENIED};
    error_copy(&error, consumer->unacked.problem.error);
    error_prefix(&error, "stopped consuming before a delivery limit drops messages");
    log_write(consumer->channel.connection->log, WARREN_LOG_ERROR, NULL, "%s", error.message);
    consumer->unacked.has_stopped = true;
    set_problem(consumer, &error);
    consumer_stop(consumer);
}

static void on_timer(struct timer *timer) {
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, unacked.timer);
    if (consumer->want <= WANT_PAUSED && is_last_safe_return(consumer) &&
        consumer->unacked.problem.error)
        stop(consumer);
    else
        unacked_return(consumer);
}

bool unacked_add(struct consumer *consumer, uint64_t tag) {
    struct unacked *unacked = &consumer->unacked;
    if (unacked->count == unacked->capacity) {
        const size_t capacity = unacked->capacity ? 2 * unacked->capacity : FIRST_CAPACITY;
        uint64_t *tags = reallocarray(unacked->tags, capacity, sizeof *tags);
        if (!tags)
            return false;
        unacked->tags = tags;
        unacked->capacity = capacity;
    }
    unacked->tags[unacked->count++] = tag;
    unacked->left_in_prefetch += tag > consumer->byte_limit.earlier_tag;
    if (!unacked->since)
        unacked->since = clock_now();
    unacked->timer.expired = on_timer;
    timer_set(consumer_timers(consumer), &unacked->timer,
              clock_add_ms(unacked->since, unacked_limit_ms(consumer)));
    unacked_review_soon(consumer);
    return true;
}

void unacked_leave(struct consumer *consumer, struct receipt *receipt, instant arrived_at,
                   const warren_error *problem) {
    struct unacked *unacked = &consumer->unacked;
    const struct arrival arrival =
        receipt->received ? receipt->received->arrival : consumer->events->arrival_of(receipt);
    if (delivery_limit_returns(&arrival) > unacked->most_returns)
        unacked->most_returns = delivery_limit_returns(&arrival);
    if (!unacked->since || arrived_at < unacked->since)
        unacked->since = arrived_at;
    if (!unacked->problem.error)
        set_problem(consumer, problem);
    consumer_settle(consumer, receipt, SETTLE_LEAVE);
}

void unacked_reset(struct consumer *consumer) {
    deferred_cancel(&consumer->unacked.review);
    consumer->unacked.must_renew = false;
    forget(consumer);
}
