/* Sends a message that keeps crashing its workers to the dead letters. The I/O thread owns it.
 *
 * A classic queue does not count deliveries, and a dead program cannot. So deaths are counted with
 * crash marks. Here a "redelivery" is one that this consumer did not cause; no other is checked.
 *
 * - To isolate a redelivery is to handle it alone, under a message mark of its own. One with enough
 *   abandoned message marks is poison, and goes to the dead letters unhandled.
 * - Isolation holds other deliveries up. So normally only the first of a burst of redeliveries is
 *   isolated, and briefly. The rest run at full speed, under one worker mark.
 * - An abandoned worker mark shows that a worker died during a burst. Only then is there time to
 *   isolate each one, and more time after each such death.
 *
 * docs/retries.md says what this promises. */
#include "endpoints/receive/stage_crash_check.h"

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
    ISOLATION_MS = 2000, /* After one death. Each further death multiplies it. */
    ISOLATION_GROWTH = 4,
    MOST_GROWTHS = 6,
    POLL_MS = 20,
};

/* From the first redelivery until there has been none for QUIET_MS. */
struct burst {
    struct crash_mark *worker_mark;
    uint32_t abandoned_slots; /* Among the worker marks. */
    unsigned counts;
    instant counted_at;
    bool must_count;
    bool
        has_returned; /* A redelivery went back to the queue, so the next worker needs the marks. */
    bool has_failed;  /* The broker did not help with the last count. */
    unsigned deaths;  /* That `isolates_until` allows for. */
    instant isolates_until;
    bool has_isolated;
};

/* What the first waiting delivery waits for. */
enum wait {
    WAIT_NOTHING,
    WAIT_WORKER_COUNT,
    WAIT_WORKER_MARK,
    WAIT_MESSAGE_COUNT,
    WAIT_MESSAGE_MARK,
    WAIT_ISOLATION,
    WAIT_DELETION,
};

/* The marks of a poison part of a pack, which comes again until its whole pack is done. */
struct kept_mark {
    struct crash_mark *mark;
    uint64_t tag;
    SLIST_ENTRY(kept_mark) link;
};

struct crash_check {
    struct stage stage;
    struct delivery_list waiting;
    size_t redelivery_count; /* That the consumer holds, waiting or not. */
    struct burst burst;
    SLIST_HEAD(, kept_mark) kept;
    enum wait wait;
    struct crash_mark *mark;   /* What the wait is for, or NULL. */
    struct delivery *isolated; /* During WAIT_ISOLATION. */

    bool is_awaited; /* By another listener, while this one is `isolating`. */
    instant alone_until;
    struct timer poll;
    struct timer quiet;
    struct deferred_call advance;
};

/* A poison message kills the whole program. So once a worker has died, only one listener of a node
 * isolates at a time, and the others hold their redeliveries. Each node has its own I/O thread. */
static _Thread_local struct crash_check *isolating;

static struct loop *loop_of(const struct crash_check *check) {
    return &check->stage.listener->node->loop;
}

/* `redelivery` is NULL for the worker marks. */
static enum wait begin_count(struct crash_check *check, const struct delivery *redelivery) {
    const warren_listener *listener = check->stage.listener;
    char digest[DIGEST_TEXT_SIZE];
    if (digest_text(digest, listener->consumer.queue, redelivery ? redelivery->arrived : NULL,
                    redelivery ? redelivery->receipt.part : 0))
        check->mark =
            crash_mark_new(listener->node, digest, redelivery ? listener->retry.crashes : UINT_MAX,
                           &check->advance);
    if (!check->mark)
        return WAIT_NOTHING;
    return redelivery ? WAIT_MESSAGE_COUNT : WAIT_WORKER_COUNT;
}

static enum wait stop_waiting(struct crash_check *check) {
    crash_mark_free(check->mark);
    check->mark = NULL;
    check->isolated = NULL;
    check->is_awaited = false;
    if (isolating == check)
        isolating = NULL;
    timer_clear(&loop_of(check)->timers, &check->poll);
    return WAIT_NOTHING;
}

static void pass_first_on(struct crash_check *check) {
    struct delivery *delivery = delivery_list_pop(&check->waiting);
    pipeline_continue(&check->stage, delivery);
    delivery_release(delivery);
}

/* ---- The worker mark ---- */

static void allow_isolation(struct burst *burst, unsigned deaths) {
    if (deaths <= burst->deaths)
        return;
    unsigned duration_ms = ISOLATION_MS;
    for (unsigned i = 1; i < deaths && i <= MOST_GROWTHS; i++)
        duration_ms *= ISOLATION_GROWTH;
    burst->deaths = deaths;
    burst->isolates_until = clock_after_ms(duration_ms);
}

