/* Spans, and the tracer whose thread runs their end hook. A span belongs to its piece of work until
 * it ends, and then to that thread. */
#include "endpoints/observe/span.h"

#include "core/error.h"
#include "core/headers.h"
#include "endpoints/dialects/failure.h"

#include <string.h>
#include <warren/trace.h>

/* Where the parts of a traceparent are: 00-TRACE-SPAN-FLAGS. */
enum {
    TRACE_DIGITS = 32,
    SPAN_DIGITS = 16,
    FLAG_DIGITS = 2,
    TRACE_AT = 3,
    SPAN_AT = TRACE_AT + TRACE_DIGITS + 1,
    FLAGS_AT = SPAN_AT + SPAN_DIGITS + 1,
    TRACEPARENT_SIZE = FLAGS_AT + FLAG_DIGITS + 1,
};

/* An end hook that cannot keep up costs spans, not memory. */
enum { MOST_ENDED = 16384 };

struct tracer {
    struct attachment attachment;
    struct handle handle; /* Of the node. */
    warren_trace_options options;
    warren_node *node;
    warren_process *process; /* Stands alone, so that it does not keep the node in memory. */
    atomic_uint ended;       /* Spans that wait for their hook. */
    atomic_bool has_warned;
};

struct span {
    warren_span shown;
    struct tracer *tracer;
    struct work work;
    bool has_failed;
    warren_message *failure;
    char trace_id[TRACE_DIGITS + 1];
    char id[SPAN_DIGITS + 1];
    char parent_id[SPAN_DIGITS + 1];
    char process[NAME_SIZE];
    char destination[NAME_SIZE];
    char operation[NAME_SIZE];
    char conversation[NAME_SIZE];
};

static int64_t epoch_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* ---- Starting ---- */

static const char *keep(char copy[NAME_SIZE], const char *text) {
    if (!text)
        return NULL;
    text_format(copy, NAME_SIZE, "%s", text);
    return copy;
}

static bool has_room(struct tracer *tracer) {
    if (tracer->ended < MOST_ENDED)
        return !tracer->process->is_closing;
    if (!atomic_exchange(&tracer->has_warned, true))
        log_write(&tracer->node->log, WARREN_LOG_WARNING, NULL,
                  "work goes without spans while %d of them wait for the end hook", MOST_ENDED);
    return false;
}

static struct span *span_new(const warren_process *process, const warren_envelope *envelope,
                             warren_endpoint_role role, const char *conversation) {
    struct tracer *tracer = CONTAINER_OF(attachment_peek(&telemetry_peek(process->node)->tracer),
                                         struct tracer, attachment);
    struct span *span = has_room(tracer) ? calloc(1, sizeof *span) : NULL;
    if (!span)
        return NULL;
    node_ref(tracer->node);
    span->tracer = tracer;
    span->shown = (warren_span){
        .role = role,
        .kind = envelope->kind,
        .process = keep(span->process, process->name),
        .destination = keep(span->destination, envelope->destination),
        .operation = keep(span->operation, envelope->operation),
        .conversation = keep(span->conversation, conversation),
        .trace_id = span->trace_id,
        .id = span->id,
        .is_sampled = true,
        .start_ns = epoch_ns(),
    };
    return span;
}

/* Makes the span a child of `traceparent`, which is sound or NULL, and the parent on `message`. */
static struct span *start(struct span *span, const char *traceparent, warren_message *message) {
    text_random_hex(span->id, sizeof span->id);
    if (traceparent) {
        memcpy(span->trace_id, traceparent + TRACE_AT, TRACE_DIGITS);
        span->shown.parent_id = memcpy(span->parent_id, traceparent + SPAN_AT, SPAN_DIGITS);
        span->shown.is_sampled = strchr("13579bdf", traceparent[FLAGS_AT + 1]) != NULL;
    } else {
        text_random_hex(span->trace_id, sizeof span->trace_id);
        warren_message_remove_header(message, HEADER_TRACESTATE);
    }
    char own[TRACEPARENT_SIZE];
    text_format(own, sizeof own, "00-%s-%s-%02d", span->trace_id, span->id, span->shown.is_sampled);
    warren_message_set_header(message, HEADER_TRACEPARENT, own);
    const warren_trace_options *options = &span->tracer->options;
    if (options->start)
        options->start(&span->shown, options->state);
    return span;
}

