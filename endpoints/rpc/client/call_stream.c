/* A caller's side of a streaming reply: the order of its parts, their credit, and the watch on the
 * worker. The I/O thread owns it once it is sent, but for the count of parts that were read. */
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/control/control_bus.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/dialects/warren.h"
#include "endpoints/rpc/client/answers.h"

#include <inttypes.h>
#include <string.h>

/* Credit is repeated this often, which tells the worker that we are here, and tells us when it is
 * not. The worker is asked to sit out several such pauses, however short the timeout. */
enum { DEFAULT_WINDOW = 32, REPEAT_MS = 1000, LEAST_IDLE_MS = 10 * REPEAT_MS };

struct stream_call {
    warren_answers answers;
    unsigned window;
    unsigned timeout_ms;
    instant confirm_deadline; /* The conversation's deadline. */
    _Atomic(int64_t) read;
    atomic_bool is_granting; /* `grant` has been posted. */
    struct work grant;

    char source[NAME_SIZE];
    char key[NAME_SIZE];
    int64_t received;       /* In order. */
    warren_message **early; /* NULL, or a ring with room for the window and the end. */
    int64_t credit;
    instant quiet_since;
    instant repeat_at;
    struct send notice; /* In the send queue while it has a message. */
    bool owes_notice;
    bool has_lost_worker;
};

static struct stream_call *stream_of(struct call *call) {
    return CONTAINER_OF(call, struct stream_call, answers.call);
}

/* Else it is the one reply of an operation that does not stream. */
static bool is_of_stream(const warren_message *reply) {
    return dialect_is_part(reply) || (field_find(reply->headers, HEADER_SOURCE) &&
                                      field_find(reply->headers, HEADER_SEQUENCE));
}

/* ---- Credit, on the I/O thread ---- */

static void on_notice_sent(struct send *send, const warren_error *error);

/* A worker that has ended its stream and left looks like one that died. So when credit reaches
 * nobody, we write to ourselves: whatever the worker sent is ahead of that in the reply queue. */
static void send_notice(struct stream_call *stream) {
    struct call *call = &stream->answers.call;
    stream->owes_notice = stream->notice.message != NULL;
    stream->repeat_at = clock_after_ms(REPEAT_MS);
    if (stream->owes_notice)
        return;
    warren_message *notice = message_new(0);
    struct route route = {stream->answers.control.exchange, stream->key};
    if (stream->has_lost_worker) {
        route = (struct route){"", reply_queue_declaration(call->client->replies)->queue};
        dialect_encode_reply(notice, call->send.message);
    }
    warren_message_set_header(notice, HEADER_NOTICE,
                              stream->has_lost_worker ? NOTICE_GONE : NOTICE_CREDIT);
    warren_message_set_header(notice, HEADER_SOURCE, stream->source);
    warren_message_set_header_integer(notice, HEADER_PART_CREDIT, stream->credit);
    message_seal(notice);
    if (!message_is_sound(notice)) {
        warren_message_release(notice);
        return;
    }
    stream->notice = (struct send){route, notice, true, on_notice_sent};
    warren_future_ref(call_future(call));
    send_queue_add(&call->client->sender.send_queue, &stream->notice);
}

static void drop_notice(struct stream_call *stream) {
    warren_message_release(stream->notice.message);
    stream->notice.message = NULL;
}

static void on_notice_sent(struct send *send, const warren_error *error) {
    struct stream_call *stream = CONTAINER_OF(send, struct stream_call, notice);
    struct call *call = &stream->answers.call;
    const bool is_news = send->was_returned && !stream->has_lost_worker;
    stream->has_lost_worker |= is_news;
    drop_notice(stream);
    if (call->is_in_flight && error && !error->retryable && !send->was_returned)
        call_abandon(call, error);
    else if (call->is_in_flight && (is_news || stream->owes_notice))
        send_notice(stream);
    warren_future_release(call_future(call));
}

/* A worker that has used up its credit has every reason to be silent. */
static instant end_of_patience(const struct stream_call *stream) {
    return stream->received < stream->credit ? clock_add_ms(stream->quiet_since, stream->timeout_ms)
                                             : NEVER;
}

static void set_timer(struct stream_call *stream) {
    struct call *call = &stream->answers.call;
    timer_set(&call_loop(call)->timers, &call->timer,
              clock_earlier(clock_earlier(stream->repeat_at, stream->confirm_deadline),
                            end_of_patience(stream)));
}

