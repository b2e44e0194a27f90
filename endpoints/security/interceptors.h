/* Runs a process's interceptor chains. Any thread may, because a chain only ever grows. */
#ifndef ENDPOINTS_SECURITY_INTERCEPTORS_H
#define ENDPOINTS_SECURITY_INTERCEPTORS_H

#include "dispatch/process.h"

#include <warren/interceptor.h>

/*
 * The built-in interceptors have fixed positions, so the order in which a program enables them does
 * not matter. Inbound: signing, inflating, the user's chain, roles. Outbound: the user's chain,
 * signing.
 */
enum builtin_position { BUILTIN_SIGNING, BUILTIN_ROLES, BUILTIN_COUNT };

/* Embedded in a built-in interceptor's state, which is freed with the process. */
struct builtin_interceptor {
    struct attachment attachment;
    /*
     * Checks an incoming message. `envelope->message` is the message as it arrived, and `*message`
     * is what a handler would see now. Both are sealed: to make a change, replace the reference in
     * `*message` by one to a copy.
     */
    bool (*inbound)(struct builtin_interceptor *builtin, const warren_envelope *envelope,
                    warren_message **message, warren_error *refusal);
    /* Signs an outgoing message. Only BUILTIN_SIGNING has it. */
    bool (*outbound)(struct builtin_interceptor *builtin, const warren_envelope *envelope,
                     warren_error *refusal);
    /*
     * Swaps settings with `newer`, which is then destroyed. Other threads may be using `builtin`.
     */
    void (*update)(struct builtin_interceptor *builtin, struct builtin_interceptor *newer);
};

/* Takes ownership of `builtin`. Installs it, or updates the one already at that position. */
bool interceptors_install(warren_process *process, enum builtin_position position,
                          struct builtin_interceptor *builtin, warren_error *error);

/*
 * Signs a message and skips the user's chain. It runs no user code, so the I/O thread may call it.
 */
bool intercept_sign_only(const warren_process *process, const warren_envelope *envelope,
                         warren_error *refusal);

/* Runs the user's outbound chain. */
bool intercept_outbound(const warren_process *process, const warren_envelope *envelope,
                        warren_error *error);

/* The last steps for an outgoing message: signs it, checks the limits, and seals it. */
bool intercept_sign_and_seal(const warren_process *process, const warren_envelope *envelope,
                             warren_error *error);

/*
 * Passes a received message through the inbound chain. The message may be shared, so the user's
 * chain gets a copy, which then replaces `*message`. `envelope.message` is the message as it
 * arrived, which is what was signed. It may be NULL if `*message` is still that message.
 */
bool intercept_inbound(const warren_process *process, warren_envelope envelope, bool inflates,
                       warren_message **message, warren_error *refusal);

/* The two halves of intercept_inbound, for a message that was signed with another envelope than
 * the interceptors must see: the signature and the inflating, and then the user's chain and the
 * roles. */
bool intercept_verify(const warren_process *process, warren_envelope envelope, bool inflates,
                      warren_message **message, warren_error *refusal);
bool intercept_verified(const warren_process *process, warren_envelope envelope,
                        warren_message **message, warren_error *refusal);

/* Whether the process signs what it sends. */
bool intercept_signs(const warren_process *process);

#endif
