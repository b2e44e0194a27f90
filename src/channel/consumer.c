/* The life of a consumer and of its channel. The I/O thread owns it. */
#include "channel/consumer.h"

#include "channel/broker_error.h"
#include "channel/origin.h"
#include "channel/queue_type.h"
#include "core/container.h"
#include "core/error.h"

#include <string.h>

enum { PRIVATE_DIGITS = 16 };

static struct consumer *consumer_of(struct channel *channel) {
    return CONTAINER_OF(channel, struct consumer, channel);
}

/* ---- The channel's life ---- */

static void on_opened(struct channel *channel) {
    struct consumer *consumer = consumer_of(channel);
    const uint64_t generation = channel->connection->generation;
    if (consumer->renames_queue && consumer->generation && consumer->generation != generation)
        consumer_rename(consumer);
    if (!consumer->resumes || consumer->generation != generation)
        consumer_rewind_declarations(consumer);
    consumer->resumes = false;
    consumer->generation = generation;
    consumer_advance(consumer);
}

static void on_answered(struct channel *channel, const struct answer *answer) {
    consumer_note_answer(consumer_of(channel), answer);
}

/* After a change of prefetch, the broker does not count what the owner already holds. */
static bool goes_to_unpacker(const struct consumer *consumer, const struct arrival *arrival) {
    const bool is_full = consumer_is_full(consumer);
    return unpacker_wants(&consumer->unpacker, arrival, is_full) ||
           (is_full && consumer->pack_share.has_resized) || consumer->pack_share.is_filling;
}

static void on_delivered(struct channel *channel, const struct arrival *arrival) {
    struct consumer *consumer = consumer_of(channel);
    redeliveries_note_arrival(&consumer->redeliveries, arrival);
    struct arrival restored = *arrival;
    restored.route = origin_read(arrival);
    restored.is_rerouted = restored.route.key != arrival->route.key &&
                           strcmp(restored.route.key, arrival->route.key) != 0;
    const bool needs_copy =
        consumer->delivery_limit.applies && delivery_limit_note_arrival(consumer, &restored);
    if (!byte_limit_admit(consumer, &restored)) {
        consumer->was_saturated = true;
        return;
    }
    if (!wait_limit_admit(consumer, arrival))
        return;
    if (consumer->adaptive.is_enabled && consumer_may_resize(consumer))
        adaptive_prefetch_note_arrival(consumer, arrival->tag);
    if (is_pack(arrival->message) || pack_share_is_active(&consumer->pack_share))
        pack_share_note_arrival(consumer);
    if (needs_copy)
        unpacker_replace(consumer, &restored);
    else if (goes_to_unpacker(consumer, arrival))
        unpacker_add(consumer, &restored);
    else
        consumer->events->arrived(consumer, &restored);
}

static void on_cancelled(struct channel *channel) {
    struct consumer *consumer = consumer_of(channel);
    consumer->was_cancelled = consumer->lost_queue = true;
    consumer_timeout_note_cancel(consumer);
    consumer_advance(consumer);
}

static void fail_changes(struct consumer *consumer, const char *reason) {
    warren_error closed;
    error_set(&closed, WARREN_CLOSED, "%s", reason);
    while (!TAILQ_EMPTY(&consumer->declarations.changes))
        declaration_run_fail_change(&consumer->run, &closed);
}

static void finish_closing(struct consumer *consumer) {
    fail_changes(consumer, "the listener was closed first");
    restorer_stop(&consumer->restorer);
    channel_claim_remove(consumer->channel.connection->channel_limit, &consumer->claim);
    consumer_clear_problem(consumer);
    unacked_reset(consumer);
    declarations_clear(&consumer->declarations);
    consumer->is_closed = true;
    publish_then_ack_close(consumer);
    pack_progress_clear(&consumer->unpacker.progress);
    timer_clear(consumer_timers(consumer), &consumer->timer);
    channel_close(&consumer->channel);
    if (consumer->events->closed)
        consumer->events->closed(consumer);
}

