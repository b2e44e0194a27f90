/* Spans, for a node that has been given hooks. One thread starts a span, and any one ends it. */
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

/* Each of these two gives NULL unless the node is traced. Neither is for the I/O thread. */

/* Before sender_prepare: puts the span's context on the envelope's message. */
static inline struct span *span_send(const warren_process *process, const warren_envelope *envelope,
                                     const warren_conversation *parent) {
    return process_is_traced(process) ? span_start_sending(process, envelope, parent) : NULL;
}

/* Before the interceptors: gives `conversation` a copy of its message with the span's context. */
static inline struct span *span_handle(const warren_process *process,
                                       const warren_envelope *envelope,
                                       warren_conversation *conversation) {
    return process_is_traced(process) ? span_start_handling(process, envelope, conversation) : NULL;
}

/* A span that has failed says why with `error`, else with the failure `reply`, if it has either. */
void span_finish(struct span *span, bool has_failed, warren_message *reply,
                 const warren_error *error);

/* The same if there is a span, which it then forgets. */
static inline void span_end(struct span **span, bool has_failed, warren_message *reply,
                            const warren_error *error) {
    if (!*span)
        return;
    span_finish(*span, has_failed, reply, error);
    *span = NULL;
}

#endif
