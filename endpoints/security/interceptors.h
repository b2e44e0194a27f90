/* Running a process's interceptor chains. Any thread: the chains only ever grow. */
#ifndef ENDPOINTS_SECURITY_INTERCEPTORS_H
#define ENDPOINTS_SECURITY_INTERCEPTORS_H

#include "dispatch/process.h"

#include <warren/interceptor.h>

/* Warren's own interceptors have fixed places, so no order of calls can get them wrong.
 * Inbound: signing, the user's chain, roles. Outbound: the user's chain, signing. */
enum stock_place { STOCK_SIGNING, STOCK_ROLES, STOCK_PLACE_COUNT };

/* Embedded in the state of one of them, which lasts as long as the process's memory. */
struct stock_interceptor {
    struct attachment attachment;
    /* `envelope->message` is as it arrived, and `*message` as a handler would see it now. Both are
     * sealed: to make a change, swap the reference in `*message` for one to a copy. */
    bool (*admit)(struct stock_interceptor *stock, const warren_envelope *envelope,
                  warren_message **message, warren_error *refusal);
    /* Only at STOCK_SIGNING. */
    bool (*mark)(struct stock_interceptor *stock, const warren_envelope *envelope,
                 warren_error *refusal);
    /* Swaps settings with `newer`, which is then destroyed. Other threads may be using `stock`. */
    void (*update)(struct stock_interceptor *stock, struct stock_interceptor *newer);
};

/* Takes `stock` and puts it in its place, or updates the one that is there. */
bool interceptors_install(warren_process *process, enum stock_place place,
                          struct stock_interceptor *stock, warren_error *error);

/* Only signs a message. That runs no user code, so the I/O thread may call it. */
bool intercept_sign_only(const warren_process *process, const warren_envelope *envelope,
                         warren_error *refusal);

/* The last steps of any outgoing message: the outbound chain, the limits, and the seal. */
bool intercept_and_seal(const warren_process *process, const warren_envelope *envelope,
                        warren_error *error);

/* Passes a received message through the inbound chain. Since others may share that message, the
 * reference in `*message` is swapped for a copy first. `envelope.message` is the message as it
 * arrived, which is what was signed; it may be NULL if `*message` has not been swapped before. */
bool intercept_inbound(const warren_process *process, warren_envelope envelope,
                       warren_message **message, warren_error *refusal);

#endif