/* The broker may confirm a new stream's declaration a moment before its replica runs. */
static bool awaits_replica(struct consumer *consumer, const warren_error *error) {
    enum { TRIES = 10, PAUSE_MS = 100 };
    if (!error || !broker_error_is_missing_replica(error) || consumer->replica_waits == TRIES)
        return false;
    consumer->replica_waits++;
    timer_set(consumer_timers(consumer), &consumer->timer, clock_after_ms(PAUSE_MS));
    return true;
}

static void repair_later(struct consumer *consumer, const warren_error *error) {
    if (consumer->ready_since && backoff_was_steady(consumer->ready_since))
        consumer->failures = consumer->replica_waits = 0;
    consumer->ready_since = 0;
    if (awaits_replica(consumer, error))
        return;
    const struct backoff backoff = consumer->channel.connection->settings->backoff;
    timer_set(consumer_timers(consumer), &consumer->timer,
              consumer->is_optional && error && broker_error_is_denial(error)
                  ? clock_after_ms(broker_error_denial_pause_ms(consumer->failures))
                  : backoff_jittered_deadline(backoff, consumer->failures));
    consumer->failures++;
    if (error)
        consumer_report_interruption(consumer, error);
}

/* For an expected end of the channel: no delay, no report, and no declaration is repeated. */
static void resume_at_once(struct consumer *consumer) {
    warren_error error;
    consumer->resumes = channel_reopen(&consumer->channel, &error);
    if (!consumer->resumes)
        repair_later(consumer, &error);
}

/* Returns whether the consumer can go on without the declaration that the broker has refused. */
static bool skip_refused(struct consumer *consumer, const warren_error *error) {
    struct declaration *refused = declaration_run_next(&consumer->run);
    const struct command command = refused->command;
    const bool is_change = refused->state == DECLARATION_NEW;
    const bool is_kept = !is_change || refused->is_promised;
    if (is_change)
        declaration_run_fail_change(&consumer->run, error);
    if (!consumer->skips_refused || command.kind == COMMAND_DECLARE_QUEUE)
        return false;
    if (!is_change)
        declaration_run_set_aside(&consumer->run, refused, error);
    if (is_kept)
        restorer_note_refusal(&consumer->restorer, &command, error);
    if (is_kept && consumer->events->refused)
        consumer->events->refused(consumer, error);
    return true;
}

static bool note_type(struct consumer *consumer, const warren_error *error) {
    if (!delivery_limit_note_type(consumer, error))
        return false;
    consumer->may_not_be_classic = TAILQ_FIRST(&consumer->declarations.kept)->command.passive &&
                                   queue_type_from_error(error) != QUEUE_TYPE_CLASSIC;
    if (consumer->delivery_limit.is_quorum && consumer->cancel_guard.may_ask) {
        consumer->cancel_guard.may_ask = false; /* Only a classic queue can be auto-delete. */
        cancel_guard_conclude(consumer, false);
    }
    return true;
}

/* The other consumer may be this one's own, on a connection that the broker still thinks alive. */
static void explain_exclusive_use(const struct consumer *consumer, warren_error *error) {
    if (consumer->is_exclusive)
        error_set(error, WARREN_CONFLICT,
                  "an exclusive consumer must be the only one, and the queue \"%s\" is in use",
                  consumer->queue);
    error->retryable = true;
}

/* Returns true if the refused declaration only has to be sent again, and may reword `error`. */
static bool review_refusal(struct consumer *consumer, warren_error *error) {
    if (consumer->asked == ASKED_CONSUME && broker_error_is_exclusive_use(error))
        explain_exclusive_use(consumer, error);
    return consumer->asked == ASKED_DECLARATIONS &&
           declaration_run_retry(&consumer->run, consumer->channel.connection, error);
}

