/*
 * Tracing spans, and the tracer whose thread runs the user's end hook. A span belongs to its call,
 * publication or delivery until it ends, and then to the tracer's thread.
 */
#include "endpoints/observe/span.h"

#include "core/error.h"
#include "core/headers.h"
#include "endpoints/dialects/failure.h"

#include <string.h>
#include <warren/trace.h>

/* The layout of a W3C traceparent: 00-TRACE-SPAN-FLAGS. */
enum {
    TRACE_DIGITS = 32,
    SPAN_DIGITS = 16,
    FLAG_DIGITS = 2,
    TRACE_AT = 3,
    SPAN_AT = TRACE_AT + TRACE_DIGITS + 1,
    FLAGS_AT = SPAN_AT + SPAN_DIGITS + 1,
    TRACEPARENT_SIZE = FLAGS_AT + FLAG_DIGITS + 1,
};

/* The flags of Trace Context level 2. A span passes these on, and must clear any other. */
enum { FLAG_SAMPLED = 1, FLAG_RANDOM_TRACE_ID = 2, HEXADECIMAL = 16 };

/* If the end hook falls this far behind, new work gets no spans. That bounds the memory. */
enum { MAX_ENDED_SPANS = 16384 };

struct tracer {
    struct attachment attachment;
    struct handle handle; /* In the node's list of handles. */
    warren_trace_options options;
    warren_node *node;
    warren_process *process; /* Standalone, so that it holds no reference to the node. */
    atomic_uint ended;       /* Ended spans that wait for the end hook. */
    atomic_bool has_warned;
};

struct span {
    warren_span view;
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

static const char *copy_name(char copy[NAME_SIZE], const char *text) {
    if (!text)
        return NULL;
    text_format(copy, NAME_SIZE, "%s", text);
    return copy;
}

static bool may_start_span(struct tracer *tracer) {
    if (tracer->ended < MAX_ENDED_SPANS)
        return !tracer->process->is_closing;
    if (!atomic_exchange(&tracer->has_warned, true))
        log_write(&tracer->node->log, WARREN_LOG_WARNING, NULL,
                  "work goes without spans while %d of them wait for the end hook",
                  MAX_ENDED_SPANS);
    return false;
}

static struct span *span_new(const warren_process *process, const warren_envelope *envelope,
                             warren_endpoint_role role, const char *conversation) {
    struct tracer *tracer = CONTAINER_OF(attachment_peek(&telemetry_peek(process->node)->tracer),
                                         struct tracer, attachment);
    struct span *span = may_start_span(tracer) ? calloc(1, sizeof *span) : NULL;
    if (!span)
        return NULL;
    node_ref(tracer->node);
    span->tracer = tracer;
    span->view = (warren_span){
        .role = role,
        .kind = envelope->kind,
        .process = copy_name(span->process, process->name),
        .destination = copy_name(span->destination, envelope->destination),
        .operation = copy_name(span->operation, envelope->operation),
        .conversation = copy_name(span->conversation, conversation),
        .trace_id = span->trace_id,
        .id = span->id,
        .is_sampled = true,
        .start_ns = epoch_ns(),
    };
    return span;
}

/*
 * Makes the span a child of `traceparent`, which is valid or NULL. Then sets the traceparent of
 * `message`, which may be NULL, to this span, and runs the start hook.
 */
static struct span *start(struct span *span, const char *traceparent, warren_message *message) {
    text_random_hex(span->id, sizeof span->id);
    unsigned long flags = FLAG_SAMPLED;
    if (traceparent) {
        memcpy(span->trace_id, traceparent + TRACE_AT, TRACE_DIGITS);
        span->view.parent_id = memcpy(span->parent_id, traceparent + SPAN_AT, SPAN_DIGITS);
        flags = strtoul(traceparent + FLAGS_AT, NULL, HEXADECIMAL) &
                (FLAG_SAMPLED | FLAG_RANDOM_TRACE_ID);
        span->view.is_sampled = flags & FLAG_SAMPLED;
    } else {
        text_random_hex(span->trace_id, sizeof span->trace_id);
        warren_message_remove_header(message, HEADER_TRACESTATE);
    }
    char own[TRACEPARENT_SIZE];
    text_format(own, sizeof own, "00-%s-%s-%02lx", span->trace_id, span->id, flags);
    warren_message_set_header(message, HEADER_TRACEPARENT, own);
    const warren_trace_options *options = &span->tracer->options;
    if (options->start)
        options->start(&span->view, options->state);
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
    warren_message *changed = own.message->is_exact ? NULL : own.message;
    const char *traceparent = warren_conversation_traceparent(&own);
    if (!traceparent && (traceparent = warren_conversation_traceparent(parent)))
        message_copy_header(changed, parent->message, HEADER_TRACESTATE);
    return start(span, traceparent, changed);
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
    if (message_is_mutable(copy) && !copy->untraced)
        copy->untraced = warren_message_ref(arrived);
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
    error_free(span->view.error);
    free(span);
    node_release(node);
}

static void run_end_hook(struct work *work) {
    struct span *span = CONTAINER_OF(work, struct span, work);
    if (span->has_failed && !span->view.error) {
        warren_error error;
        if (span->failure)
            failure_to_error(span->failure, &error);
        else
            warren_error_set(&error, CODE_INTERNAL, NULL,
                             "it was refused, rejected or handed back");
        span->view.error = error_clone(&error);
    }
    span->tracer->options.end(&span->view, span->tracer->options.state);
    span_free(span);
}

void span_finish(struct span *span, bool has_failed, warren_message *reply,
                 const warren_error *error) {
    struct tracer *tracer = span->tracer;
    warren_node *node =
        node_ref(tracer->node); /* Once posted, the span may release its reference. */
    span->view.end_ns = epoch_ns();
    span->has_failed = has_failed;
    if (has_failed && error)
        span->view.error = error_clone(error);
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
        process_close_standalone_by(CONTAINER_OF(handle, struct tracer, handle)->process,
                                    close_deadline_for_reports(deadline));
}

static void destroy(struct attachment *attachment) {
    struct tracer *tracer = CONTAINER_OF(attachment, struct tracer, attachment);
    process_release(tracer->process);
    free(tracer);
}

struct tracer_args {
    warren_node *node;
    const warren_trace_options *options;
    bool was_used;
};

static struct attachment *make_tracer(void *argument, warren_error *error) {
    struct tracer_args *tracer_args = argument;
    tracer_args->was_used = true;
    warren_process *process = warren_process_open_standalone("warren-trace", error);
    struct tracer *tracer =
        warren_process_start(process, error) ? allocate(sizeof *tracer, error) : NULL;
    if (tracer) {
        *tracer = (struct tracer){
            .attachment.destroy = destroy,
            .handle.close = take_close_step,
            .options = *tracer_args->options,
            .node = tracer_args->node,
            .process = process_ref(process),
        };
        if (node_join(tracer_args->node, &tracer->handle, error))
            return &tracer->attachment;
        destroy(&tracer->attachment);
    }
    warren_process_close(process);
    return NULL;
}

bool warren_trace(warren_node *node, const warren_trace_options *options, warren_error *error) {
    static const warren_trace_options defaults;
    struct tracer_args tracer_args = {node, options ? options : &defaults};
    if (!handle_given(node, "node", error) || !options_known(tracer_args.options, error))
        return false;
    struct telemetry *telemetry = telemetry_of(node, error);
    return telemetry &&
           attachment_get(&telemetry->tracer, &node->attachment_lock, make_tracer, &tracer_args,
                          error) &&
           (tracer_args.was_used ||
            error_set(error, WARREN_WRONG_STATE, "the node is already traced"));
}
