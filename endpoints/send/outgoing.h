/* The steps that every publication, request and reply passes before it is sent. They run on the
 * sending thread, never on the I/O thread, because interceptors and span hooks are user code. */
#ifndef ENDPOINTS_SEND_OUTGOING_H
#define ENDPOINTS_SEND_OUTGOING_H

#include "endpoints/observe/span.h"

struct outgoing {
    const warren_process *process;
    warren_envelope envelope; /* Its message is unsealed, and has been encoded by its dialect. */
    const warren_conversation *conversation; /* Optional. The message continues it. */
    int64_t reply_by;                        /* A request's deadline in ms since the epoch, or 0. */
    struct span *span;                       /* Set if the node is traced. The caller ends it. */
};

/* Starts the span, adds Warren's headers, runs the interceptors, checks the limits and seals the
 * message. A reply gets neither a span nor headers: it is a part of its request's handling. */
bool outgoing_prepare(struct outgoing *outgoing, warren_error *error);

/* For a message that its endpoint has refused. Only starts the span, so that a trace shows the
 * refusal. Returns false. */
bool outgoing_trace_refusal(struct outgoing *outgoing);

#endif