static bool expects_refusal(struct consumer *consumer, const warren_error *error) {
    if ((consumer->asked == ASKED_TYPE || consumer->asked == ASKED_AUTO_DELETE) &&
        fatal_declarations_is_lost_refusal(error)) {
        consumer_forgo_answer(consumer, consumer->asked);
        return true;
    }
    if (consumer->asked == ASKED_TYPE)
        return note_type(consumer, error);
    if (consumer->asked == ASKED_AUTO_DELETE)
        return cancel_guard_note_refusal(consumer, error);
    return consumer->asked == ASKED_DECLARATIONS && skip_refused(consumer, error) &&
           !consumer->was_cancelled;
}

static void on_ended(struct channel *channel, const warren_error *error) {
    struct consumer *consumer = consumer_of(channel);
    const bool is_lost = channel->state == CHANNEL_RECOVERING;
    publish_then_ack_note_end(consumer, error, is_lost);
    consumer_timeout_end_channel(consumer, error, is_lost);
    unacked_reset(consumer);
    wait_limit_reset(consumer);
    adaptive_prefetch_reset(consumer);
    pack_share_reset(consumer);
    byte_limit_reset(consumer);
    delivery_limit_reset(&consumer->delivery_limit);
    return_check_reset(consumer);
    if (cancel_timing_reset(consumer))
        consumer_begin_pause(consumer);
    consumer->redeliveries = (struct redeliveries){0};
    /* The end will have moved on by the time it is back. */
    if (consumer_follows_the_end(consumer) && consumer->began_at)
        consumer->start = (struct stream_start){START_TIME, consumer->began_at};

    /* An auto-delete queue goes with its last consumer, and its bindings with it. */
    consumer->lost_queue |= consumer->is_consuming && consumer->cancel_guard.forbids;

    /* The same question would close the next connection too. */
    if (is_lost && broker_error_is_connection_error(error))
        consumer_forgo_answer(consumer, consumer->asked);

    warren_error refusal;
    bool must_retry = false;
    if (error && channel->refused_command) {
        refusal = *error;
        error = &refusal;
        must_retry = review_refusal(consumer, &refusal);
    }
    declaration_run_interrupt(&consumer->run);
    const bool can_resume = must_retry ? !consumer->was_cancelled
                                       : error == &refusal && expects_refusal(consumer, error);
    consumer->resumes = false;
    consumer->asked = ASKED_NOTHING;
    consumer->has_prefetch = consumer->is_consuming = false;
    consumer->was_cancelled = consumer->must_hand_back = false;

    if (consumer->want == WANT_CLOSED) {
        finish_closing(consumer);
    } else if (is_lost) {
        consumer_note_not_restored(consumer);
        consumer->events->interrupted(consumer, error, true);
    } else if (can_resume) {
        resume_at_once(consumer);
    } else {
        repair_later(consumer, error);
    }
}

static void on_claim_refused(struct channel_claim *claim, const warren_error *error) {
    consumer_report_interruption(CONTAINER_OF(claim, struct consumer, claim), error);
}

static void on_timer(struct timer *timer) {
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, timer);
    if (consumer->want != WANT_CLOSED) {
        consumer_start(consumer);
    } else if (clock_now() < consumer->confirm_deadline) {
        timer_set(consumer_timers(consumer), timer, consumer->confirm_deadline);
        consumer_hand_back(consumer, true);
    } else {
        channel_abort(&consumer->channel);
    }
}

/* ---- What the owner wants ---- */

