/* Reads through a queue once. The I/O thread owns the scan, except for the page between two
 * fetches. */
#include "endpoints/receive/queue_scan.h"

#include "channel/origin.h"
#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"

/* If a page does not fill in this time, another consumer has taken its messages. */
enum { QUIET_MS = 500 };

enum state {
    IDLE,
    SENDING,
    COUNTING,
    SETTING_PREFETCH,
    SUBSCRIBING,
    FILLING,
    CANCELLING,
    GETTING,
    ENDED
};

_Static_assert((int)QUEUE_SCAN_PAGE_SIZE <= (int)TRANSPORT_MOST_COMMANDS,
               "a page's gets are sent at once");

struct queue_scan {
    struct refcount refs; /* The caller's, and the I/O thread's until the channel has closed. */
    warren_node *node;
    char queue[NAME_SIZE];
    enum queue_scan_method method;
    warren_future *fetch;
    warren_future *closed;
    enum state state;
    warren_error failure; /* What ended it. */
    struct queue_scan_outcome outcome;
    uint64_t left; /* Unread messages, of those that the queue held at the start. */
    size_t wanted; /* For this page. */
    size_t count;
    size_t unconfirmed;
    bool has_unflushed_acks; /* It has acked since it last began to consume. */
    struct channel channel;
    struct send_queue send_queue;
    struct connection_observer observer;
    struct timer deadline;
    struct timer quiet;
    struct scanned_message page[QUEUE_SCAN_PAGE_SIZE];
};

static struct queue_scan *queue_scan_of(struct channel *channel) {
    return CONTAINER_OF(channel, struct queue_scan, channel);
}

static uint64_t lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static void clear_page(struct queue_scan *scan) {
    for (size_t i = 0; i < scan->count; i++) {
        warren_message_release(scan->page[i].message);
        warren_message_release(scan->page[i].copy);
    }
    scan->count = 0;
}

static void release(struct queue_scan *scan) {
    if (!refcount_drop(&scan->refs))
        return;
    clear_page(scan);
    warren_future_release(scan->fetch);
    warren_future_release(scan->closed);
    node_release(scan->node);
    free(scan);
}

/* ---- Ending ---- */

static void end_fetch(struct queue_scan *scan, const warren_error *error) {
    scan->state = error ? ENDED : IDLE;
    timer_clear(&scan->node->loop.timers, &scan->deadline);
    timer_clear(&scan->node->loop.timers, &scan->quiet);
    warren_future *fetch = scan->fetch;
    scan->fetch = NULL;
    if (fetch)
        future_complete(fetch, NULL, error);
    warren_future_release(fetch);
}

static void finish_closing(struct queue_scan *scan, const warren_error *error) {
    channel_close(&scan->channel);
    future_complete(scan->closed, NULL, error);
    release(scan);
}

static void stop(struct queue_scan *scan, const warren_error *cause) {
    scan->failure = *cause;
    end_fetch(scan, cause);
    send_queue_close(&scan->send_queue);
    connection_forget(&scan->node->connection, &scan->observer);
}

/* It may free the scan. */
static void end(struct queue_scan *scan, const warren_error *cause) {
    if (scan->state == ENDED)
        return;
    stop(scan, cause);
    if (scan->channel.number)
        channel_abort(&scan->channel);
    else
        finish_closing(scan, NULL);
}

static void on_ended(struct channel *channel, const warren_error *error) {
    struct queue_scan *scan = queue_scan_of(channel);
    if (scan->state != ENDED)
        stop(scan, error);
    finish_closing(scan, error);
}

static void on_cancelled(struct channel *channel) {
    warren_error error;
    error_set(&error, WARREN_NOT_FOUND, "\"%s\" was deleted", queue_scan_of(channel)->queue);
    end(queue_scan_of(channel), &error);
}

static void on_deadline(struct timer *timer) {
    struct queue_scan *scan = CONTAINER_OF(timer, struct queue_scan, deadline);
    warren_error error;
    connection_explain_delay(
        &scan->node->connection,
        scan->state == SENDING ? "the copies have no confirm" : "the queue was not read", &error);
    end(scan, &error);
}

static void end_as_closed(void *scan) {
    warren_error error;
    error_set(&error, WARREN_CLOSED, "the node is closed");
    end(scan, &error);
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    if (event == CONNECTION_LEAVING || event == CONNECTION_ENDED)
        end_as_closed(CONTAINER_OF(observer, struct queue_scan, observer));
}

