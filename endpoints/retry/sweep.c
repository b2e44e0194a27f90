/* One pass through a queue. The I/O thread owns it, but for the page between two turns. */
#include "endpoints/retry/sweep.h"

#include "channel/origin.h"
#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"

/* A page that stays short for this long has lost its messages to someone else. */
enum { QUIET_MS = 500 };

enum stage { RESTING, SENDING, COUNTING, LIMITING, SUBSCRIBING, FILLING, CANCELLING, ENDED };

struct sweep {
    struct refcount refs; /* The driver's, and the I/O thread's until the channel has closed. */
    warren_node *node;
    char queue[NAME_SIZE];
    warren_future *turn;
    warren_future *closed;
    enum stage stage;
    warren_error failure; /* What ended it. */
    struct sweep_outcome outcome;
    uint64_t left; /* Of those that were there at first. */
    size_t wanted; /* For this page. */
    size_t count;
    size_t unconfirmed;
    bool has_fresh_acks; /* Since it last began to consume. */
    struct channel channel;
    struct outbox outbox;
    struct connection_observer observer;
    struct alarm deadline;
    struct alarm quiet;
    struct swept page[SWEEP_PAGE_SIZE];
};

static struct sweep *sweep_of(struct channel *channel) {
    return CONTAINER_OF(channel, struct sweep, channel);
}

static uint64_t lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static void clear_page(struct sweep *sweep) {
    for (size_t i = 0; i < sweep->count; i++) {
        warren_message_release(sweep->page[i].message);
        warren_message_release(sweep->page[i].copy);
    }
    sweep->count = 0;
}

static void release(struct sweep *sweep) {
    if (!refcount_drop(&sweep->refs))
        return;
    clear_page(sweep);
    warren_future_release(sweep->turn);
    warren_future_release(sweep->closed);
    node_release(sweep->node);
    free(sweep);
}

/* ---- Ending ---- */

static void end_turn(struct sweep *sweep, const warren_error *error) {
    sweep->stage = error ? ENDED : RESTING;
    alarm_clear(&sweep->node->loop.alarms, &sweep->deadline);
    alarm_clear(&sweep->node->loop.alarms, &sweep->quiet);
    warren_future *turn = sweep->turn;
    sweep->turn = NULL;
    if (turn)
        future_complete(turn, NULL, error);
    warren_future_release(turn);
}

static void let_go(struct sweep *sweep, const warren_error *error) {
    channel_close(&sweep->channel);
    future_complete(sweep->closed, NULL, error);
    release(sweep);
}

static void stop(struct sweep *sweep, const warren_error *cause) {
    sweep->failure = *cause;
    end_turn(sweep, cause);
    outbox_close(&sweep->outbox);
    connection_forget(&sweep->node->connection, &sweep->observer);
}

/* It may free the sweep. */
static void end(struct sweep *sweep, const warren_error *cause) {
    if (sweep->stage == ENDED)
        return;
    stop(sweep, cause);
    if (sweep->channel.number)
        channel_abort(&sweep->channel);
    else
        let_go(sweep, NULL);
}

static void on_ended(struct channel *channel, const warren_error *error) {
    struct sweep *sweep = sweep_of(channel);
    if (sweep->stage != ENDED)
        stop(sweep, error);
    let_go(sweep, error);
}

static void on_cancelled(struct channel *channel) {
    warren_error error;
    error_set(&error, WARREN_NOT_FOUND, "\"%s\" was deleted", sweep_of(channel)->queue);
    end(sweep_of(channel), &error);
}

static void on_deadline(struct alarm *alarm) {
    struct sweep *sweep = CONTAINER_OF(alarm, struct sweep, deadline);
    warren_error error;
    connection_explain_delay(
        &sweep->node->connection,
        sweep->stage == SENDING ? "the copies have no confirm" : "the queue was not read", &error);
    end(sweep, &error);
}

static void end_as_closed(void *sweep) {
    warren_error error;
    error_set(&error, WARREN_CLOSED, "the node is closed");
    end(sweep, &error);
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    if (event == CONNECTION_LEAVING || event == CONNECTION_ENDED)
        end_as_closed(CONTAINER_OF(observer, struct sweep, observer));
}

