/* What all sending endpoints share: an send queue, the marks that each message gets on its way out,
 * and a close that completes every operation. The I/O thread owns the send queue; the rest is for
 * any thread. */
#ifndef ENDPOINTS_SEND_SENDER_H
#define ENDPOINTS_SEND_SENDER_H

#include "channel/send_queue.h"
#include "endpoints/observe/meter.h"
#include "endpoints/observe/span.h"
#include "endpoints/security/interceptors.h"

struct sender;

struct sender_type {
    bool flushes; /* Closing waits for the operations under way, rather than ending them. */
    /* On the I/O thread, before the send queue closes: ends whatever it does not hold. Optional. */
    void (*end_operations)(struct sender *sender);
    /* On the I/O thread, after it has. Optional. */
    void (*closed)(struct sender *sender);
    void (*destroy)(struct sender *sender);
};

/* Embedded in the endpoint. */
struct sender {
    struct refcount refs;
    const struct sender_type *type;
    struct handle handle;
    warren_process *process;
    warren_node *node;
    const struct command *preparation; /* Optional, set before sender_open: see send_queue.h. */
    unsigned pack_limit;               /* Likewise. */
    /* An operation is inside from its acceptance until the I/O thread has handed its outcome on. */
    struct wait_group operations;
    struct wait_group callbacks; /* From acceptance until the callback has returned. */

    struct meter *meter; /* Optional, set before sender_open. */
    struct work start;
    struct send_queue send_queue;
    bool is_closed;
};

/* From here on, sender_release undoes it. */
void sender_init(struct sender *sender, warren_process *process, const struct sender_type *type);

/* On failure the sender is released. */
bool sender_open(struct sender *sender, warren_error *error);

void sender_close(struct sender *sender);

struct sender *sender_ref(struct sender *sender);
void sender_release(struct sender *sender);

/* The conversation that a message belongs to: the one named, else the current one, else the
 * process's own context. Borrowed, and may be NULL. */
warren_conversation *sender_conversation(const struct sender *sender, warren_conversation *named);

/* Adds the identity and the conversation to an addressed message, then sends it through
 * intercept_and_seal. */
bool sender_prepare(const struct sender *sender, const warren_envelope *envelope,
                    const warren_conversation *conversation, warren_error *error);

/* Accepts an operation and posts its work to the I/O thread, which must check `is_closed`. If this
 * returns true, the operation leaves `operations` in the end, and `callbacks` if it has one. */
bool sender_submit(struct sender *sender, struct work *work, bool has_callback,
                   warren_error *error);

#endif