/* ---- Fetching a page ---- */

static void note_progress(struct queue_scan *scan) {
    timer_set(&scan->node->loop.timers, &scan->deadline,
              clock_after_ms(scan->node->settings.timeout_ms));
}

static void ask(struct queue_scan *scan, enum state state, struct command command) {
    memcpy(command.queue, scan->queue, NAME_SIZE);
    scan->state = state;
    /* If this fails the channel is opening or ending, and its event follows. */
    channel_command(&scan->channel, &command, NULL);
}

static void count_queue(struct queue_scan *scan) {
    ask(scan, COUNTING, (struct command){.kind = COMMAND_DECLARE_QUEUE, .passive = true});
}

static void on_opened(struct channel *channel) {
    count_queue(queue_scan_of(channel));
}

static void stop_filling(struct timer *quiet) {
    struct queue_scan *scan = CONTAINER_OF(quiet, struct queue_scan, quiet);
    timer_clear(&scan->node->loop.timers, quiet);
    ask(scan, CANCELLING, (struct command){.kind = COMMAND_CANCEL});
}

static void keep_filling(struct queue_scan *scan) {
    scan->state = FILLING;
    if (scan->count == scan->wanted)
        stop_filling(&scan->quiet);
    else
        timer_set(&scan->node->loop.timers, &scan->quiet, clock_after_ms(QUIET_MS));
}

static void get_page(struct queue_scan *scan) {
    for (size_t i = 0; i < scan->wanted; i++)
        ask(scan, GETTING, (struct command){.kind = COMMAND_GET});
    if (!scan->wanted)
        end_fetch(scan, NULL);
}

/* For a quorum queue, the broker's channel buffers a burst of acks, and drops them if it is closed.
 * Starting and cancelling a consumer flushes them. So one empty page follows the last acks. */
static void on_counted(struct queue_scan *scan, uint32_t messages) {
    scan->left = lesser(scan->left, messages);
    scan->wanted = lesser(scan->wanted, scan->left);
    if (scan->method == SCAN_BY_GET) {
        get_page(scan);
        return;
    }
    if (!scan->wanted && !scan->has_unflushed_acks) {
        end_fetch(scan, NULL);
        return;
    }
    scan->has_unflushed_acks = false;
    const uint16_t prefetch = scan->wanted ? (uint16_t)scan->wanted : 1;
    ask(scan, SETTING_PREFETCH, (struct command){.kind = COMMAND_PREFETCH, .prefetch = prefetch});
}

static void on_answered(struct channel *channel, const struct answer *answer) {
    struct queue_scan *scan = queue_scan_of(channel);
    if (scan->state == COUNTING)
        on_counted(scan, answer->messages);
    else if (scan->state == SETTING_PREFETCH)
        ask(scan, SUBSCRIBING, (struct command){.kind = COMMAND_CONSUME});
    else if (scan->state == SUBSCRIBING)
        keep_filling(scan);
    else if ((scan->state == CANCELLING && scan->count) ||
             (scan->state == GETTING && !channel->unanswered))
        end_fetch(scan, NULL);
    else if (scan->state == CANCELLING)
        count_queue(scan);
}

static void on_delivered(struct channel *channel, const struct arrival *arrival) {
    struct queue_scan *scan = queue_scan_of(channel);
    if (scan->state < SUBSCRIBING || scan->state == ENDED || scan->count == scan->wanted)
        return;
    struct scanned_message *scanned = &scan->page[scan->count++];
    *scanned = (struct scanned_message){
        .message = warren_message_ref(arrival->message),
        .route = {scanned->exchange, scanned->key},
        .scan = scan,
        .tag = arrival->tag,
    };
    const struct route origin = origin_read_dead(arrival);
    text_format(scanned->exchange, NAME_SIZE, "%s", origin.exchange);
    text_format(scanned->key, NAME_SIZE, "%s", origin.key);
    scan->left--;
    note_progress(scan);
    if (scan->state == FILLING)
        keep_filling(scan);
}

/* ---- Removing and copying ---- */

static void remove_scanned_message(struct queue_scan *scan, const struct scanned_message *scanned) {
    scan->outcome.removed += channel_settle(&scan->channel, scanned->tag, SETTLE_ACK, false, NULL);
    scan->has_unflushed_acks = true;
}