/* ---- Fetching a page ---- */

static void note_progress(struct sweep *sweep) {
    alarm_set(&sweep->node->loop.alarms, &sweep->deadline,
              clock_after_ms(sweep->node->settings.timeout_ms));
}

static void ask(struct sweep *sweep, enum stage stage, struct command command) {
    memcpy(command.queue, sweep->queue, NAME_SIZE);
    sweep->stage = stage;
    /* If this fails the channel is opening or ending, and its event follows. */
    channel_command(&sweep->channel, &command, NULL);
}

static void count_queue(struct sweep *sweep) {
    ask(sweep, COUNTING, (struct command){.kind = COMMAND_DECLARE_QUEUE, .passive = true});
}

static void on_opened(struct channel *channel) {
    count_queue(sweep_of(channel));
}

static void stop_filling(struct alarm *quiet) {
    struct sweep *sweep = CONTAINER_OF(quiet, struct sweep, quiet);
    alarm_clear(&sweep->node->loop.alarms, quiet);
    ask(sweep, CANCELLING, (struct command){.kind = COMMAND_CANCEL});
}

static void keep_filling(struct sweep *sweep) {
    sweep->stage = FILLING;
    if (sweep->count == sweep->wanted)
        stop_filling(&sweep->quiet);
    else
        alarm_set(&sweep->node->loop.alarms, &sweep->quiet, clock_after_ms(QUIET_MS));
}

/* A quorum queue's channel holds back a burst of acks, and drops them if it is closed. Starting and
 * cancelling a consumer waits for the queue, and so for them: the last acks get an empty page. */
static void on_counted(struct sweep *sweep, uint32_t messages) {
    sweep->left = lesser(sweep->left, messages);
    sweep->wanted = lesser(sweep->wanted, sweep->left);
    if (!sweep->wanted && !sweep->has_fresh_acks) {
        end_turn(sweep, NULL);
        return;
    }
    sweep->has_fresh_acks = false;
    const uint16_t prefetch = sweep->wanted ? (uint16_t)sweep->wanted : 1;
    ask(sweep, LIMITING, (struct command){.kind = COMMAND_PREFETCH, .prefetch = prefetch});
}

static void on_answered(struct channel *channel, const struct answer *answer) {
    struct sweep *sweep = sweep_of(channel);
    if (sweep->stage == COUNTING)
        on_counted(sweep, answer->messages);
    else if (sweep->stage == LIMITING)
        ask(sweep, SUBSCRIBING, (struct command){.kind = COMMAND_CONSUME});
    else if (sweep->stage == SUBSCRIBING)
        keep_filling(sweep);
    else if (sweep->stage == CANCELLING && sweep->count)
        end_turn(sweep, NULL);
    else if (sweep->stage == CANCELLING)
        count_queue(sweep);
}

static void on_delivered(struct channel *channel, const struct arrival *arrival) {
    struct sweep *sweep = sweep_of(channel);
    if (sweep->stage < SUBSCRIBING || sweep->stage == ENDED || sweep->count == sweep->wanted)
        return;
    struct swept *swept = &sweep->page[sweep->count++];
    *swept = (struct swept){
        .message = warren_message_ref(arrival->message),
        .route = {swept->exchange, swept->key},
        .sweep = sweep,
        .tag = arrival->tag,
    };
    const struct route origin = origin_read(arrival);
    text_format(swept->exchange, NAME_SIZE, "%s", origin.exchange);
    text_format(swept->key, NAME_SIZE, "%s", origin.key);
    sweep->left--;
    note_progress(sweep);
    if (sweep->stage == FILLING)
        keep_filling(sweep);
}

/* ---- Carrying out the verdicts ---- */

static void remove_swept(struct sweep *sweep, const struct swept *swept) {
    sweep->outcome.removed += channel_settle(&sweep->channel, swept->tag, SETTLE_ACK, false, NULL);
    sweep->has_fresh_acks = true;
}

static void fetch_when_confirmed(struct sweep *sweep) {
    note_progress(sweep);
    if (sweep->unconfirmed)
        return;
    clear_page(sweep);
    count_queue(sweep);
}

