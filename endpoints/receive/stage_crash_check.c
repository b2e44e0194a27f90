/* Sends a message that keeps crashing its workers to the dead letters. The I/O thread owns it.
 *
 * A classic queue does not count deliveries, and a dead program cannot. So deaths are counted with
 * crash marks, and only for "suspects": redeliveries that this consumer did not cause.
 *
 * - While a listener has suspects, it holds one worker mark, and handles them at full speed.
 * - An abandoned worker mark shows that a worker died with suspects. Then, for a limited time, each
 *   suspect gets a trial: it is handled alone, under a message mark of its own.
 * - A suspect with enough abandoned message marks goes to the dead letters unhandled.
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
    QUIET_MS = 200, /* With no suspect for this long, the worker mark is deleted. */
    /* A later suspect may follow another worker's death, so the worker marks are counted again.
     * That holds deliveries up for a round trip, and so is limited. */
    FREE_RECOUNTS = 8,
    RECOUNT_INTERVAL_MS = 250,
    TRIALS_MS = 2000, /* The time for trials after one death. Each further death multiplies it. */
    TRIALS_GROWTH = 4,
    MOST_TRIALS_GROWTHS = 4,
    ALONE_MS = 1000,       /* How long later deliveries wait for a trial that is slow. */
    LAST_ALONE_MS = 30000, /* The same for the trial that can convict, which must be fair. */
    POLL_MS = 20,
};

/* From the first suspect until there has been none for QUIET_MS. */
struct episode {
    struct crash_mark *worker_mark;
    uint32_t abandoned_slots; /* Among the worker marks. */
    unsigned counts;
    instant counted_at;
    bool must_count;
    bool has_returned; /* A suspect went back to the queue, so the next worker needs the marks. */
    bool is_counting_over;
    instant trials_until;
};

/* What the first waiting delivery waits for. */
enum wait {
    WAIT_NOTHING,
    WAIT_WORKER_COUNT,
    WAIT_WORKER_MARK,
    WAIT_MESSAGE_COUNT,
    WAIT_MESSAGE_MARK,
    WAIT_TRIAL,
    WAIT_DELETION,
};

/* The marks of a convicted part of a pack, which comes again until its whole pack is done. */
struct kept_mark {
    struct crash_mark *mark;
    SLIST_ENTRY(kept_mark) link;
};

struct crash_check {
    struct stage stage;
    struct delivery_list waiting;
    size_t suspect_count; /* That the consumer holds, waiting or not. */
    struct episode episode;
    SLIST_HEAD(, kept_mark) kept;
    enum wait wait;
    struct crash_mark *mark;   /* What the wait is for, or NULL. */
    struct delivery *on_trial; /* During WAIT_TRIAL. */
    instant wait_until;
    struct timer poll;
    struct timer quiet;
    struct deferred_call advance;
};

struct crash_check_state {
    struct crash_mark *mark; /* From the start of its trial until the consumer releases it. */
};

static struct loop *loop_of(const struct crash_check *check) {
    return &check->stage.listener->node->loop;
}

static struct crash_check_state *state_of(const struct crash_check *check,
                                          const struct delivery *delivery) {
    return stage_state(&check->stage, delivery);
}

/* One death is on the worker mark, unless the trials began without one. */
static unsigned marks_to_convict(const struct crash_check *check) {
    const unsigned crashes = check->stage.listener->retry.crashes;
    return crashes > 1 ? crashes - 1 : 1;
}

/* `suspect` is NULL for the worker marks. */
static enum wait begin_count(struct crash_check *check, const struct delivery *suspect) {
    const warren_listener *listener = check->stage.listener;
    char digest[DIGEST_TEXT_SIZE];
    if (digest_text(digest, listener->consumer.queue, suspect ? suspect->arrived : NULL,
                    suspect ? suspect->receipt.part : 0))
        check->mark = crash_mark_new(listener->node, digest,
                                     suspect ? marks_to_convict(check) : UINT_MAX, &check->advance);
    if (!check->mark)
        return WAIT_NOTHING;
    return suspect ? WAIT_MESSAGE_COUNT : WAIT_WORKER_COUNT;
}

static enum wait stop_waiting(struct crash_check *check) {
    crash_mark_free(check->mark);
    check->mark = NULL;
    check->on_trial = NULL;
    timer_clear(&loop_of(check)->timers, &check->poll);
    return WAIT_NOTHING;
}

static void pass_first_on(struct crash_check *check) {
    struct delivery *delivery = delivery_list_pop(&check->waiting);
    pipeline_continue(&check->stage, delivery);
    delivery_release(delivery);
}

/* ---- The worker mark ---- */

static void allow_trials(struct episode *episode, unsigned deaths) {
    unsigned duration_ms = TRIALS_MS;
    for (unsigned i = 1; i < deaths && i <= MOST_TRIALS_GROWTHS; i++)
        duration_ms *= TRIALS_GROWTH;
    episode->trials_until = clock_after_ms(duration_ms);
    episode->is_counting_over = true;
}

