/* Functions that see each message that a process sends or receives, and may change or refuse it. */
#ifndef WARREN_INTERCEPTOR_H
#define WARREN_INTERCEPTOR_H

#include <warren/conversation.h>
#include <warren/message.h>
#include <warren/process.h>

WARREN_BEGIN_API

typedef enum warren_direction {
    /* Runs before the handler, on the handler's thread. For a reply, it runs on the thread that
     * first reads the reply. */
    WARREN_INBOUND,
    /* Runs on the sending thread, after Warren has added its own headers. */
    WARREN_OUTBOUND,
} warren_direction;

typedef enum warren_message_kind {
    WARREN_REQUEST,       /* A call's arguments. */
    WARREN_REPLY,         /* A call's result. */
    WARREN_FAILURE_REPLY, /* A call's failure, sent instead of a result. */
    WARREN_PUBLICATION,   /* A message to a topic or a queue. */
    WARREN_EVENT,         /* See event.h. */
    WARREN_PACKET,        /* See stream.h. */
} warren_message_kind;

/* A message and where it is going. It is borrowed until the interceptor returns. */
typedef struct warren_envelope {
    warren_message_kind kind; /* What the message is. */
    /* The service, topic or route. For a reply, the service that was called. */
    const char *destination;
    const char *operation;   /* The operation of a request or its reply, else NULL. */
    warren_message *message; /* You may change it, as with warren_message_set_header. */
    const char *exchange;    /* The full exchange name of a publication, event or packet. */
} warren_envelope;

/* Returns true to pass the message on. To refuse it, write `return warren_error_set(refusal, ...)`.
 * The sender, or the caller of a request, then gets that error. */
typedef bool warren_interceptor(const warren_envelope *envelope, void *state,
                                warren_error *refusal);

/* Appends an interceptor to the inbound or the outbound chain of `process`. Interceptors run in the
 * order that they were added. From now on it applies to all of the process's endpoints, or with
 * warren_basic(node) to all basic endpoints. Signing and role checks (security.h) have fixed
 * positions before and after these chains. */
bool warren_intercept(warren_process *process, warren_direction direction,
                      warren_interceptor *interceptor, void *state, warren_error *error);

WARREN_END_API

#endif