void consumer_init(struct consumer *consumer, struct connection *connection,
                   const struct consumer_events *events) {
    static const struct channel_events channel_events = {
        .opened = on_opened,
        .ended = on_ended,
        .answered = on_answered,
        .delivered = on_delivered,
        .cancelled = on_cancelled,
    };
    *consumer = (struct consumer){.events = events, .timer.expired = on_timer};
    declarations_init(&consumer->declarations);
    declaration_run_init(&consumer->run, &consumer->declarations, consumer->queue);
    restorer_init(&consumer->restorer, connection, &consumer->declarations, consumer->queue);
    TAILQ_INIT(&consumer->held);
    unpacker_init(&consumer->unpacker);
    publish_then_ack_init(&consumer->outgoing);
    channel_init(&consumer->channel, connection, CHANNEL_RECEIVING, &channel_events);
    consumer->claim.refused = on_claim_refused;
    consumer->channel.claim = &consumer->claim;
}

bool consumer_name_privately(struct consumer *consumer, const char *prefix, warren_error *error) {
    if (!name_format(consumer->queue, "queue name", error, "%s.%0*d", prefix, PRIVATE_DIGITS, 0))
        return false;
    consumer_rename(consumer);
    return true;
}

void consumer_rename(struct consumer *consumer) {
    text_random_hex(consumer->queue + strlen(consumer->queue) - PRIVATE_DIGITS, PRIVATE_DIGITS + 1);
}

void consumer_start(struct consumer *consumer) {
    warren_error error;
    if (!channel_open(&consumer->channel, &error))
        repair_later(consumer, &error);
    else if (!connection_is_up(consumer->channel.connection) && !consumer->problem.error)
        consumer_note_not_restored(consumer);
}

void consumer_pause(struct consumer *consumer, bool paused) {
    consumer->wait_limit.is_paused = paused;
    if (consumer->want > WANT_PAUSED || (paused && !consumer_may_pause(consumer)))
        return;
    const bool is_deferred = cancel_timing_defers_pause(consumer, paused);
    if (!paused)
        consumer->want = WANT_CONSUMING;
    else if (!is_deferred)
        consumer_begin_pause(consumer);
    consumer_advance(consumer);
    unpacker_review(consumer);
}

void consumer_stop(struct consumer *consumer) {
    if (consumer->want < WANT_STOPPED)
        consumer->want = WANT_STOPPED;
    consumer_clear_problem(consumer);
    consumer->must_hand_back = true;
    consumer_advance(consumer);
}

void consumer_close(struct consumer *consumer, instant deadline) {
    struct channel *channel = &consumer->channel;
    if (consumer->want == WANT_CLOSED)
        return;
    consumer->want = WANT_CLOSED;
    consumer->drain_deadline = deadline;
    timer_clear(consumer_timers(consumer), &consumer->timer);
    if (channel->state == CHANNEL_CLOSED && consumer->deletes_queue &&
        connection_is_up(channel->connection))
        channel_open(channel, NULL);
    if (channel->number == 0)
        finish_closing(consumer);
    else
        consumer_stop(consumer);
}

void consumer_hurry_close(struct consumer *consumer, instant confirm_deadline) {
    if (consumer->want == WANT_CLOSED && clock_now() >= consumer->drain_deadline)
        return;
    consumer->is_hurried = true;
    consumer->confirm_deadline = confirm_deadline;
    if (consumer->want != WANT_CLOSED)
        consumer_close(consumer, 0);
    else if (consumer->channel.state == CHANNEL_CLOSING)
        timer_set(consumer_timers(consumer), &consumer->timer, clock_now());
}

void consumer_repair_now(struct consumer *consumer) {
    if (consumer->want != WANT_CLOSED && !consumer->channel.number &&
        timer_is_set(&consumer->timer))
        timer_set(consumer_timers(consumer), &consumer->timer, clock_now());
}

void consumer_restart(struct consumer *consumer) {
    if (consumer->channel.is_open)
        channel_abort(&consumer->channel);
}

void consumer_change(struct consumer *consumer, struct declaration *declaration) {
    declaration_run_add_change(&consumer->run, declaration);
    if (consumer->want == WANT_CLOSED && consumer->channel.number == 0)
        fail_changes(consumer, "the listener is closed");
    consumer_advance(consumer);
}
