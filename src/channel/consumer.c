/* A standing consumer on a channel of its own. The I/O thread owns it. */
#include "channel/consumer.h"

#include "channel/origin.h"
#include "core/container.h"
#include "core/error.h"

#include <string.h>

enum { PRIVATE_DIGITS = 16 };

static struct consumer *consumer_of(struct channel *channel) {
    return CONTAINER_OF(channel, struct consumer, channel);
}

/* Until its first delivery, such a reader has no offset to come back to. */
static bool follows_the_end(const struct consumer *consumer) {
    return consumer->start.kind == START_NEXT || consumer->start.kind == START_LAST;
}

/* ---- The next step ---- */

static void ask(struct consumer *consumer, enum consumer_question question,
                struct command command) {
    if (!command.queue[0])
        memcpy(command.queue, consumer->queue, sizeof command.queue);
    consumer->asked = question;
    /* If this fails the channel is ending, and on_ended follows. */
    channel_command(&consumer->channel, &command, NULL);
}

static void close_channel(struct consumer *consumer) {
    timer_set(consumer_timers(consumer), &consumer->timer, consumer->drain_deadline);
    channel_close(&consumer->channel);
}

uint16_t consumer_prefetch_in_force(const struct consumer *consumer) {
    const uint16_t by_speed = adaptive_prefetch_window(consumer);
    const uint16_t by_size = consumer->byte_limit.prefetch;
    return by_size && by_size < by_speed ? by_size : by_speed;
}

void consumer_advance(struct consumer *consumer) {
    if (consumer->asked != ASKED_NOTHING || !consumer->channel.is_open ||
        consumer->channel.state == CHANNEL_CLOSING)
        return;
    const bool must_stay = consumer->want == WANT_CONSUMING ||
                           (consumer->want == WANT_PAUSED && follows_the_end(consumer));
    /* A prefetch holds for the next consumer. */
    const bool must_cancel = !must_stay || !consumer->has_prefetch || consumer->was_cancelled ||
                             consumer->must_hand_back ||
                             byte_limit_must_cancel(&consumer->byte_limit);
    if (consumer->is_consuming && must_cancel) {
        ask(consumer, ASKED_CANCEL, (struct command){.kind = COMMAND_CANCEL});
        return;
    }
    if (consumer->must_hand_back) {
        consumer->must_hand_back = false;
        consumer_hand_back(consumer, false);
    }
    if (!consumer->is_consuming)
        byte_limit_hand_back(consumer);

    if (consumer->want == WANT_CLOSED && consumer->deletes_queue && !consumer->has_deleted_queue)
        ask(consumer, ASKED_DELETE, (struct command){.kind = COMMAND_DELETE_QUEUE});
    else if (consumer->want == WANT_CLOSED)
        close_channel(consumer);
    else if (consumer->want == WANT_STOPPED)
        return;
    else if (consumer->next_declaration)
        ask(consumer, ASKED_DECLARATION, consumer->next_declaration->command);
    else if (!TAILQ_EMPTY(&consumer->changes))
        ask(consumer, ASKED_CHANGE, TAILQ_FIRST(&consumer->changes)->command);
    else if (!consumer->has_prefetch)
        ask(consumer, ASKED_PREFETCH,
            (struct command){.kind = COMMAND_PREFETCH,
                             .prefetch = consumer_prefetch_in_force(consumer)});
    else if (must_stay && !consumer->is_consuming && !adaptive_prefetch_must_rest(consumer))
        ask(consumer, ASKED_CONSUME,
            (struct command){.kind = COMMAND_CONSUME, .start = consumer->start});
    else if (consumer->adaptive.must_count)
        ask(consumer, ASKED_COUNTS,
            (struct command){.kind = COMMAND_DECLARE_QUEUE, .passive = true});
}

static void finish_change(struct consumer *consumer, const warren_error *error) {
    struct declaration *declaration = TAILQ_FIRST(&consumer->changes);
    TAILQ_REMOVE(&consumer->changes, declaration, link);
    if (declaration->done)
        declaration->done(declaration->waiter, error);
    if (error)
        declaration_free(declaration);
    else
        declarations_record(&consumer->declarations, declaration);
}

static void on_answered(struct channel *channel, const struct answer *answer) {
    struct consumer *consumer = consumer_of(channel);
    const enum consumer_question question = consumer->asked;
    consumer->asked = ASKED_NOTHING;
    switch (question) {
    case ASKED_DECLARATION:
        consumer->next_declaration = TAILQ_NEXT(consumer->next_declaration, link);
        break;
    case ASKED_CHANGE:
        finish_change(consumer, NULL);
        break;
    case ASKED_PREFETCH:
        consumer->has_prefetch = true;
        break;
    case ASKED_CONSUME:
        consumer->is_consuming = true;
        consumer->ready_since = clock_now();
        consumer->began_at = clock_epoch_ms() / MS_PER_SECOND;
        if (consumer->events->ready)
            consumer->events->ready(consumer);
        break;
    case ASKED_COUNTS:
        adaptive_prefetch_note_counts(consumer, answer);
        break;
    case ASKED_CANCEL:
        if (consumer->was_cancelled)
            consumer->next_declaration = TAILQ_FIRST(&consumer->declarations);
        consumer->is_consuming = consumer->was_cancelled = false;
        break;
    case ASKED_DELETE:
        consumer->has_deleted_queue = true;
        break;
    case ASKED_NOTHING:
        break;
    }
    consumer_advance(consumer);
}