static void grant(struct work *work) {
    struct stream_call *stream = CONTAINER_OF(work, struct stream_call, grant);
    stream->is_granting = false;
    if (stream->answers.call.is_in_flight) {
        if (stream->received == stream->credit)
            stream->quiet_since = clock_now();
        stream->credit = stream->read + stream->window;
        send_notice(stream);
        set_timer(stream);
    }
    warren_future_release(call_future(&stream->answers.call));
}

/* ---- Parts, on the I/O thread ---- */

static void break_off(struct stream_call *stream, warren_error *error) {
    struct call *call = &stream->answers.call;
    error_prefix(error, "%s.%s, after part %" PRId64, call->client->service, call->operation,
                 stream->received);
    call_abandon(call, error);
}

static void on_timer(struct call *call) {
    struct stream_call *stream = stream_of(call);
    const instant now = clock_now();
    if (stream->received == 0) {
        call_time_out(call);
    } else if (now >= stream->confirm_deadline || now >= end_of_patience(stream)) {
        warren_error error;
        if (now >= stream->confirm_deadline)
            error_set(&error, WARREN_TIMEOUT, "the conversation's deadline has passed");
        else
            error_set(&error, WARREN_TIMEOUT, "no other came within %u ms", stream->timeout_ms);
        break_off(stream, &error);
    } else {
        if (now >= stream->repeat_at)
            send_notice(stream);
        set_timer(stream);
    }
}

static bool report_lost(warren_error *error, const char *why) {
    return warren_error_set(error, CODE_UNAVAILABLE, "stream_broken", "%s", why);
}

static bool copy_header(char buffer[NAME_SIZE], const warren_message *reply, const char *name,
                        warren_error *error) {
    const char *value = warren_message_header(reply, name);
    return (value && *value && text_format(buffer, NAME_SIZE, "%s", value)) ||
           warren_error_set(error, CODE_INTERNAL, "bad_reply",
                            "the worker sent a part without a usable header \"%s\"", name);
}

/* Whether `reply`, which has that `number`, is of the one run of the request that we follow. */
static bool belongs(struct stream_call *stream, const warren_message *reply, int64_t number,
                    warren_error *error) {
    const char *source = warren_message_header(reply, HEADER_SOURCE);
    if (field_find(reply->headers, HEADER_NOTICE))
        return report_lost(error, "the worker is gone");
    if (!stream->source[0] && !copy_header(stream->source, reply, HEADER_SOURCE, error))
        return false;
    if (!source || strcmp(source, stream->source) != 0)
        return report_lost(error, "the worker is gone, and the request was delivered anew");
    const bool is_numbered_well = dialect_is_part(reply)
                                      ? number >= 1 && number <= stream->credit
                                      : number > stream->received && number <= stream->credit + 1;
    if (!is_numbered_well)
        return warren_error_set(error, CODE_INTERNAL, "bad_reply",
                                "the worker sent a part without a number or without credit");
    return number > 1 || !dialect_is_part(reply) ||
           copy_header(stream->key, reply, HEADER_PART_KEY, error);
}

/* Takes the next in order. False if the call has ended. */
static bool accept_next(struct stream_call *stream, warren_message *reply) {
    struct call *call = &stream->answers.call;
    if (!answers_add(&stream->answers, reply)) {
        warren_message_release(reply);
        return false;
    }
    if (!dialect_is_part(reply)) {
        call_end(call, reply, NULL);
        return false;
    }
    warren_message_release(reply);
    stream->quiet_since = clock_now();
    if (++stream->received == 1) {
        stream->repeat_at = clock_add_ms(stream->quiet_since, REPEAT_MS);
        set_timer(stream);
    }
    return true;
}

static warren_message **place_of(const struct stream_call *stream, int64_t number) {
    return &stream->early[number % (stream->window + 1)];
}

/* What was on its way to a lost connection comes again only once the broker has noticed the loss,
 * which may be after later parts. */
static bool keep_early(struct stream_call *stream, warren_message *reply, int64_t number,
                       warren_error *error) {
    if (!stream->early && !(stream->early = calloc(stream->window + 1, sizeof(warren_message *))))
        return error_no_memory(error);
    if (!*place_of(stream, number))
        *place_of(stream, number) = warren_message_ref(reply);
    return true;
}

