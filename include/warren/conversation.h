/* The context that travels with a piece of work: its id, deadline, actor, roles and trace.
 *
 * While a handler runs, its request or delivery is the thread's current conversation. Whatever the
 * handler sends inherits it, and so do the callbacks of the calls that it makes. On another thread,
 * or for a first call on someone's behalf, name a conversation in the call's options.
 */
#ifndef WARREN_CONVERSATION_H
#define WARREN_CONVERSATION_H

#include <warren/error.h>

WARREN_BEGIN_API

/* One piece of work's context, counted by reference. */
typedef struct warren_conversation warren_conversation;

typedef struct warren_conversation_options {
    const char *id;           /* Travels with all that is sent in it. Default: a random one. */
    const char *actor;        /* Who asks. A claim, which any sender can make. */
    const char *const *roles; /* Ends with NULL. */
    const char *traceparent;  /* W3C trace context. */
    const char *tracestate;   /* Its W3C companion, passed on as it is. */
    unsigned timeout_ms;      /* From now, for all calls together. Default: no deadline. */
    WARREN_RESERVED;
} warren_conversation_options;

/* New: a conversation to name in the options of a call, a publication or a task. */
warren_conversation *warren_conversation_new(const warren_conversation_options *options,
                                             warren_error *error);

/* The conversation of the running handler or callback, or NULL. Borrowed until that returns. */
warren_conversation *warren_conversation_current(void);

/* A new reference to the same conversation. */
warren_conversation *warren_conversation_ref(warren_conversation *conversation);

/* Gives back one reference. The last frees it. */
void warren_conversation_release(warren_conversation *conversation);

/* All of these accept NULL, which has nothing. Strings are borrowed, and NULL if there is none. */
const char *warren_conversation_id(const warren_conversation *conversation);
const char *warren_conversation_actor(const warren_conversation *conversation);
const char *warren_conversation_traceparent(const warren_conversation *conversation);
const char *warren_conversation_tracestate(const warren_conversation *conversation);
const char *warren_conversation_sender(const warren_conversation *conversation); /* a process id */
bool warren_conversation_has_role(const warren_conversation *conversation, const char *role);

/* Milliseconds until the deadline: 0 once it has passed, and -1 if there is none. */
int64_t warren_conversation_remaining_ms(const warren_conversation *conversation);

WARREN_END_API

#endif
