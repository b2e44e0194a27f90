/* A worker's side of a streaming reply. See parts.h for who does what. */
#include "endpoints/rpc/server/reply_stream.h"

#include "core/error.h"
#include "core/hash.h"
#include "core/headers.h"
#include "dispatch/condition.h"
#include "endpoints/rpc/server/reply.h"
#include "endpoints/rpc/server/reply_message.h"
#include "endpoints/rpc/server/server.h"
#include "endpoints/send/outgoing.h"

#include <warren/parts.h>

enum {
    SOURCE_SIZE = 16 + 1,
    MOST_UNWRITTEN = 64, /* However much credit there is, since the socket may be slower. */
    REVIEW_MS = 1000,
    DEAF_REVIEW_MS = 10,
    DEFAULT_IDLE_MS = 30000,
};

enum interruption {
    NOT_INTERRUPTED,
    FIRST_PART_LATE,
    CALLER_SILENT,
    PART_REFUSED,
    CHANNEL_LOST,
    SERVER_CLOSED,
    CONTROL_DENIED,
};

static const char control_denied[] =
    "the worker cannot stream a reply, because its user may not use the control exchange";

/* Kept on the request's conversation. Each piece of work holds a reference to that. */
struct reply_stream {
    struct attachment attachment;
    struct delivery *delivery;
    struct server_control *control; /* Of the server whose operation it is. */
    char source[SOURCE_SIZE];
    warren_future *cancellation;
    struct watcher on_cancellation;
    struct condition room;
    _Atomic(int64_t) sent;    /* The answering thread's. */
    _Atomic(int64_t) allowed; /* The highest number that may be sent now. */
    _Atomic(enum interruption) interruption;

    struct work start;
    struct work stop;
    bool is_running;
    int64_t credit;
    int64_t written;
    int64_t idle_ms;
    instant give_up_at;
    struct timer timer;
    struct connection_observer observer;
    UT_hash_handle hh;
};

struct outgoing_part {
    struct work work;
    struct reply_stream *parts;
    warren_message *message;
};

static struct reply_stream *reply_stream_of(const struct delivery *delivery) {
    struct attachment *attachment =
        attachment_peek(&delivery->conversation.attachments[CONVERSATION_REPLY_STREAM]);
    return attachment ? CONTAINER_OF(attachment, struct reply_stream, attachment) : NULL;
}

static warren_node *node_of(const struct reply_stream *parts) {
    return parts->delivery->listener->node;
}

static bool post(struct reply_stream *parts, struct work *work) {
    warren_conversation_ref(&parts->delivery->conversation);
    if (loop_post(&node_of(parts)->loop, work))
        return true;
    delivery_release(parts->delivery);
    return false;
}

/* ---- On the I/O thread ---- */

static struct connection *way_out(const struct reply_stream *parts) {
    return node_of(parts)->publishing->connection;
}

static void stop_running(struct reply_stream *parts) {
    if (!parts->is_running)
        return;
    parts->is_running = false;
    HASH_DELETE(hh, parts->control->streams, parts);
    timer_clear(&node_of(parts)->loop.timers, &parts->timer);
    connection_forget(way_out(parts), &parts->observer);
    delivery_release(parts->delivery);
}

/* The handler and its nested calls hear of it as they would of a caller's cancelling. */
static void interrupt(struct reply_stream *parts, enum interruption why) {
    parts->interruption = why;
    future_complete(parts->cancellation, NULL, NULL);
    stop_running(parts);
}

static bool has_channel(const struct reply_stream *parts) {
    return parts->delivery->receipt.is_held && parts->delivery->listener->consumer.channel.is_open;
}

/* Any thread. A caller whose credit comes back takes the worker for dead. */
static bool hears_credit(const struct server_control *control) {
    return warren_future_is_done(control->connected) && control_bus_is_ready(control->bus);
}

