/* Finds poison messages: see crash_check.h. The I/O thread owns it. */
#include "endpoints/receive/crash_check.h"

#include "core/container.h"
#include "core/error.h"
#include "endpoints/receive/crash_mark.h"
#include "endpoints/receive/listener.h"
#include "endpoints/receive/settlement.h"

#include <limits.h>

enum {
    QUIET_MS = 200, /* With no redelivery for this long, the worker mark is deleted. */
    /* A later redelivery may follow another worker's death, so the worker marks are counted again.
     * That holds deliveries up for a round trip, and so is limited. */
    FREE_RECOUNTS = 8,
    RECOUNT_INTERVAL_MS = 250,
    BRIEF_ISOLATION_MS = 100,
    ISOLATION_MS = 2000, /* In all, after one death. Each further death doubles it. */
    MOST_ISOLATION_MS = 32000,
    POLL_MS = 20,
};

static struct node_crash_state *shared_by(const struct crash_check *check) {
    return &check->listener->node->crashes;
}

static struct loop *loop_of(const struct crash_check *check) {
    return &check->listener->node->loop;
}

/* `redelivery` is NULL for the worker marks. */
static enum crash_wait begin_count(struct crash_check *check, const struct delivery *redelivery) {
    const warren_listener *listener = check->listener;
    if (digest_text(check->digest, listener->consumer.queue, redelivery))
        check->mark =
            crash_mark_new(listener->node, check->digest,
                           redelivery ? listener->retry.crashes : UINT_MAX, &check->advance);
    if (!check->mark)
        return WAIT_NOTHING;
    return redelivery ? WAIT_MESSAGE_COUNT : WAIT_WORKER_COUNT;
}

static enum crash_wait stop_waiting(struct crash_check *check) {
    crash_mark_free(check->mark);
    check->mark = NULL;
    check->isolated = NULL;
    check->is_awaited = false;
    if (shared_by(check)->isolating == check)
        shared_by(check)->isolating = NULL;
    timer_clear(&loop_of(check)->timers, &check->poll);
    return WAIT_NOTHING;
}

static void pass_first_on(struct crash_check *check) {
    struct delivery *delivery = delivery_list_pop(&check->waiting);
    check->events->pass(check, delivery);
    delivery_release(delivery);
}

/* ---- The worker mark ---- */

static void allow_isolation(struct burst *burst, unsigned deaths) {
    if (deaths <= burst->deaths)
        return;
    unsigned duration_ms = ISOLATION_MS;
    for (unsigned i = 1; i < deaths && duration_ms < MOST_ISOLATION_MS; i++)
        duration_ms *= 2;
    burst->deaths = deaths;
    burst->isolates_until = clock_after_ms(duration_ms);
}

static enum crash_wait use_worker_count(struct crash_check *check) {
    struct burst *burst = &check->burst;
    const struct crash_count count = crash_mark_count(check->mark);
    burst->must_count = false;
    burst->counts++;
    burst->counted_at = clock_now();
    burst->abandoned_slots = count.abandoned_slots;
    burst->has_failed = count.has_failed;
    allow_isolation(burst, count.abandoned);
    if (burst->worker_mark && crash_mark_is_held(burst->worker_mark))
        return stop_waiting(check);
    crash_mark_take(check->mark);
    return WAIT_WORKER_MARK;
}

static enum crash_wait keep_worker_mark(struct crash_check *check) {
    crash_mark_free(check->burst.worker_mark);
    check->burst.worker_mark = check->mark;
    check->mark = NULL;
    return WAIT_NOTHING;
}

static void end_burst(struct crash_check *check) {
    const struct burst *burst = &check->burst;
    if (burst->worker_mark && !burst->has_returned && !burst->has_failed)
        crash_mark_free_with_abandoned(burst->worker_mark, burst->abandoned_slots);
    else
        crash_mark_free(burst->worker_mark);
    crash_cleanup_clear(&check->cleanup);
    check->burst = (struct burst){0};
    timer_clear(&loop_of(check)->timers, &check->quiet);
}

static void on_quiet(struct timer *timer) {
    end_burst(CONTAINER_OF(timer, struct crash_check, quiet));
}

/* ---- Isolating ---- */

static bool is_poison(const struct crash_check *check) {
    return crash_mark_count(check->mark).abandoned >= check->listener->retry.crashes;
}

