/* Makes a reply or a failure ready to send: correlated, translated, signed and sealed. On the
 * thread that answers. */
#ifndef ENDPOINTS_RPC_SERVER_REPLY_MESSAGE_H
#define ENDPOINTS_RPC_SERVER_REPLY_MESSAGE_H

#include "endpoints/rpc/server/request.h"
#include "endpoints/rpc/server/request_translation.h"

/* Addresses a reply or a part, and sends it through outgoing_prepare. */
bool reply_prepare(const struct delivery *delivery, warren_message *answer, warren_error *error);

/* A failure that is ready for settlement_finish, or NULL without memory. */
warren_message *reply_without_interceptors(const struct delivery *delivery,
                                           const warren_error *reason);

/* The same. In a stream it takes the number of `replaced`, if that is not NULL. */
warren_message *reply_signed_failure(const struct delivery *delivery, const warren_error *reason,
                                     const warren_message *replaced);

/* Like reply_without_interceptors, but tries the interceptors first. */
warren_message *reply_prepare_failure(struct reply_position *position, const warren_error *reason);

/* What the caller gets in place of an answer that cannot be sent. NULL only without memory. */
warren_message *reply_substitute(const struct delivery *delivery, warren_error *reason);

#endif