static void make_room(struct reply_stream *parts) {
    const int64_t most = parts->written + MOST_UNWRITTEN;
    const int64_t allowed = parts->credit < most ? parts->credit : most;
    if (allowed <= parts->allowed || !hears_credit(parts->control) ||
        !connection_is_up(way_out(parts)) || connection_is_congested(way_out(parts)))
        return;
    parts->allowed = allowed;
    condition_broadcast(&parts->room, NULL);
}

static void review(struct timer *timer) {
    struct reply_stream *parts = CONTAINER_OF(timer, struct reply_stream, timer);
    if (!has_channel(parts)) {
        interrupt(parts, CHANNEL_LOST);
    } else if (control_bus_is_denied(parts->control->bus)) {
        interrupt(parts, CONTROL_DENIED);
    } else if (clock_now() >= parts->give_up_at) {
        interrupt(parts, parts->written ? CALLER_SILENT : FIRST_PART_LATE);
    } else {
        make_room(parts);
        const instant next = clock_after_ms(parts->allowed ? REVIEW_MS : DEAF_REVIEW_MS);
        timer_set(&node_of(parts)->loop.timers, timer, clock_earlier(parts->give_up_at, next));
    }
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct reply_stream *parts = CONTAINER_OF(observer, struct reply_stream, observer);
    if (has_channel(parts))
        make_room(parts);
    else
        interrupt(parts, CHANNEL_LOST);
}

/* It keeps the work's reference for as long as it runs. */
static void start(struct work *work) {
    struct reply_stream *parts = CONTAINER_OF(work, struct reply_stream, start);
    if (parts->control->own.binding)
        HASH_ADD_STR(parts->control->streams, source, parts);
    parts->is_running = HASH_WAS_ADDED(parts);
    if (parts->is_running) {
        connection_observe(way_out(parts), &parts->observer);
        review(&parts->timer);
    } else {
        interrupt(parts, SERVER_CLOSED);
        delivery_release(parts->delivery);
    }
}

static void stop(struct work *work) {
    struct reply_stream *parts = CONTAINER_OF(work, struct reply_stream, stop);
    struct delivery *delivery = parts->delivery;
    stop_running(parts);
    delivery_release(delivery);
}

/* It goes as a reply does, but settles nothing. A large one may be overtaken, and the caller
 * restores the order. A part that is dropped from here on leaves a gap, which the caller sees. */
static void write_part(struct reply_stream *parts, warren_message *message) {
    struct delivery *delivery = parts->delivery;
    if (!has_channel(parts)) {
        interrupt(parts, CHANNEL_LOST);
        return;
    }
    publish_then_ack_reply(
        &delivery->listener->consumer, &(struct receipt){.is_packed = delivery->receipt.is_packed},
        &(struct reply){&delivery->conversation, dialect_reply_to(delivery->arrived), message});
    if (parts->written++ == 0)
        parts->give_up_at = clock_after_ms(parts->idle_ms);
    make_room(parts);
}

static void run_outgoing(struct work *work) {
    struct outgoing_part *part = CONTAINER_OF(work, struct outgoing_part, work);
    struct delivery *delivery = part->parts->delivery;
    if (part->parts->is_running)
        write_part(part->parts, part->message);
    warren_message_release(part->message);
    free(part);
    delivery_release(delivery);
}

void reply_stream_note_credit(struct server_control *control, const warren_message *notice) {
    const char *source = warren_message_header(notice, HEADER_SOURCE);
    struct reply_stream *parts = NULL;
    int64_t credit = 0;
    if (source && warren_message_header_integer(notice, HEADER_PART_CREDIT, &credit))
        HASH_FIND_STR(control->streams, source, parts);
    if (!parts)
        return;
    parts->give_up_at = clock_after_ms(parts->idle_ms);
    if (credit > parts->credit)
        parts->credit = credit;
    make_room(parts);
}

void reply_stream_note_refusal(struct delivery *delivery) {
    struct reply_stream *parts = reply_stream_of(delivery);
    if (parts->is_running)
        interrupt(parts, PART_REFUSED);
}