/* ---- The channel's life ---- */

static void on_opened(struct channel *channel) {
    struct consumer *consumer = consumer_of(channel);
    const uint64_t generation = channel->connection->generation;
    if (consumer->renames_queue && consumer->generation && consumer->generation != generation)
        consumer_rename(consumer);
    consumer->generation = generation;
    consumer->next_declaration = TAILQ_FIRST(&consumer->declarations);
    consumer_advance(consumer);
}

static void on_delivered(struct channel *channel, const struct arrival *arrival) {
    struct consumer *consumer = consumer_of(channel);
    redeliveries_note_arrival(&consumer->redeliveries, arrival);
    if (!byte_limit_admit(consumer, arrival)) {
        consumer->was_saturated = true;
        return;
    }
    struct arrival restored = *arrival;
    restored.route = origin_read(arrival);
    if (consumer->adaptive.is_enabled)
        adaptive_prefetch_note_arrival(consumer, arrival->tag);
    if (unpacker_wants(&consumer->unpacker, arrival, consumer_is_full(consumer)))
        unpacker_add(consumer, &restored);
    else
        consumer->events->arrived(consumer, &restored);
}

static void on_cancelled(struct channel *channel) {
    struct consumer *consumer = consumer_of(channel);
    warren_error error;
    error_set(&error, WARREN_NOT_FOUND,
              "the broker cancelled the consumer, as it does when the queue is deleted");
    consumer->was_cancelled = true;
    consumer->events->interrupted(consumer, &error, false);
    consumer_advance(consumer);
}

static void finish_closing(struct consumer *consumer) {
    warren_error closed;
    error_set(&closed, WARREN_CLOSED, "the listener was closed first");
    while (!TAILQ_EMPTY(&consumer->changes))
        finish_change(consumer, &closed);
    declarations_clear(&consumer->declarations);
    consumer->is_closed = true;
    publish_then_ack_close(consumer);
    timer_clear(consumer_timers(consumer), &consumer->timer);
    channel_close(&consumer->channel);
    if (consumer->events->closed)
        consumer->events->closed(consumer);
}

static void repair_later(struct consumer *consumer, const warren_error *error) {
    if (consumer->ready_since && backoff_was_steady(consumer->ready_since))
        consumer->failures = 0;
    consumer->ready_since = 0;
    timer_set(consumer_timers(consumer), &consumer->timer,
              backoff_jittered_deadline(consumer->channel.connection->settings->backoff,
                                        consumer->failures++));
    if (error)
        consumer->events->interrupted(consumer, error, false);
}

static void on_ended(struct channel *channel, const warren_error *error) {
    struct consumer *consumer = consumer_of(channel);
    const bool is_lost = channel->state == CHANNEL_RECOVERING;
    publish_then_ack_note_end(consumer, error, is_lost);
    consumer_lose_receipts(consumer);
    adaptive_prefetch_reset(consumer);
    byte_limit_reset(consumer);
    consumer->redeliveries = (struct redeliveries){0};
    /* The end will have moved on by the time it is back. */
    if (follows_the_end(consumer) && consumer->began_at)
        consumer->start = (struct stream_start){START_TIME, consumer->began_at};

    if (consumer->asked == ASKED_CHANGE && error && !is_lost)
        finish_change(consumer, error);
    consumer->asked = ASKED_NOTHING;
    consumer->has_prefetch = consumer->is_consuming = false;
    consumer->was_cancelled = consumer->must_hand_back = false;

    if (consumer->want == WANT_CLOSED) {
        finish_closing(consumer);
    } else if (is_lost) {
        consumer->events->interrupted(consumer, error, true);
    } else {
        repair_later(consumer, error);
    }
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
    TAILQ_INIT(&consumer->declarations);
    TAILQ_INIT(&consumer->changes);
    TAILQ_INIT(&consumer->held);
    unpacker_init(&consumer->unpacker);
    publish_then_ack_init(&consumer->outgoing);
    channel_init(&consumer->channel, connection, CHANNEL_RECEIVING, &channel_events);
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
}

void consumer_pause(struct consumer *consumer, bool paused) {
    if (consumer->want > WANT_PAUSED || !consumer->hands_back_on_pause)
        return;
    consumer->want = paused ? WANT_PAUSED : WANT_CONSUMING;
    consumer->must_hand_back |= paused;
    consumer_advance(consumer);
    unpacker_review(consumer);
}

void consumer_stop(struct consumer *consumer) {
    if (consumer->want < WANT_STOPPED)
        consumer->want = WANT_STOPPED;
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

void consumer_restart(struct consumer *consumer) {
    if (consumer->channel.is_open)
        channel_abort(&consumer->channel);
}

void consumer_change(struct consumer *consumer, struct declaration *declaration) {
    TAILQ_INSERT_TAIL(&consumer->changes, declaration, link);
    if (consumer->want == WANT_CLOSED && consumer->channel.number == 0) {
        warren_error closed;
        error_set(&closed, WARREN_CLOSED, "the listener is closed");
        finish_change(consumer, &closed);
    }
    consumer_advance(consumer);
}