static bool would_be_alone(const struct crash_check *check) {
    return is_poison(check) || !consumer_has_claimed(&check->listener->consumer);
}

static enum crash_wait poll_soon(struct crash_check *check) {
    timer_set(&loop_of(check)->timers, &check->poll, clock_after_ms(POLL_MS));
    return check->wait;
}

static bool awaits_other_listener(struct crash_check *check) {
    struct crash_check *isolating = shared_by(check)->isolating;
    if (!isolating || isolating == check)
        return false;
    isolating->is_awaited = true;
    loop_defer(loop_of(check), &isolating->advance);
    return true;
}

/* With a live mark, an equal message is isolated elsewhere. If both were marked, the end of one
 * machine could count as several deaths. */
static enum crash_wait use_message_count(struct crash_check *check) {
    const struct crash_count count = crash_mark_count(check->mark);
    allow_isolation(&check->burst, count.abandoned);
    if (awaits_other_listener(check) ||
        (!would_be_alone(check) && clock_now() < check->burst.isolates_until))
        return poll_soon(check);
    if (check->burst.deaths)
        shared_by(check)->isolating = check;
    if (would_be_alone(check) && !count.has_live_owner)
        crash_mark_take(check->mark);
    return WAIT_MESSAGE_MARK;
}

static void reject_first(struct crash_check *check) {
    struct delivery *delivery = delivery_list_pop(&check->waiting);
    if (delivery_claim(delivery))
        settle_as_dead(delivery, CODE_INTERNAL, "crashed",
                       "its worker died while handling it, several times");
    delivery_release(delivery);
}

static enum crash_wait begin_isolation(struct crash_check *check) {
    struct burst *burst = &check->burst;
    const struct crash_count count = crash_mark_count(check->mark);
    burst->has_isolated = true;
    if (count.has_failed)
        burst->isolates_until = 0;
    if (!crash_mark_is_held(check->mark) || count.has_live_owner || !would_be_alone(check)) {
        pass_first_on(check);
        return stop_waiting(check);
    }
    check->isolated = STAILQ_FIRST(&check->waiting);
    check->has_others = check->listener->consumer.held_count > 1;
    check->alone_until = clock_later(burst->isolates_until, clock_after_ms(BRIEF_ISOLATION_MS));
    if (is_poison(check))
        reject_first(check);
    else
        pass_first_on(check);
    return WAIT_ISOLATION;
}

static bool is_poison_in_pack(const struct crash_check *check) {
    return is_poison(check) && check->isolated->receipt.is_packed;
}

/* The next delivery waits until the broker has deleted the mark, so that its crash cannot count
 * against this one. That also gives an acknowledgement time to get there. The abandoned marks stay
 * until the message `is_done`. */
static enum crash_wait end_isolation(struct crash_check *check, bool is_done) {
    const uint32_t abandoned_slots = crash_mark_count(check->mark).abandoned_slots;
    if (!is_done)
        crash_cleanup_add(&check->cleanup, check->isolated, check->digest, abandoned_slots,
                          is_poison_in_pack(check));
    timer_clear(&loop_of(check)->timers, &check->poll);
    check->isolated = NULL;
    crash_mark_delete(check->mark, is_done ? abandoned_slots : 0);
    return WAIT_DELETION;
}

/* Isolation costs nothing while its handler occupies the only thread that others could run on. */
static enum crash_wait review_isolation(struct crash_check *check) {
    const warren_listener *listener = check->listener;
    const bool is_serial = !listener->workers && !listener->type->is_pulled && !check->is_awaited;
    if (clock_now() < check->alone_until || (is_serial && delivery_is_in_handler(check->isolated)))
        return poll_soon(check);
    return end_isolation(check, false);
}

static void note_isolated_released(struct crash_check *check, bool comes_again) {
    check->wait = end_isolation(check, !comes_again && !is_poison_in_pack(check));
    loop_defer(loop_of(check), &check->advance);
}

/* ---- The waiting deliveries ---- */

static bool may_isolate(const struct burst *burst) {
    return !burst->has_failed && (!burst->has_isolated || clock_now() < burst->isolates_until);
}

/* A program that dies before its first pull must not have that counted against a message. */
static bool must_wait_for_puller(const warren_listener *listener) {
    return listener->type->is_pulled && (!listener->was_pulled || listener->is_paused);
}