void reply_stream_break_off_all(struct server_control *control) {
    while (control->streams)
        interrupt(control->streams, SERVER_CLOSED);
}

/* ---- Beginning and ending ---- */

static void on_cancellation(struct watcher *watcher) {
    condition_broadcast(&CONTAINER_OF(watcher, struct reply_stream, on_cancellation)->room, NULL);
}

static void destroy(struct attachment *attachment) {
    struct reply_stream *parts = CONTAINER_OF(attachment, struct reply_stream, attachment);
    future_unwatch(parts->cancellation, &parts->on_cancellation);
    warren_future_release(parts->cancellation);
    condition_destroy(&parts->room);
    free(parts);
}

static bool read_credit(struct delivery *delivery, int64_t *credit, warren_error *error) {
    const char *operation = dialect_operation(delivery->arrived);
    if (request_is_broadcast(delivery) || !request_reply_to(delivery) ||
        !warren_message_header_integer(delivery->arrived, HEADER_PART_CREDIT, credit))
        return warren_error_set(error, CODE_BAD_REQUEST, "streams",
                                "\"%s\" answers in parts, so it takes a streaming call", operation);
    if (delivery_may_have_bounced(delivery))
        return warren_error_set(error, CODE_UNAVAILABLE, NULL,
                                "a stream to a direct reply-to address is not run twice");
    if (control_bus_is_denied(request_state(delivery)->server->requests.control.bus))
        return warren_error_set(error, CODE_UNAVAILABLE, NULL, "%s", control_denied);
    return *credit > 0 || warren_error_set(error, CODE_BAD_REQUEST, NULL,
                                           "the header " HEADER_PART_CREDIT " must be 1 or more");
}

bool reply_stream_begin(struct delivery *delivery, warren_error *error) {
    int64_t credit = 0;
    int64_t idle_ms = 0;
    warren_future *cancellation =
        read_credit(delivery, &credit, error) ? request_cancellation(delivery, error) : NULL;
    struct reply_stream *parts = cancellation ? allocate(sizeof *parts, error) : NULL;
    if (!parts)
        return false;
    warren_message_header_integer(delivery->arrived, HEADER_PART_IDLE, &idle_ms);
    *parts = (struct reply_stream){
        .attachment.destroy = destroy,
        .delivery = delivery,
        .control = &request_state(delivery)->server->requests.control,
        .cancellation = warren_future_ref(cancellation),
        .on_cancellation.notify = on_cancellation,
        .start.run = start,
        .stop.run = stop,
        .credit = credit,
        .idle_ms = idle_ms > 0 ? idle_ms : DEFAULT_IDLE_MS,
        .give_up_at = delivery->conversation.deadline,
        .timer.expired = review,
        .observer.notify = on_connection,
    };
    if (hears_credit(parts->control))
        parts->allowed = credit < MOST_UNWRITTEN ? credit : MOST_UNWRITTEN;
    text_random_hex(parts->source, sizeof parts->source);
    condition_init(&parts->room);
    future_watch(cancellation, &parts->on_cancellation);
    delivery->conversation.attachments[CONVERSATION_REPLY_STREAM].attachment = &parts->attachment;
    delivery->conversation.deadline = NEVER; /* That was for the first part. */
    return post(parts, &parts->start) || error_set(error, WARREN_CLOSED, "the node is closed");
}

static bool is_intact(const struct reply_stream *parts, warren_error *error) {
    static const char *const reasons[] = {
        [NOT_INTERRUPTED] = "the request was cancelled",
        [FIRST_PART_LATE] = "the deadline passed before the first part",
        [CALLER_SILENT] = "the caller of the stream has gone silent",
        [PART_REFUSED] = "the broker refused a part of the stream",
        [CHANNEL_LOST] = "the stream's channel to the broker was lost",
        [SERVER_CLOSED] = "the server closed in the middle of the stream",
        [CONTROL_DENIED] = control_denied,
    };
    return !cancellation_has_come(parts->cancellation) ||
           error_set(error, WARREN_CANCELLED, "%s", reasons[parts->interruption]);
}