static enum wait use_worker_count(struct crash_check *check) {
    struct episode *episode = &check->episode;
    const struct crash_count count = crash_mark_count(check->mark);
    episode->must_count = false;
    episode->counts++;
    episode->counted_at = clock_now();
    episode->abandoned_slots = count.abandoned_slots;
    if (count.has_failed)
        episode->is_counting_over = true;
    else if (count.abandoned || check->stage.listener->retry.crashes == 1)
        allow_trials(episode, count.abandoned);
    if (episode->worker_mark && crash_mark_is_held(episode->worker_mark))
        return stop_waiting(check);
    crash_mark_take(check->mark);
    return WAIT_WORKER_MARK;
}

static enum wait keep_worker_mark(struct crash_check *check) {
    crash_mark_free(check->episode.worker_mark);
    check->episode.worker_mark = check->mark;
    check->mark = NULL;
    return WAIT_NOTHING;
}

static void delete_marks(struct crash_mark *mark, uint32_t abandoned_slots) {
    if (mark)
        crash_mark_delete(mark, abandoned_slots);
    crash_mark_free(mark);
}

static void end_episode(struct crash_check *check) {
    const struct episode *episode = &check->episode;
    delete_marks(episode->worker_mark, episode->has_returned ? 0 : episode->abandoned_slots);
    for (struct kept_mark *kept = NULL; (kept = SLIST_FIRST(&check->kept));) {
        SLIST_REMOVE_HEAD(&check->kept, link);
        delete_marks(kept->mark,
                     episode->has_returned ? 0 : crash_mark_count(kept->mark).abandoned_slots);
        free(kept);
    }
    check->episode = (struct episode){0};
    timer_clear(&loop_of(check)->timers, &check->quiet);
}

static void on_quiet(struct timer *timer) {
    end_episode(CONTAINER_OF(timer, struct crash_check, quiet));
}

/* ---- Trials ---- */

static bool is_last_trial(const struct crash_check *check, const struct crash_mark *mark) {
    return crash_mark_count(mark).abandoned + 1 == marks_to_convict(check);
}

static bool is_convicted(const struct crash_check *check, const struct crash_mark *mark) {
    return crash_mark_count(mark).abandoned >= marks_to_convict(check);
}

static bool has_unsettled_work(const struct crash_check *check) {
    const struct receipt *receipt = NULL;
    TAILQ_FOREACH(receipt, &check->stage.listener->consumer.held, link) {
        if (receipt->claim == CLAIM_TAKEN && !receipt->pending)
            return true;
    }
    return false;
}

static void poll_soon(struct crash_check *check) {
    timer_set(&loop_of(check)->timers, &check->poll, clock_after_ms(POLL_MS));
}

/* With a live mark, an equal message is on trial elsewhere. If both were marked, the end of one
 * machine could count as several deaths. */
static enum wait use_message_count(struct crash_check *check) {
    if (is_last_trial(check, check->mark) && has_unsettled_work(check) &&
        clock_now() < check->wait_until) {
        poll_soon(check);
        return WAIT_MESSAGE_COUNT;
    }
    if (!crash_mark_count(check->mark).has_live_owner)
        crash_mark_take(check->mark);
    return WAIT_MESSAGE_MARK;
}

static void convict_first(struct crash_check *check) {
    struct delivery *delivery = delivery_list_pop(&check->waiting);
    if (delivery_claim(delivery))
        settle_as_dead(delivery, CODE_INTERNAL, "crashed",
                       "its worker died while handling it, several times");
    delivery_release(delivery);
}

static enum wait begin_trial(struct crash_check *check) {
    struct crash_mark *mark = check->mark;
    if (!crash_mark_is_held(mark) || crash_mark_count(mark).has_live_owner) {
        if (crash_mark_count(mark).has_failed)
            check->episode.trials_until = 0;
        pass_first_on(check);
        return stop_waiting(check);
    }
    check->on_trial = STAILQ_FIRST(&check->waiting);
    state_of(check, check->on_trial)->mark = mark;
    check->mark = NULL;
    check->wait_until = clock_after_ms(is_last_trial(check, mark) ? LAST_ALONE_MS : ALONE_MS);
    if (is_convicted(check, mark))
        convict_first(check);
    else
        pass_first_on(check);
    return WAIT_TRIAL;
}

/* While its handler occupies the control thread, later deliveries would gain nothing, and could
 * crash the worker before its acknowledgement has left. */
static enum wait review_trial(struct crash_check *check) {
    const warren_listener *listener = check->stage.listener;
    const struct delivery *delivery = check->on_trial;
    const bool is_serial = !listener->workers && !listener->type->is_pulled;
    if (clock_now() < check->wait_until || (is_serial && delivery_is_in_handler(delivery))) {
        poll_soon(check);
        return WAIT_TRIAL;
    }
    /* It has not even started, so a death from now on must not convict it. */
    struct crash_check_state *state = state_of(check, delivery);
    if (is_last_trial(check, state->mark) && delivery->receipt.claim != CLAIM_TAKEN) {
        crash_mark_free(state->mark);
        state->mark = NULL;
    }
    return stop_waiting(check);
}

