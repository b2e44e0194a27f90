/* The caller's side of a streamed reply. It puts the parts in order, grants credit, and notices a
 * lost worker. The I/O thread owns the call once it is submitted, except for the count of parts
 * read. */
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/control/control_bus.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/dialects/warren.h"
#include "endpoints/rpc/client/answers.h"

#include <inttypes.h>
#include <string.h>

/* Credit is resent at this interval, as a heartbeat. It shows the worker that the caller is alive,
 * and it comes back unroutable if the worker is gone. However short the call's timeout, the worker
 * is asked to wait for several intervals. */
enum { DEFAULT_WINDOW = 32, REPEAT_MS = 1000, LEAST_IDLE_MS = 10 * REPEAT_MS };

struct stream_call {
    warren_answers answers;
    unsigned window;
    unsigned timeout_ms;
    instant conversation_deadline; /* The conversation's deadline. */
    _Atomic(int64_t) read;
    atomic_bool is_granting; /* `grant` has been posted. */
    struct work grant;

    char source[NAME_SIZE];
    char key[NAME_SIZE];
    int64_t received;       /* Parts received with no gap before them. */
    warren_message **early; /* Parts that came early. NULL, or a ring with room for the window and
                               the final reply. */
    int64_t credit;
    instant quiet_since;
    instant repeat_at;
    struct send notice; /* In the send queue while it has a message. */
    bool must_resend_notice;
    bool has_lost_worker;
};

static struct stream_call *stream_of(struct call *call) {
    return CONTAINER_OF(call, struct stream_call, answers.call);
}

/* Returns false for the single reply of an operation that does not stream. */
static bool is_of_stream(const warren_message *reply) {
    return dialect_is_part(reply) || (field_find(reply->headers, HEADER_SOURCE) &&
                                      field_find(reply->headers, HEADER_SEQUENCE));
}

/* ---- Credit, on the I/O thread ---- */

static void on_notice_sent(struct send *send, const warren_error *error);

/* Credit is unroutable if the worker has died, but also if it has finished and exited. To tell
 * which, the caller sends a "gone" notice to its own reply queue. Everything that the worker sent
 * arrives before that notice. */
static void send_notice(struct stream_call *stream) {
    struct call *call = &stream->answers.call;
    stream->must_resend_notice = stream->notice.message != NULL;
    stream->repeat_at = clock_after_ms(REPEAT_MS);
    if (stream->must_resend_notice)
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
    const bool is_newly_lost = send->was_returned && !stream->has_lost_worker;
    stream->has_lost_worker |= is_newly_lost;
    drop_notice(stream);
    if (call->is_in_flight && error && !error->retryable && !send->was_returned)
        call_abandon(call, error);
    else if (call->is_in_flight && (is_newly_lost || stream->must_resend_notice))
        send_notice(stream);
    warren_future_release(call_future(call));
}

/* There is no timeout while the worker has no credit. */
static instant idle_deadline(const struct stream_call *stream) {
    return stream->received < stream->credit ? clock_add_ms(stream->quiet_since, stream->timeout_ms)
                                             : NEVER;
}

static void set_timer(struct stream_call *stream) {
    struct call *call = &stream->answers.call;
    timer_set(&call_loop(call)->timers, &call->timer,
              clock_earlier(clock_earlier(stream->repeat_at, stream->conversation_deadline),
                            idle_deadline(stream)));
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

static void fail_stream(struct stream_call *stream, warren_error *error) {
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
    } else if (now >= stream->conversation_deadline || now >= idle_deadline(stream)) {
        warren_error error;
        if (now >= stream->conversation_deadline)
            error_set(&error, WARREN_TIMEOUT, "the conversation's deadline has passed");
        else
            error_set(&error, WARREN_TIMEOUT, "no other came within %u ms", stream->timeout_ms);
        fail_stream(stream, &error);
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

/* Checks that `reply` has a valid `number`, and comes from the same run of the handler as the
 * earlier parts. */
static bool check_part(struct stream_call *stream, const warren_message *reply, int64_t number,
                       warren_error *error) {
    const char *source = warren_message_header(reply, HEADER_SOURCE);
    if (field_find(reply->headers, HEADER_NOTICE))
        return report_lost(error, "the worker is gone");
    if (!stream->source[0] && !copy_header(stream->source, reply, HEADER_SOURCE, error))
        return false;
    if (!source || strcmp(source, stream->source) != 0)
        return report_lost(error, "the worker is gone, and the request was delivered anew");
    const bool has_valid_number = dialect_is_part(reply)
                                      ? number >= 1 && number <= stream->credit
                                      : number > stream->received && number <= stream->credit + 1;
    if (!has_valid_number)
        return warren_error_set(error, CODE_INTERNAL, "bad_reply",
                                "the worker sent a part without a number or without credit");
    return number > 1 || !dialect_is_part(reply) ||
           copy_header(stream->key, reply, HEADER_PART_KEY, error);
}

/* Takes the next reply in order. Returns false if the call has ended. */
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

static warren_message **slot_of(const struct stream_call *stream, int64_t number) {
    return &stream->early[number % (stream->window + 1)];
}

/* A part that was sent to a lost connection is redelivered only when the broker notices the loss.
 * Later parts may arrive first. */
static bool keep_early(struct stream_call *stream, warren_message *reply, int64_t number,
                       warren_error *error) {
    if (!stream->early && !(stream->early = calloc(stream->window + 1, sizeof(warren_message *))))
        return error_no_memory(error);
    if (!*slot_of(stream, number))
        *slot_of(stream, number) = warren_message_ref(reply);
    return true;
}

static warren_message *take_early(struct stream_call *stream) {
    if (!stream->early)
        return NULL;
    warren_message *next = *slot_of(stream, stream->received + 1);
    *slot_of(stream, stream->received + 1) = NULL;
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
    if (!check_part(stream, reply, number, &error) ||
        (number > stream->received + 1 && !keep_early(stream, reply, number, &error))) {
        fail_stream(stream, &error);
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
    if (!is_end || is_only_reply || warren_message_size(reply))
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
    static const struct call_type type = {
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
    const struct call_spec spec = {operation, arguments, &plain};
    warren_answers *answers = answers_new(client, &type, read_reply, &spec, error);
    if (!answers)
        return NULL;
    struct stream_call *stream = stream_of(&answers->call);
    const warren_conversation *parent = sender_conversation(&client->sender, options->conversation);
    stream->credit = stream->window = options->window ? options->window : DEFAULT_WINDOW;
    stream->timeout_ms = options->timeout_ms ? options->timeout_ms : client->timeout_ms;
    stream->conversation_deadline = parent ? parent->deadline : NEVER;
    stream->grant.run = grant;
    return answers_submit(answers, &spec, error);
}
