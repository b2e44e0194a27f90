/*
 * Tracing spans, for a node on which warren_trace was called. One thread starts a span, and any
 * thread may end it.
 */
#ifndef ENDPOINTS_OBSERVE_SPAN_H
#define ENDPOINTS_OBSERVE_SPAN_H

#include "dispatch/process.h"
#include "endpoints/observe/telemetry.h"

#include <warren/interceptor.h>

struct span;

static inline bool process_is_traced(const warren_process *process) {
    const struct telemetry *telemetry = telemetry_peek(process->node);
    return telemetry && attachment_peek(&telemetry->tracer);
}

struct span *span_start_sending(const warren_process *process, const warren_envelope *envelope,
                                const warren_conversation *parent);
struct span *span_start_handling(const warren_process *process, const warren_envelope *envelope,
                                 warren_conversation *conversation);

/* The next two return NULL unless the node is traced. Do not call them on the I/O thread. */

/* Starts a sending span and puts its context on the message. Call it before sender_prepare. */
static inline struct span *span_send(const warren_process *process, const warren_envelope *envelope,
                                     const warren_conversation *parent) {
    return process_is_traced(process) ? span_start_sending(process, envelope, parent) : NULL;
}

/*
 * Starts a handling span, and replaces the conversation's message by a copy with the span's
 * context. Call it before the interceptors run.
 */
static inline struct span *span_handle(const warren_process *process,
                                       const warren_envelope *envelope,
                                       warren_conversation *conversation) {
    return process_is_traced(process) ? span_start_handling(process, envelope, conversation) : NULL;
}

/*
 * Ends a span. If it failed, the reason is `error`, or else the failure in `reply`. Both may be
 * NULL.
 */
void span_finish(struct span *span, bool has_failed, warren_message *reply,
                 const warren_error *error);

/* Calls span_finish unless `*span` is NULL, and then sets it to NULL. */
static inline void span_end(struct span **span, bool has_failed, warren_message *reply,
                            const warren_error *error) {
    if (!*span)
        return;
    span_finish(*span, has_failed, reply, error);
    *span = NULL;
}

#endif
