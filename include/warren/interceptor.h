/* Functions that see each message that a process sends or gets, and may change or refuse it. */
#ifndef WARREN_INTERCEPTOR_H
#define WARREN_INTERCEPTOR_H

#include <warren/conversation.h>
#include <warren/message.h>
#include <warren/process.h>

WARREN_BEGIN_API

typedef enum warren_direction {
    /* Runs before the handler, on its thread. For a reply, on the thread that first reads it. */
    WARREN_INBOUND,
    /* Runs on the sending thread, once Warren has added its own headers. */
    WARREN_OUTBOUND,
} warren_direction;

typedef enum warren_message_kind {
    WARREN_REQUEST,       /* A call's arguments. */
    WARREN_REPLY,         /* A call's result. */
    WARREN_FAILURE_REPLY, /* What a call gets in place of a result. */
    WARREN_PUBLICATION,   /* A message to a topic or a queue. */
    WARREN_EVENT,         /* See event.h. */
    WARREN_PACKET,        /* See stream.h. */
} warren_message_kind;

/* Borrowed for the length of the call. */
typedef struct warren_envelope {
    warren_message_kind kind; /* What the message is. */
    const char *destination;  /* The service, topic or route; for a reply, the service called. */
    const char *operation;    /* Of a request or its reply, else NULL. */
    warren_message *message;  /* Yours to change with warren_message_set_header and the like. */
    const char *exchange;     /* Of a publication, event or packet, as the broker names it. */
} warren_envelope;

/* Returns true to pass the message on. To refuse it, `return warren_error_set(refusal, ...)`:
 * the sender, or the caller of a request, gets that error. */
typedef bool warren_interceptor(const warren_envelope *envelope, void *state,
                                warren_error *refusal);

/* Appends to one of the two chains of `process`, which run in the order they were built. It holds
 * for all of the process's endpoints from now on; with warren_basic(node), for all basic ones.
 * Signatures and role rules (security.h) have fixed places around these chains. */
bool warren_intercept(warren_process *process, warren_direction direction,
                      warren_interceptor *interceptor, void *state, warren_error *error);

WARREN_END_API

#endif
