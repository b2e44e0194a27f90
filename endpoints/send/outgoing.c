/* The steps that every outgoing message passes. They run on the sending thread. */
#include "endpoints/send/outgoing.h"

#include "core/headers.h"
#include "endpoints/security/interceptors.h"

static void start_span(struct outgoing *outgoing) {
    outgoing->span = span_send(outgoing->process, &outgoing->envelope, outgoing->conversation);
}

static void add_headers(const struct outgoing *outgoing) {
    warren_message *message = outgoing->envelope.message;
    if (outgoing->reply_by)
        warren_message_set_header_integer(message, HEADER_REPLY_BY, outgoing->reply_by);
    conversation_pass_on(outgoing->conversation, message);
    if (!outgoing->process->is_basic)
        warren_message_set_header(message, HEADER_SENDER, outgoing->process->id);
}

bool outgoing_prepare(struct outgoing *outgoing, warren_error *error) {
    const warren_message_kind kind = outgoing->envelope.kind;
    if (kind != WARREN_REPLY && kind != WARREN_FAILURE_REPLY) {
        /* The span comes first, so that its trace context takes the place of the conversation's. */
        start_span(outgoing);
        add_headers(outgoing);
    }
    return intercept_and_seal(outgoing->process, &outgoing->envelope, error);
}

bool outgoing_trace_refusal(struct outgoing *outgoing) {
    start_span(outgoing);
    return false;
}
