/*
 * Runs a function that may block, such as a name lookup, on a thread of its own, and gives its
 * result to the loops that wait for it. Such a call cannot be interrupted, so a loop only stops
 * waiting. Whoever asks for the same thing meanwhile joins the call that is running, so threads do
 * not pile up behind one that hangs. Call these functions on a loop's thread.
 */
#ifndef TRANSPORT_BLOCKING_CALL_H
#define TRANSPORT_BLOCKING_CALL_H

#include "core/loop.h"
#include "core/refcount.h"

struct blocking_call;

struct blocking_call_type {
    const char *thread_name;
    bool (*is_same)(const struct blocking_call *call, const struct blocking_call *other);
    /* Runs on the call's thread. It may outlive the loop, so it uses only what the call owns. */
    void (*run)(struct blocking_call *call);
    void (*destroy)(struct blocking_call *call); /* Runs on any thread. */
};

/* Embed it in a struct that holds the arguments and the result. Fill in only `type`. */
struct blocking_call {
    const struct blocking_call_type *type;
    struct refcount refs;
    LIST_HEAD(, blocking_wait) waits;
    LIST_ENTRY(blocking_call) link;
};

/* `call` is borrowed, and other loops may be reading it. */
typedef void blocking_call_done(const struct blocking_call *call, void *owner);

/*
 * Takes `call`, and starts it or joins an equal one. `done` runs once, in a later turn, unless the
 * wait is cancelled. Returns NULL if memory or threads have run out.
 */
struct blocking_wait *blocking_call_start(struct blocking_call *call, struct loop *loop,
                                          blocking_call_done *done, void *owner,
                                          warren_error *error);

/* Allowed only before `done` runs. Cancel every wait before its loop stops. Accepts NULL. */
void blocking_wait_cancel(struct blocking_wait *wait);

#endif
