/* A call that is sent again when an attempt fails or gets no reply. Every attempt is the same
 * message, so a late reply to any of them ends the call. The I/O thread owns the call once it is
 * submitted. */
#include "endpoints/rpc/client/call_retry.h"

#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/dialects/warren.h"
#include "endpoints/rpc/client/seen_replies.h"

enum { DEFAULT_ATTEMPTS = 3, DEFAULT_BACKOFF_MS = 50, LONGEST_BACKOFF_MS = 5000 };

struct retried_call {
    struct call call;
    unsigned max_attempts;
    unsigned attempt_timeout_ms;
    struct backoff backoff;
    unsigned attempts;
    bool is_backing_off;
    struct seen_replies failures;
    struct timer timer; /* The attempt's timeout, or the end of the backoff after it. */
};

static struct retried_call *retried_of(struct call *call) {
    return CONTAINER_OF(call, struct retried_call, call);
}

static void set_timer(struct retried_call *retried, instant due) {
    timer_set(&call_loop(&retried->call)->timers, &retried->timer, due);
}

static void attempt(struct call *call) {
    struct retried_call *retried = retried_of(call);
    retried->attempts++;
    retried->is_backing_off = false;
    if (retried->attempt_timeout_ms)
        set_timer(retried, clock_after_ms(retried->attempt_timeout_ms));
    call_send(call);
}

/* Returns false if there will be no further attempt. */
static bool try_later(struct retried_call *retried) {
    if (retried->is_backing_off)
        return true;
    const instant due = backoff_jittered_deadline(retried->backoff, retried->attempts - 1);
    if (retried->attempts == retried->max_attempts || due >= retried->call.deadline)
        return false;
    retried->is_backing_off = true;
    set_timer(retried, due);
    return true;
}

/* The last attempt waits for its reply until the call's own deadline. */
static void on_timer(struct timer *timer) {
    struct retried_call *retried = CONTAINER_OF(timer, struct retried_call, timer);
    if (!retried->is_backing_off)
        try_later(retried);
    else if (retried->call.is_held || retried->call.is_in_send_queue) /* It is still unconfirmed. */
        set_timer(retried, clock_after_ms(retried->backoff.min_ms));
    else
        attempt(&retried->call);
}

static bool is_worth_retrying(const struct call *call, warren_message *reply) {
    if (!is_failure(reply) ||
        !message_check(reply, call->client->sender.node->settings.max_body_size, NULL))
        return false;
    warren_error failure;
    failure_to_error(reply, &failure);
    return failure.retryable;
}

/* The duplicate of one attempt's failure must not count as the failure of the next. */
static void on_reply(struct call *call, warren_message *reply) {
    if (!seen_replies_add(&retried_of(call)->failures, reply, HEADER_FAILURE_ID))
        return;
    if (!is_worth_retrying(call, reply) || !try_later(retried_of(call)))
        call_end(call, warren_message_ref(reply), NULL);
}

static void on_refused(struct call *call, const warren_error *error) {
    if (!error->retryable || !try_later(retried_of(call)))
        call_end(call, NULL, error);
}

static void on_ended(struct call *call) {
    set_timer(retried_of(call), NEVER);
    seen_replies_free(&retried_of(call)->failures);
}

/* A server with dedup recognises repeated attempts by their message id. */
static void assign_id(struct call *call) {
    warren_message *request = call->send.message;
    if (!request->properties[PROPERTY_MESSAGE_ID])
        warren_message_set_id(request, dialect_correlation_text(request));
}

struct call *retried_call_new(warren_rpc_client *client, const struct call_spec *spec,
                              warren_error *error) {
    static const struct call_type type = {
        .size = sizeof(struct retried_call),
        .write = assign_id,
        .start = attempt,
        .replied = on_reply,
        .refused = on_refused,
        .ended = on_ended,
    };
    const warren_call_options *options = spec->options;
    if (client && !options->idempotent) {
        warren_message_release(spec->arguments);
        error_set(error, WARREN_INVALID,
                  "attempts, attempt_timeout_ms and retry_delay_ms are for an idempotent call");
        return NULL;
    }
    struct call *call = call_new(client, &type, spec, error);
    if (!call)
        return NULL;
    struct retried_call *retried = retried_of(call);
    retried->max_attempts = options->attempts ? options->attempts : DEFAULT_ATTEMPTS;
    retried->attempt_timeout_ms = options->attempt_timeout_ms;
    retried->backoff =
        backoff_with_defaults((struct backoff){options->retry_delay_ms},
                              (struct backoff){DEFAULT_BACKOFF_MS, LONGEST_BACKOFF_MS});
    retried->timer.expired = on_timer;
    return call;
}
