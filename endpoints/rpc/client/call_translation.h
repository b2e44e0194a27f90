/* Translates a call's request and its replies with the client's dialect. */
#ifndef ENDPOINTS_RPC_CLIENT_CALL_TRANSLATION_H
#define ENDPOINTS_RPC_CLIENT_CALL_TRANSLATION_H

#include "core/message.h"

struct arrival;
struct call;

/* Embedded in the call. The I/O thread owns it until the call ends. */
struct translated_reply {
    warren_message *wire; /* The reply that has the outcome, as it arrived and was signed. */
    warren_message *held; /* Its translation, while the call waits for the end of the replies. */
};

/* On the caller's thread. The request is unsealed, and in Warren's convention. */
bool call_translate_request(const struct call *call, warren_error *error);

/* On the I/O thread. Sets `outcome` to a new reply in Warren's convention, or to NULL if the call
 * must wait for another. */
bool call_translate_reply(struct call *call, const struct arrival *arrival,
                          warren_message **outcome, warren_error *error);

void translated_reply_destroy(struct translated_reply *translated);

#endif
