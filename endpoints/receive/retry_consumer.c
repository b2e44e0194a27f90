/* A short-lived consumer of a retry queue. The I/O thread owns it. */
#include "endpoints/receive/retry_consumer.h"

#include "channel/declaration_attempt.h"
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"

enum {
    LONGEST_HOLD_MS = 20 * 60 * 1000, /* Within the broker's default consumer_timeout. */
    /* A retry whose time is unknown is returned this often in its delay. That is well within the
     * default delivery limit, and makes it late by one such part at most. */
    HOLDS_PER_DELAY = 8,
};

struct retry_consumer {
    const struct retry_consumer_events *events; /* NULL once its owner has closed it. */
    void *owner;
    struct command declaration;
    struct declaration_attempt attempt;
    unsigned delay_ms;
    enum { DECLARING, LIMITING, SUBSCRIBING, IDLE, HOLDING } step;
    instant stay_until;
    struct channel channel;
    struct connection_observer observer;
    struct timer timer;
};

static struct retry_consumer *consumer_of(struct channel *channel) {
    return CONTAINER_OF(channel, struct retry_consumer, channel);
}

static void end_at(struct retry_consumer *consumer, instant deadline) {
    timer_set(&consumer->channel.connection->loop->timers, &consumer->timer, deadline);
}

static void destroy(struct retry_consumer *consumer) {
    timer_clear(&consumer->channel.connection->loop->timers, &consumer->timer);
    connection_forget(consumer->channel.connection, &consumer->observer);
    channel_close(&consumer->channel);
    json_decref(consumer->declaration.arguments);
    free(consumer);
}

/* If a command cannot be sent the channel is ending, and on_ended follows. */
static void on_opened(struct channel *channel) {
    struct retry_consumer *consumer = consumer_of(channel);
    declaration_attempt_send(&consumer->attempt, channel, &consumer->declaration);
}

static void on_answered(struct channel *channel, const struct answer *answer) {
    struct retry_consumer *consumer = consumer_of(channel);
    if (consumer->step == DECLARING &&
        !declaration_attempt_note_answer(&consumer->attempt, channel->connection,
                                         &consumer->declaration))
        return;
    struct command command = {.prefetch = 1};
    memcpy(command.queue, consumer->declaration.queue, NAME_SIZE);
    if (++consumer->step == IDLE) {
        end_at(consumer, consumer->stay_until);
        consumer->events->started(consumer->owner);
        return;
    }
    command.kind = consumer->step == LIMITING ? COMMAND_PREFETCH : COMMAND_CONSUME;
    channel_command(channel, &command, NULL);
}

/* A released worker's retry does not say when it is due. One that is overdue and has been returned
 * before is going by another clock, or by another TTL. */
static int64_t ms_until_due(const struct retry_consumer *consumer, const struct arrival *arrival) {
    const int64_t now = clock_epoch_ms();
    int64_t due = 0;
    if (!warren_message_header_integer(arrival->message, HEADER_RETRY_AT, &due) ||
        (due <= now && arrival->redelivered))
        return consumer->delay_ms / HOLDS_PER_DELAY;
    if (due <= now)
        return 0;
    return due - now < consumer->delay_ms ? due - now : consumer->delay_ms;
}

static void on_delivered(struct channel *channel, const struct arrival *arrival) {
    struct retry_consumer *consumer = consumer_of(channel);
    const instant due = clock_after_ms(ms_until_due(consumer, arrival));
    consumer->step = HOLDING;
    end_at(consumer, clock_earlier(due, clock_after_ms(LONGEST_HOLD_MS)));
    consumer->events->took(consumer->owner, due);
}

/* Not a nack, after which RabbitMQ 3.10 puts the retry behind younger ones. */
static void on_timer(struct timer *timer) {
    channel_abort(&CONTAINER_OF(timer, struct retry_consumer, timer)->channel);
}

static bool must_declare_again(struct retry_consumer *consumer, warren_error refusal) {
    if (consumer->step == DECLARING &&
        declaration_attempt_retry(&consumer->attempt, consumer->channel.connection,
                                  &consumer->declaration, &refusal))
        return true;
    /* Someone has declared the queue with settings of their own. It is used as it is. */
    const bool is_conflict = refusal.kind == WARREN_CONFLICT && !consumer->declaration.passive;
    consumer->declaration.passive |= is_conflict;
    return is_conflict;
}

static void on_ended(struct channel *channel, const warren_error *error) {
    struct retry_consumer *consumer = consumer_of(channel);
    const bool is_refusal = error && channel->state != CHANNEL_RECOVERING && consumer->step < IDLE;
    if (consumer->events && is_refusal && must_declare_again(consumer, *error) &&
        channel_open(channel, NULL)) {
        consumer->step = DECLARING;
        return;
    }
    if (consumer->events)
        consumer->events->ended(consumer->owner, is_refusal ? error : NULL);
    destroy(consumer);
}

/* Listeners and senders cannot work without a channel. So under the broker's limit they get this
 * one, and half of channel_max is left to them. */
static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct channel *channel = &CONTAINER_OF(observer, struct retry_consumer, observer)->channel;
    if (event == CONNECTION_ROOM && channel->number &&
        channel_limit_spare(channel->connection->channel_limit) < 0)
        channel_abort(channel);
}

static bool has_spare_channel(const struct connection *connection, warren_error *error) {
    return !connection_is_up(connection) ||
           connection->channel_count < connection->transport->channel_max / 2 ||
           error_set(error, WARREN_FULL, "half of the connection's channels are in use");
}

struct retry_consumer *retry_consumer_open(struct connection *connection,
                                           const struct command *declaration, unsigned delay_ms,
                                           const struct retry_consumer_events *events, void *owner,
                                           warren_error *error) {
    static const struct channel_events channel_events = {
        .opened = on_opened,
        .ended = on_ended,
        .answered = on_answered,
        .delivered = on_delivered,
        .cancelled = channel_abort,
    };
    struct retry_consumer *consumer =
        has_spare_channel(connection, error) ? allocate(sizeof *consumer, error) : NULL;
    if (!consumer)
        return NULL;
    *consumer = (struct retry_consumer){
        .events = events,
        .owner = owner,
        .declaration = *declaration,
        .delay_ms = delay_ms,
        .observer.notify = on_connection,
        .timer.expired = on_timer,
    };
    json_incref(declaration->arguments);
    channel_init(&consumer->channel, connection, CHANNEL_RECEIVING, &channel_events);
    connection_observe(connection, &consumer->observer);
    if (channel_open(&consumer->channel, error))
        return consumer;
    destroy(consumer);
    return NULL;
}

bool retry_consumer_stay_until(struct retry_consumer *consumer, instant deadline) {
    consumer->stay_until = deadline;
    if (consumer->step == IDLE)
        end_at(consumer, deadline);
    return consumer->step >= IDLE;
}

void retry_consumer_close(struct retry_consumer *consumer) {
    consumer->events = NULL;
    channel_abort(&consumer->channel);
    if (consumer->channel.state == CHANNEL_CLOSED)
        destroy(consumer);
}
