/* The context that travels with a piece of work: its id, deadline, actor, roles and trace.
 *
 * While a handler runs, the conversation of its request or delivery is the thread's current
 * conversation. Every message that the handler sends inherits it, and so do the callbacks of the
 * calls that it makes. To use a conversation on another thread, or to start one on someone's
 * behalf, pass it in the call's options. */
#ifndef WARREN_CONVERSATION_H
#define WARREN_CONVERSATION_H

#include <warren/error.h>

WARREN_BEGIN_API

/* The context of one piece of work. It is reference counted. */
typedef struct warren_conversation warren_conversation;

typedef struct warren_conversation_options {
    const char *id; /* Sent with every message in the conversation. Default: a random id. */
    /* On whose behalf the work is done. It is only a claim, which any sender can make. */
    const char *actor;
    const char *const *roles; /* The actor's roles. The list ends with NULL. */
    const char *traceparent;  /* W3C trace context. */
    const char *tracestate;   /* W3C trace state, passed on unchanged. */
    /* One deadline for all calls in the conversation, counted from now. Default: no deadline. */
    unsigned timeout_ms;
    WARREN_RESERVED;
} warren_conversation_options;

/* Returns a new conversation, to pass in the options of a call, a publication or a task. */
warren_conversation *warren_conversation_new(const warren_conversation_options *options,
                                             warren_error *error);

/* Returns the conversation of the running handler or callback, or NULL. It is borrowed until that
 * handler or callback returns. */
warren_conversation *warren_conversation_current(void);

/* Returns a new reference to the same conversation. */
warren_conversation *warren_conversation_ref(warren_conversation *conversation);

/* Releases one reference. Releasing the last one frees the conversation. */
void warren_conversation_release(warren_conversation *conversation);

/* These accept NULL, which acts as an empty conversation. Strings are borrowed, and are NULL if the
 * conversation has no such value. */
const char *warren_conversation_id(const warren_conversation *conversation);
const char *warren_conversation_actor(const warren_conversation *conversation);
const char *warren_conversation_traceparent(const warren_conversation *conversation);
const char *warren_conversation_tracestate(const warren_conversation *conversation);
const char *warren_conversation_sender(const warren_conversation *conversation); /* a process id */
bool warren_conversation_has_role(const warren_conversation *conversation, const char *role);

/* Returns the milliseconds until the deadline, 0 if it has passed, or -1 if there is none. */
int64_t warren_conversation_remaining_ms(const warren_conversation *conversation);

WARREN_END_API

#endif