static void on_sent(struct send *send, const warren_error *error) {
    const struct swept *swept = CONTAINER_OF(send, struct swept, send);
    struct sweep *sweep = swept->sweep;
    if (sweep->stage == ENDED)
        return;
    if (!error)
        remove_swept(sweep, swept);
    else if (sweep->outcome.refused++ == 0)
        sweep->outcome.refusal = *error;
    sweep->unconfirmed--;
    fetch_when_confirmed(sweep);
}

struct turn {
    struct sweep *sweep;
    size_t wanted;
    warren_future *done;
};

static void begin_turn(void *argument) {
    const struct turn *turn = argument;
    struct sweep *sweep = turn->sweep;
    if (sweep->stage == ENDED) {
        future_complete(turn->done, NULL, &sweep->failure);
        return;
    }
    sweep->turn = warren_future_ref(turn->done);
    sweep->wanted = turn->wanted;
    sweep->stage = SENDING;
    for (struct swept *swept = sweep->page; swept < sweep->page + sweep->count; swept++) {
        if (swept->copy) {
            swept->send = (struct send){{"", swept->target}, swept->copy, true, on_sent};
            outbox_add(&sweep->outbox, &swept->send);
            sweep->unconfirmed++;
        } else if (swept->is_removed) {
            remove_swept(sweep, swept);
        }
    }
    if (sweep->channel.state != CHANNEL_NEW) {
        fetch_when_confirmed(sweep);
        return;
    }
    warren_error error;
    note_progress(sweep);
    sweep->stage = COUNTING;
    if (!channel_open(&sweep->channel, &error))
        end(sweep, &error);
}

static void start(void *argument) {
    struct sweep *sweep = argument;
    struct connection *connection = &sweep->node->connection;
    refcount_add(&sweep->refs);
    outbox_open(&sweep->outbox, sweep->node->publishing);
    connection_observe(connection, &sweep->observer);
    if (connection->leaving || connection->ended)
        end_as_closed(sweep);
}

/* ---- On the driver's thread ---- */

struct sweep *sweep_open(warren_node *node, const char queue[NAME_SIZE], warren_error *error) {
    static const struct channel_events events = {
        .opened = on_opened,
        .ended = on_ended,
        .answered = on_answered,
        .delivered = on_delivered,
        .cancelled = on_cancelled,
    };
    struct sweep *sweep = allocate(sizeof *sweep, error);
    if (!sweep)
        return NULL;
    *sweep = (struct sweep){
        .refs = {1},
        .node = node_ref(node),
        .closed = warren_future_new(error),
        .left = UINT64_MAX,
        .observer.notify = on_connection,
        .deadline.ring = on_deadline,
        .quiet.ring = stop_filling,
    };
    memcpy(sweep->queue, queue, NAME_SIZE);
    channel_init(&sweep->channel, &node->connection, CHANNEL_RECEIVING, &events);
    if (sweep->closed && node_call(sweep->node, start, sweep, error))
        return sweep;
    release(sweep);
    return NULL;
}

bool sweep_turn(struct sweep *sweep, uint64_t most, struct swept **page, size_t *count,
                warren_error *error) {
    struct turn turn = {sweep, lesser(most, SWEEP_PAGE_SIZE), warren_future_new(error)};
    const bool is_done = turn.done && node_call(sweep->node, begin_turn, &turn, error) &&
                         future_succeeds(turn.done, error);
    warren_future_release(turn.done);
    *page = sweep->page;
    *count = is_done ? sweep->count : 0;
    return is_done;
}

bool sweep_close(struct sweep *sweep, struct sweep_outcome *outcome, warren_error *error) {
    node_call(sweep->node, end_as_closed, sweep, NULL);
    *outcome = sweep->outcome;
    const bool is_closed =
        future_block(sweep->closed, clock_after_ms(sweep->node->settings.close_timeout_ms))
            ? future_succeeds(sweep->closed, error)
            : error_set(error, WARREN_UNCERTAIN, "the broker has not taken the rest back yet");
    release(sweep);
    return is_closed;
}