static enum wait use_worker_count(struct crash_check *check) {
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

static enum wait keep_worker_mark(struct crash_check *check) {
    crash_mark_free(check->burst.worker_mark);
    check->burst.worker_mark = check->mark;
    check->mark = NULL;
    return WAIT_NOTHING;
}

/* Of the packs that the consumer no longer holds. If a pack comes again, its marks must stay. */
static void free_kept_marks(struct crash_check *check, bool comes_again) {
    const struct unpacker *unpacker = &check->stage.listener->consumer.unpacker;
    for (struct kept_mark **link = &SLIST_FIRST(&check->kept), *kept = NULL; (kept = *link);) {
        if (!comes_again && unpacker_holds(unpacker, kept->tag)) {
            link = &SLIST_NEXT(kept, link);
            continue;
        }
        *link = SLIST_NEXT(kept, link);
        if (!comes_again)
            crash_mark_delete(kept->mark, crash_mark_count(kept->mark).abandoned_slots);
        crash_mark_free(kept->mark);
        free(kept);
    }
}

static void end_burst(struct crash_check *check) {
    const struct burst *burst = &check->burst;
    if (burst->worker_mark && !burst->has_returned && !burst->has_failed)
        crash_mark_free_with_abandoned(burst->worker_mark, burst->abandoned_slots);
    else
        crash_mark_free(burst->worker_mark);
    free_kept_marks(check, true);
    check->burst = (struct burst){0};
    timer_clear(&loop_of(check)->timers, &check->quiet);
}

static void on_quiet(struct timer *timer) {
    end_burst(CONTAINER_OF(timer, struct crash_check, quiet));
}

/* ---- Isolating ---- */

static bool is_poison(const struct crash_check *check) {
    return crash_mark_count(check->mark).abandoned >= check->stage.listener->retry.crashes;
}

static bool would_be_alone(const struct crash_check *check) {
    return is_poison(check) || !consumer_has_claimed(&check->stage.listener->consumer);
}

static enum wait poll_soon(struct crash_check *check) {
    timer_set(&loop_of(check)->timers, &check->poll, clock_after_ms(POLL_MS));
    return check->wait;
}

static bool awaits_other_listener(struct crash_check *check) {
    if (!isolating || isolating == check)
        return false;
    isolating->is_awaited = true;
    loop_defer(loop_of(check), &isolating->advance);
    return true;
}

/* With a live mark, an equal message is isolated elsewhere. If both were marked, the end of one
 * machine could count as several deaths. */
static enum wait use_message_count(struct crash_check *check) {
    const struct crash_count count = crash_mark_count(check->mark);
    allow_isolation(&check->burst, count.abandoned);
    if (awaits_other_listener(check) ||
        (!would_be_alone(check) && clock_now() < check->burst.isolates_until))
        return poll_soon(check);
    if (check->burst.deaths)
        isolating = check;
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

static enum wait begin_isolation(struct crash_check *check) {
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
    check->alone_until = clock_later(burst->isolates_until, clock_after_ms(BRIEF_ISOLATION_MS));
    if (is_poison(check))
        reject_first(check);
    else
        pass_first_on(check);
    return WAIT_ISOLATION;
}

/* The next delivery waits until the broker has deleted the mark, so that its crash cannot count
 * against this one. That also gives an acknowledgement time to get there. */
static enum wait end_isolation(struct crash_check *check, bool was_survived) {
    timer_clear(&loop_of(check)->timers, &check->poll);
    check->isolated = NULL;
    crash_mark_delete(check->mark,
                      was_survived ? crash_mark_count(check->mark).abandoned_slots : 0);
    return WAIT_DELETION;
}

/* Isolation costs nothing while its handler occupies the only thread that others could run on. */
static enum wait review_isolation(struct crash_check *check) {
    const warren_listener *listener = check->stage.listener;
    const bool is_serial = !listener->workers && !listener->type->is_pulled && !check->is_awaited;
    if (clock_now() < check->alone_until || (is_serial && delivery_is_in_handler(check->isolated)))
        return poll_soon(check);
    return end_isolation(check, false);
}

static bool keep_mark_until_pack_is_done(struct crash_check *check) {
    struct kept_mark *kept = malloc(sizeof *kept);
    if (!kept)
        return false;
    kept->mark = check->mark;
    kept->tag = check->isolated->receipt.tag;
    check->mark = NULL;
    SLIST_INSERT_HEAD(&check->kept, kept, link);
    return true;
}

static void note_isolated_released(struct crash_check *check, bool comes_again) {
    const bool is_kept = is_poison(check) && check->isolated->receipt.is_packed &&
                         keep_mark_until_pack_is_done(check);
    check->wait = is_kept ? stop_waiting(check) : end_isolation(check, !comes_again);
    loop_defer(loop_of(check), &check->advance);
}

/* ---- The waiting deliveries ---- */

static enum wait start_first(struct crash_check *check) {
    const struct burst *burst = &check->burst;
    const struct delivery *first = STAILQ_FIRST(&check->waiting);
    const bool may_isolate =
        !burst->has_failed && (!burst->has_isolated || clock_now() < burst->isolates_until);
    if (first->receipt.may_follow_crash && awaits_other_listener(check))
        return poll_soon(check);
    enum wait wait = WAIT_NOTHING;
    if (first->receipt.may_follow_crash && (burst->must_count || may_isolate))
        wait = begin_count(check, burst->must_count ? NULL : first);
    if (wait == WAIT_NOTHING)
        pass_first_on(check);
    return wait;
}

static void advance(struct deferred_call *deferred) {
    static enum wait (*const steps[])(struct crash_check *) = {
        [WAIT_NOTHING] = start_first,          [WAIT_WORKER_COUNT] = use_worker_count,
        [WAIT_WORKER_MARK] = keep_worker_mark, [WAIT_MESSAGE_COUNT] = use_message_count,
        [WAIT_MESSAGE_MARK] = begin_isolation, [WAIT_ISOLATION] = review_isolation,
        [WAIT_DELETION] = stop_waiting,
    };
    struct crash_check *check = CONTAINER_OF(deferred, struct crash_check, advance);
    /* With nothing waiting, no step is urgent. In particular, an isolation can go on. */
    while (!(check->mark && crash_mark_is_busy(check->mark)) && !timer_is_set(&check->poll) &&
           (!STAILQ_EMPTY(&check->waiting) || check->is_awaited || check->wait == WAIT_DELETION))
        check->wait = steps[check->wait](check);
}

static void on_poll(struct timer *timer) {
    advance(&CONTAINER_OF(timer, struct crash_check, poll)->advance);
}

static void note_redelivery(struct crash_check *check) {
    struct burst *burst = &check->burst;
    check->redelivery_count++;
    timer_clear(&loop_of(check)->timers, &check->quiet);
    burst->has_returned = false;
    burst->must_count |= (burst->counts < FREE_RECOUNTS && !burst->has_failed) ||
                         clock_now() >= clock_add_ms(burst->counted_at, RECOUNT_INTERVAL_MS);
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    struct crash_check *check = (struct crash_check *)stage;
    if (!delivery->receipt.may_follow_crash &&
        (!delivery->receipt.tag || (check->wait == WAIT_NOTHING && STAILQ_EMPTY(&check->waiting))))
        return true;
    if (delivery->receipt.may_follow_crash)
        note_redelivery(check);
    delivery_ref(delivery);
    STAILQ_INSERT_TAIL(&check->waiting, delivery, link);
    loop_defer(loop_of(check), &check->advance);
    return false;
}

static void released(struct stage *stage, struct delivery *delivery, bool comes_again) {
    struct crash_check *check = (struct crash_check *)stage;
    if (!delivery->receipt.may_follow_crash)
        return;
    if (delivery == check->isolated)
        note_isolated_released(check, comes_again);
    if (!comes_again)
        free_kept_marks(check, false);
    check->burst.has_returned |= comes_again;
    if (--check->redelivery_count == 0)
        timer_set(&loop_of(check)->timers, &check->quiet, clock_after_ms(QUIET_MS));
}

/* All that waits is unclaimed, and so recalled. An isolation that has started goes on. */
static void recall(struct stage *stage) {
    struct crash_check *check = (struct crash_check *)stage;
    delivery_list_drop_recalled(&check->waiting);
    if (!stage->listener->consumer.channel.is_open)
        free_kept_marks(check, true); /* Their tags mean nothing on the next channel. */
    if (check->wait != WAIT_ISOLATION)
        check->wait = stop_waiting(check);
    if (stage->listener->consumer.is_closed) {
        end_burst(check);
        deferred_cancel(&check->advance);
    }
}

bool stage_crash_check_add(warren_listener *listener, warren_error *error) {
    static const struct stage_type type = {
        .position = STAGE_CRASH_CHECK,
        .size = sizeof(struct crash_check),
        .offer = offer,
        .recall = recall,
        .released = released,
    };
    struct crash_check *check = pipeline_add(listener, &type, error);
    if (!check)
        return false;
    STAILQ_INIT(&check->waiting);
    check->poll.expired = on_poll;
    check->quiet.expired = on_quiet;
    check->advance.run = advance;
    return true;
}
