/* Spans, for a tracing library to record: one for each call, request, publication and delivery.
 *
 * W3C trace context is passed on with or without these hooks. With them, each span takes an id of
 * its own and becomes the parent of whatever is sent within it, and work that comes with no trace
 * starts one.
 */
#ifndef WARREN_TRACE_H
#define WARREN_TRACE_H

#include <warren/interceptor.h>
#include <warren/report.h>

WARREN_BEGIN_API

/* Borrowed until its end hook returns. */
typedef struct warren_span {
    warren_endpoint_role role; /* Which side of the work it is. */
    warren_message_kind kind;  /* WARREN_REQUEST, WARREN_PUBLICATION, WARREN_EVENT, WARREN_PACKET */
    const char *process;       /* Its name. */
    const char *destination;   /* The service, topic or route. */
    const char *operation;     /* Of a request, else NULL. */
    const char *conversation;  /* Its id, or NULL. */
    const char *trace_id;      /* 32 hexadecimal digits. */
    const char *id;            /* 16 of them. */
    const char *parent_id;     /* NULL if it starts the trace. */
    bool is_sampled;           /* As its parent says; true if it has none. */
    int64_t start_ns;          /* Since the epoch. */
    int64_t end_ns;            /* 0 until it ends. */
    const warren_error *error; /* At its end: NULL on success. */
    void *data;                /* Yours, to carry something from one hook to the other. */
} warren_span;

/* Hears of a span's start or its end. */
typedef void warren_span_hook(warren_span *span, void *state);

/* Either hook may be NULL. */
typedef struct warren_trace_options {
    /* Runs on the thread that sends or handles the message, ahead of the interceptors. */
    warren_span_hook *start;
    /* Runs once for each start, on a thread that does nothing else, so it may block. */
    warren_span_hook *end;
    void *state; /* For the hooks. */
    WARREN_RESERVED;
} warren_trace_options;

/* Once for a node. It holds for all of its endpoints, from now until the node has closed. */
bool warren_trace(warren_node *node, const warren_trace_options *options, warren_error *error);

WARREN_END_API

#endif