static void fetch_when_confirmed(struct queue_scan *scan) {
    note_progress(scan);
    if (scan->unconfirmed)
        return;
    clear_page(scan);
    count_queue(scan);
}

static void on_sent(struct send *send, const warren_error *error) {
    const struct scanned_message *scanned = CONTAINER_OF(send, struct scanned_message, send);
    struct queue_scan *scan = scanned->scan;
    if (scan->state == ENDED)
        return;
    if (!error)
        remove_scanned_message(scan, scanned);
    else if (scan->outcome.refused++ == 0)
        scan->outcome.refusal = *error;
    scan->unconfirmed--;
    fetch_when_confirmed(scan);
}

struct fetch {
    struct queue_scan *scan;
    size_t wanted;
    warren_future *done;
};

static void begin_fetch(void *argument) {
    const struct fetch *fetch = argument;
    struct queue_scan *scan = fetch->scan;
    if (scan->state == ENDED) {
        future_complete(fetch->done, NULL, &scan->failure);
        return;
    }
    scan->fetch = warren_future_ref(fetch->done);
    scan->wanted = fetch->wanted;
    scan->state = SENDING;
    for (struct scanned_message *scanned = scan->page; scanned < scan->page + scan->count;
         scanned++) {
        if (scanned->copy) {
            scanned->send = (struct send){scanned->target, scanned->copy, true, on_sent};
            send_queue_add(&scan->send_queue, &scanned->send);
            scan->unconfirmed++;
        } else if (scanned->is_removed) {
            remove_scanned_message(scan, scanned);
        }
    }
    if (scan->channel.state != CHANNEL_NEW) {
        fetch_when_confirmed(scan);
        return;
    }
    warren_error error;
    note_progress(scan);
    scan->state = COUNTING;
    if (!channel_open(&scan->channel, &error))
        end(scan, &error);
}

static void start(void *argument) {
    struct queue_scan *scan = argument;
    struct connection *connection = &scan->node->connection;
    refcount_add(&scan->refs);
    send_queue_open(&scan->send_queue, scan->node->publishing);
    connection_observe(connection, &scan->observer);
    if (connection->leaving || connection->ended)
        end_as_closed(scan);
}

/* ---- On the caller's thread ---- */

struct queue_scan *queue_scan_open(warren_node *node, const char queue[NAME_SIZE],
                                   enum queue_scan_method method, warren_error *error) {
    static const struct channel_events events = {
        .opened = on_opened,
        .ended = on_ended,
        .answered = on_answered,
        .delivered = on_delivered,
        .cancelled = on_cancelled,
    };
    struct queue_scan *scan = allocate(sizeof *scan, error);
    if (!scan)
        return NULL;
    *scan = (struct queue_scan){
        .refs = {1},
        .node = node_ref(node),
        .method = method,
        .closed = warren_future_new(error),
        .left = UINT64_MAX,
        .observer.notify = on_connection,
        .deadline.expired = on_deadline,
        .quiet.expired = stop_filling,
    };
    memcpy(scan->queue, queue, NAME_SIZE);
    channel_init(&scan->channel, &node->connection, CHANNEL_RECEIVING, &events);
    if (scan->closed && node_call(scan->node, start, scan, error))
        return scan;
    release(scan);
    return NULL;
}

bool queue_scan_next_page(struct queue_scan *scan, uint64_t most, struct scanned_message **page,
                          size_t *count, warren_error *error) {
    struct fetch fetch = {scan, lesser(most, QUEUE_SCAN_PAGE_SIZE), warren_future_new(error)};
    const bool is_done = fetch.done && node_call(scan->node, begin_fetch, &fetch, error) &&
                         future_succeeds(fetch.done, error);
    warren_future_release(fetch.done);
    *page = scan->page;
    *count = is_done ? scan->count : 0;
    return is_done;
}

bool queue_scan_close(struct queue_scan *scan, struct queue_scan_outcome *outcome,
                      warren_error *error) {
    node_call(scan->node, end_as_closed, scan, NULL);
    *outcome = scan->outcome;
    const bool is_closed =
        future_block(scan->closed, clock_after_ms(scan->node->settings.close_timeout_ms))
            ? future_succeeds(scan->closed, error)
            : error_set(error, WARREN_UNCERTAIN, "the broker has not taken the rest back yet");
    release(scan);
    return is_closed;
}