static enum crash_wait start_first(struct crash_check *check) {
    const struct burst *burst = &check->burst;
    const struct delivery *first = STAILQ_FIRST(&check->waiting);
    if (first->receipt.may_follow_crash &&
        (must_wait_for_puller(check->listener) || awaits_other_listener(check)))
        return poll_soon(check);
    enum crash_wait wait = WAIT_NOTHING;
    if (first->receipt.may_follow_crash && (burst->must_count || may_isolate(burst)))
        wait = begin_count(check, burst->must_count ? NULL : first);
    if (wait == WAIT_NOTHING)
        pass_first_on(check);
    return wait;
}

/* An isolation goes on for as long as it holds nothing up. */
static bool has_next_step(const struct crash_check *check) {
    if ((check->mark && crash_mark_is_busy(check->mark)) || timer_is_set(&check->poll))
        return false;
    return check->wait == WAIT_ISOLATION ? check->has_others || check->is_awaited
                                         : !crash_check_is_idle(check);
}

static void advance(struct deferred_call *deferred) {
    static enum crash_wait (*const steps[])(struct crash_check *) = {
        [WAIT_NOTHING] = start_first,          [WAIT_WORKER_COUNT] = use_worker_count,
        [WAIT_WORKER_MARK] = keep_worker_mark, [WAIT_MESSAGE_COUNT] = use_message_count,
        [WAIT_MESSAGE_MARK] = begin_isolation, [WAIT_ISOLATION] = review_isolation,
        [WAIT_DELETION] = stop_waiting,
    };
    struct crash_check *check = CONTAINER_OF(deferred, struct crash_check, advance);
    while (has_next_step(check))
        check->wait = steps[check->wait](check);
    check->wants_redeliveries = check->burst.must_count || may_isolate(&check->burst);
    if (crash_check_is_idle(check))
        check->events->idle(check);
}

static void on_poll(struct timer *timer) {
    advance(&CONTAINER_OF(timer, struct crash_check, poll)->advance);
}

void crash_check_note_arrival(struct crash_check *check, const struct delivery *delivery) {
    struct burst *burst = &check->burst;
    if (check->wait == WAIT_ISOLATION && !check->has_others) {
        check->has_others = true;
        loop_defer(loop_of(check), &check->advance);
    }
    if (!delivery->receipt.may_follow_crash)
        return;
    check->redelivery_count++;
    timer_clear(&loop_of(check)->timers, &check->quiet);
    burst->has_returned = false;
    burst->must_count |= (burst->counts < FREE_RECOUNTS && !burst->has_failed) ||
                         clock_now() >= clock_add_ms(burst->counted_at, RECOUNT_INTERVAL_MS);
    if (burst->must_count)
        check->wants_redeliveries = true;
}

void crash_check_add(struct crash_check *check, struct delivery *delivery) {
    if (!delivery_is_recalled(delivery)) {
        delivery_ref(delivery);
        STAILQ_INSERT_TAIL(&check->waiting, delivery, link);
    }
    loop_defer(loop_of(check), &check->advance);
}

void crash_check_note_release(struct crash_check *check, const struct delivery *delivery,
                              bool comes_again) {
    if (delivery == check->isolated)
        note_isolated_released(check, comes_again);
    crash_cleanup_note_release(&check->cleanup, delivery, comes_again);
    check->burst.has_returned |= comes_again;
    if (--check->redelivery_count == 0)
        timer_set(&loop_of(check)->timers, &check->quiet, clock_after_ms(QUIET_MS));
}

/* All that waits is unclaimed, and so recalled. An isolation that has started goes on. */
void crash_check_recall(struct crash_check *check) {
    const struct consumer *consumer = &check->listener->consumer;
    delivery_list_drop_recalled(&check->waiting);
    if (!consumer->channel.is_open)
        crash_cleanup_clear(&check->cleanup); /* Its tags mean nothing on the next channel. */
    if (check->wait != WAIT_ISOLATION)
        check->wait = stop_waiting(check);
    if (consumer->is_closed) {
        end_burst(check);
        deferred_cancel(&check->advance);
    } else {
        loop_defer(loop_of(check), &check->advance);
    }
}

void crash_check_init(struct crash_check *check, warren_listener *listener,
                      const struct crash_check_events *events) {
    check->listener = listener;
    check->events = events;
    STAILQ_INIT(&check->waiting);
    check->poll.expired = on_poll;
    check->quiet.expired = on_quiet;
    check->advance.run = advance;
}