struct span *span_start_sending(const warren_process *process, const warren_envelope *envelope,
                                const warren_conversation *parent) {
    const warren_conversation own = {.message = envelope->message};
    const bool inherits_id =
        warren_conversation_id(parent) && !warren_message_header(own.message, HEADER_CONVERSATION);
    struct span *span = span_new(
        process, envelope, envelope->kind == WARREN_REQUEST ? WARREN_CLIENT : WARREN_PUBLISHER,
        warren_conversation_id(inherits_id ? parent : &own));
    if (!span)
        return NULL;
    const char *traceparent = warren_conversation_traceparent(&own);
    if (!traceparent && (traceparent = warren_conversation_traceparent(parent)))
        message_copy_header(own.message, parent->message, HEADER_TRACESTATE);
    return start(span, traceparent, own.message);
}

struct span *span_start_handling(const warren_process *process, const warren_envelope *envelope,
                                 warren_conversation *conversation) {
    warren_message *arrived = conversation->message;
    warren_message *copy = message_clone(arrived);
    const warren_endpoint_role role =
        envelope->kind == WARREN_REQUEST ? WARREN_SERVER : WARREN_SUBSCRIBER;
    struct span *span =
        message_is_sound(copy) || !message_is_sound(arrived)
            ? span_new(process, envelope, role, warren_conversation_id(conversation))
            : NULL;
    if (!span) {
        warren_message_release(copy);
        return NULL;
    }
    start(span, warren_conversation_traceparent(conversation), copy);
    message_seal(copy);
    conversation->message = copy;
    warren_message_release(arrived);
    return span;
}

/* ---- Ending ---- */

static void span_free(struct span *span) {
    warren_node *node = span->tracer->node;
    span->tracer->ended--;
    warren_message_release(span->failure);
    error_free(span->shown.error);
    free(span);
    node_release(node);
}

static void run_end_hook(struct work *work) {
    struct span *span = CONTAINER_OF(work, struct span, work);
    if (span->has_failed && !span->shown.error) {
        warren_error error;
        if (span->failure)
            failure_to_error(span->failure, &error);
        else
            warren_error_set(&error, CODE_INTERNAL, NULL,
                             "it was refused, rejected or handed back");
        span->shown.error = error_clone(&error);
    }
    span->tracer->options.end(&span->shown, span->tracer->options.state);
    span_free(span);
}

void span_finish(struct span *span, bool has_failed, warren_message *reply,
                 const warren_error *error) {
    struct tracer *tracer = span->tracer;
    warren_node *node = node_ref(tracer->node); /* The span's own may go while it is posted. */
    span->shown.end_ns = epoch_ns();
    span->has_failed = has_failed;
    if (has_failed && error)
        span->shown.error = error_clone(error);
    else if (has_failed && reply && is_failure(reply))
        span->failure = warren_message_ref(reply);
    span->work.run = run_end_hook;
    tracer->ended++;
    if (!tracer->options.end || !process_post(tracer->process, &span->work))
        span_free(span);
    node_release(node);
}

/* ---- The tracer ---- */

static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    if (step == CLOSE_QUIT)
        warren_process_close(CONTAINER_OF(handle, struct tracer, handle)->process);
}

static void destroy(struct attachment *attachment) {
    struct tracer *tracer = CONTAINER_OF(attachment, struct tracer, attachment);
    process_release(tracer->process);
    free(tracer);
}

struct order {
    warren_node *node;
    const warren_trace_options *options;
    bool was_taken;
};

static struct attachment *make_tracer(void *argument, warren_error *error) {
    struct order *order = argument;
    order->was_taken = true;
    warren_process *process = warren_process_open_standalone("warren-trace", error);
    struct tracer *tracer =
        warren_process_start(process, error) ? allocate(sizeof *tracer, error) : NULL;
    if (tracer) {
        *tracer = (struct tracer){
            .attachment.destroy = destroy,
            .handle.close = take_close_step,
            .options = *order->options,
            .node = order->node,
            .process = process_ref(process),
        };
        if (node_join(order->node, &tracer->handle, error))
            return &tracer->attachment;
        destroy(&tracer->attachment);
    }
    warren_process_close(process);
    return NULL;
}

bool warren_trace(warren_node *node, const warren_trace_options *options, warren_error *error) {
    static const warren_trace_options defaults;
    struct order order = {node, options ? options : &defaults};
    if (!handle_given(node, "node", error) || !options_known(order.options, error))
        return false;
    struct telemetry *telemetry = telemetry_of(node, error);
    return telemetry &&
           attachment_get(&telemetry->tracer, &node->attachment_lock, make_tracer, &order, error) &&
           (order.was_taken || error_set(error, WARREN_WRONG_STATE, "the node is already traced"));
}