static bool keep_until_pack_is_done(struct crash_check *check, struct crash_mark *mark) {
    struct kept_mark *kept = malloc(sizeof *kept);
    if (!kept)
        return false;
    kept->mark = mark;
    SLIST_INSERT_HEAD(&check->kept, kept, link);
    return true;
}

/* The worker has outlived the delivery. The next one waits until the broker has deleted the mark,
 * which also gives the acknowledgement time to get there. */
static void end_trial(struct crash_check *check, struct delivery *delivery, bool comes_again) {
    struct crash_mark *mark = state_of(check, delivery)->mark;
    if (is_convicted(check, mark) && delivery->receipt.is_packed &&
        keep_until_pack_is_done(check, mark))
        mark = NULL;
    else
        crash_mark_delete(mark, comes_again ? 0 : crash_mark_count(mark).abandoned_slots);
    if (delivery != check->on_trial) {
        crash_mark_free(mark);
        return;
    }
    stop_waiting(check);
    check->mark = mark;
    check->wait = WAIT_DELETION;
    loop_defer(loop_of(check), &check->advance);
}

/* ---- The waiting deliveries ---- */

static enum wait start_first(struct crash_check *check) {
    const struct delivery *first = STAILQ_FIRST(&check->waiting);
    enum wait wait = WAIT_NOTHING;
    if (first->receipt.may_follow_crash && check->episode.must_count) {
        wait = begin_count(check, NULL);
    } else if (first->receipt.may_follow_crash && clock_now() < check->episode.trials_until) {
        check->wait_until = clock_after_ms(LAST_ALONE_MS);
        wait = begin_count(check, first);
    }
    if (wait == WAIT_NOTHING)
        pass_first_on(check);
    return wait;
}

static void advance(struct deferred_call *deferred) {
    static enum wait (*const steps[])(struct crash_check *) = {
        [WAIT_NOTHING] = start_first,          [WAIT_WORKER_COUNT] = use_worker_count,
        [WAIT_WORKER_MARK] = keep_worker_mark, [WAIT_MESSAGE_COUNT] = use_message_count,
        [WAIT_MESSAGE_MARK] = begin_trial,     [WAIT_TRIAL] = review_trial,
        [WAIT_DELETION] = stop_waiting,
    };
    struct crash_check *check = CONTAINER_OF(deferred, struct crash_check, advance);
    while (!(check->mark && crash_mark_is_busy(check->mark)) && !timer_is_set(&check->poll) &&
           (check->wait != WAIT_NOTHING || !STAILQ_EMPTY(&check->waiting)))
        check->wait = steps[check->wait](check);
}

static void on_poll(struct timer *timer) {
    advance(&CONTAINER_OF(timer, struct crash_check, poll)->advance);
}

static void note_suspect(struct crash_check *check) {
    struct episode *episode = &check->episode;
    check->suspect_count++;
    timer_clear(&loop_of(check)->timers, &check->quiet);
    episode->has_returned = false;
    const bool has_lost_mark = episode->worker_mark && !crash_mark_is_held(episode->worker_mark);
    episode->must_count |= (!episode->is_counting_over || has_lost_mark) &&
                           ((episode->counts < FREE_RECOUNTS && !episode->is_counting_over) ||
                            clock_now() >= clock_add_ms(episode->counted_at, RECOUNT_INTERVAL_MS));
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    struct crash_check *check = (struct crash_check *)stage;
    if (!delivery->receipt.may_follow_crash &&
        (!delivery->receipt.tag || (check->wait == WAIT_NOTHING && STAILQ_EMPTY(&check->waiting))))
        return true;
    if (delivery->receipt.may_follow_crash)
        note_suspect(check);
    delivery_ref(delivery);
    STAILQ_INSERT_TAIL(&check->waiting, delivery, link);
    loop_defer(loop_of(check), &check->advance);
    return false;
}

static void released(struct stage *stage, struct delivery *delivery, bool comes_again) {
    struct crash_check *check = (struct crash_check *)stage;
    if (!delivery->receipt.may_follow_crash)
        return;
    if (state_of(check, delivery)->mark)
        end_trial(check, delivery, comes_again);
    check->episode.has_returned |= comes_again;
    if (--check->suspect_count == 0)
        timer_set(&loop_of(check)->timers, &check->quiet, clock_after_ms(QUIET_MS));
}

/* All that waits is unclaimed, and so recalled. A trial that has started goes on. */
static void recall(struct stage *stage) {
    struct crash_check *check = (struct crash_check *)stage;
    delivery_list_drop_recalled(&check->waiting);
    if (check->wait != WAIT_TRIAL)
        check->wait = stop_waiting(check);
    if (stage->listener->consumer.is_closed) {
        end_episode(check);
        deferred_cancel(&check->advance);
    }
}

bool stage_crash_check_add(warren_listener *listener, warren_error *error) {
    static const struct stage_type type = {
        .position = STAGE_CRASH_CHECK,
        .size = sizeof(struct crash_check),
        .state_size = sizeof(struct crash_check_state),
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
