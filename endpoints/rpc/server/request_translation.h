/* Translates a server's requests and replies with its dialect. A request is decoded on the
 * handler's thread, and a reply is encoded on the thread that answers. */
#ifndef ENDPOINTS_RPC_SERVER_REQUEST_TRANSLATION_H
#define ENDPOINTS_RPC_SERVER_REQUEST_TRANSLATION_H

#include "endpoints/rpc/server/request.h"

/* Only a Warren client can call every worker, so such a call is never in a dialect. */
static inline bool request_has_dialect(const struct delivery *delivery) {
    return dialect_is_set(&requests_of(delivery->listener)->dialect) &&
           !request_is_broadcast(delivery);
}

/* Adds the stage that decodes requests. */
bool request_translation_add(warren_listener *listener, warren_error *error);

/* One reply to a request. See warren_translation for the last two. */
struct reply_position {
    const struct delivery *delivery;
    size_t index;
    bool has_more; /* Set by the translation. */
};

/* `reply` is unsealed, and in Warren's convention. */
bool reply_translate(struct reply_position *position, warren_message *reply, warren_error *error);

#endif