enum stream_fate reply_stream_end(struct delivery *delivery, warren_error *reason) {
    struct reply_stream *parts = reply_stream_of(delivery);
    post(parts, &parts->stop);
    if (is_intact(parts, reason))
        return STREAM_WHOLE;
    const enum interruption why = parts->interruption;
    return why == CHANNEL_LOST || why == SERVER_CLOSED ? STREAM_LOST : STREAM_BROKEN;
}

void reply_stream_number(const struct delivery *delivery, warren_message *message) {
    const struct reply_stream *parts = reply_stream_of(delivery);
    outgoing_warn_of_header(delivery->listener->owner, message, HEADER_SEQUENCE);
    outgoing_warn_of_header(delivery->listener->owner, message, HEADER_SOURCE);
    warren_message_set_header_integer(message, HEADER_SEQUENCE, parts->sent + 1);
    warren_message_set_header(message, HEADER_SOURCE, parts->source);
}

/* ---- On the answering thread ---- */

static struct reply_stream *open_parts(warren_request *request, warren_error *error) {
    if (!handle_given(request, "request", error))
        return NULL;
    struct reply_stream *parts = reply_stream_of(delivery_of(request));
    if (!parts)
        error_set(error, WARREN_WRONG_STATE, "\"%s\" is not declared with `streams`",
                  warren_request_operation(request));
    else if (parts->delivery->is_settled)
        error_set(error, WARREN_WRONG_STATE, "the stream has ended");
    else
        return parts;
    return NULL;
}

static bool need_not_wait(const struct reply_stream *parts) {
    return parts->sent < parts->allowed || warren_future_is_done(parts->cancellation);
}

static bool await_room(struct reply_stream *parts, unsigned timeout_ms, warren_error *error) {
    const instant deadline = deadline_for(timeout_ms);
    for (bool has_time = timeout_ms > 0; has_time && !need_not_wait(parts);) {
        warren_future *change = condition_future(&parts->room, error);
        if (!change)
            return false;
        has_time = need_not_wait(parts) || future_await(change, deadline);
        warren_future_release(change);
    }
    return is_intact(parts, error) && future_may_wait(error) &&
           (parts->sent < parts->allowed ||
            error_set(error, WARREN_FULL, "the caller has made no room for a part in %u ms",
                      timeout_ms));
}

/* Takes `message` if it succeeds. */
static bool send_part(struct reply_stream *parts, warren_message *message, warren_error *error) {
    dialect_encode_part(message);
    if (parts->sent == 0)
        warren_message_set_header(message, HEADER_PART_KEY, parts->control->key);
    struct outgoing_part *part =
        reply_prepare(parts->delivery, message, error) ? allocate(sizeof *part, error) : NULL;
    if (!part)
        return false;
    *part = (struct outgoing_part){.work.run = run_outgoing, .parts = parts, .message = message};
    if (post(parts, &part->work)) {
        parts->sent++;
        return true;
    }
    free(part);
    return error_set(error, WARREN_CLOSED, "the node is closed");
}

bool warren_reply_part(warren_request *request, warren_message *part, unsigned timeout_ms,
                       warren_error *error) {
    warren_message *message = dialect_own_reply(part);
    struct reply_stream *parts = open_parts(request, error);
    if (parts && await_room(parts, timeout_ms, error) && send_part(parts, message, error))
        return true;
    warren_message_release(message);
    return false;
}

bool warren_request_has_room(warren_request *request) {
    const struct reply_stream *parts = open_parts(request, NULL);
    return !parts || need_not_wait(parts);
}

warren_future *warren_request_room(warren_request *request, warren_error *error) {
    struct reply_stream *parts = open_parts(request, error);
    warren_future *change = parts ? condition_future(&parts->room, error) : NULL;
    if (change && need_not_wait(parts))
        condition_broadcast(&parts->room, NULL);
    warren_future *room = future_follow(change, error);
    warren_future_release(change);
    return room;
}