static warren_message *take_early(struct stream_call *stream) {
    if (!stream->early)
        return NULL;
    warren_message *next = *place_of(stream, stream->received + 1);
    *place_of(stream, stream->received + 1) = NULL;
    return next;
}

static void on_reply(struct call *call, warren_message *reply) {
    struct stream_call *stream = stream_of(call);
    int64_t number = 0;
    warren_error error;
    if (!stream->source[0] && !is_of_stream(reply)) {
        accept_next(stream, warren_message_ref(reply));
        return;
    }
    warren_message_header_integer(reply, HEADER_SEQUENCE, &number);
    if (!belongs(stream, reply, number, &error) ||
        (number > stream->received + 1 && !keep_early(stream, reply, number, &error))) {
        break_off(stream, &error);
        return;
    }
    warren_message *next = number == stream->received + 1 ? warren_message_ref(reply) : NULL;
    while (next && accept_next(stream, next))
        next = take_early(stream);
}

static void on_ended(struct call *call) {
    struct stream_call *stream = stream_of(call);
    if (!stream->notice.message ||
        !send_queue_withdraw(&call->client->sender.send_queue, &stream->notice))
        return;
    drop_notice(stream);
    warren_future_release(call_future(call));
}

/* ---- On the reader's thread ---- */

static void count_as_read(struct stream_call *stream) {
    struct call *call = &stream->answers.call;
    const unsigned half = (stream->window + 1) / 2;
    if (++stream->read % half != 0 || atomic_exchange(&stream->is_granting, true))
        return;
    warren_future_ref(call_future(call));
    if (!loop_post(call_loop(call), &stream->grant))
        warren_future_release(call_future(call));
}

static warren_message *read_reply(warren_answers *answers, warren_message *reply,
                                  warren_error *error) {
    const bool is_end = !dialect_is_part(reply);
    const bool is_only_reply = !is_of_stream(reply);
    if (!call_admit_reply(&answers->call, &reply, error)) {
        warren_message_release(reply);
        return NULL;
    }
    if (is_failure(reply)) {
        failure_to_error(reply, error);
        answers->failure_message = reply;
        return NULL;
    }
    if (!is_end)
        count_as_read(stream_of(&answers->call));
    if (!is_end || is_only_reply || reply->size)
        return reply;
    warren_message_release(reply);
    return NULL;
}

static void destroy(struct call *call) {
    struct stream_call *stream = stream_of(call);
    for (size_t i = 0; stream->early && i <= stream->window; i++)
        warren_message_release(stream->early[i]);
    free((void *)stream->early);
    answers_destroy(call);
}

/* ---- On the caller's thread ---- */

static void ask_for_parts(struct call *call) {
    const struct stream_call *stream = stream_of(call);
    warren_message_set_header_integer(call->send.message, HEADER_PART_CREDIT, stream->credit);
    warren_message_set_header_integer(call->send.message, HEADER_PART_IDLE,
                                      stream->timeout_ms > LEAST_IDLE_MS ? stream->timeout_ms
                                                                         : LEAST_IDLE_MS);
}

warren_answers *warren_call_stream(warren_rpc_client *client, const char *operation,
                                   warren_message *arguments,
                                   const warren_call_stream_options *options, warren_error *error) {
    static const struct call_form form = {
        .size = sizeof(struct stream_call),
        .reads_replies = true,
        .write = ask_for_parts,
        .replied = on_reply,
        .timer_expired = on_timer,
        .ended = on_ended,
        .destroy = destroy,
    };
    static const warren_call_stream_options defaults;
    options = options ? options : &defaults;
    if (!handle_given(client, "client", error) || !options_known(options, error) ||
        !option_at_most("window", options->window, MOST_UNREAD_ANSWERS, error)) {
        warren_message_release(arguments);
        return NULL;
    }
    const warren_call_options plain = {options->timeout_ms, options->conversation};
    const struct call_order order = {operation, arguments, &plain};
    warren_answers *answers = answers_new(client, &form, read_reply, &order, error);
    if (!answers)
        return NULL;
    struct stream_call *stream = stream_of(&answers->call);
    const warren_conversation *parent = sender_conversation(&client->sender, options->conversation);
    stream->credit = stream->window = options->window ? options->window : DEFAULT_WINDOW;
    stream->timeout_ms = options->timeout_ms ? options->timeout_ms : client->timeout_ms;
    stream->confirm_deadline = parent ? parent->deadline : NEVER;
    stream->grant.run = grant;
    return answers_submit(answers, &order, error);
}
