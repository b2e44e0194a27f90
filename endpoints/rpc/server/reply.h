/* Answering a request, on whichever thread does it first. */
#ifndef ENDPOINTS_RPC_SERVER_REPLY_H
#define ENDPOINTS_RPC_SERVER_REPLY_H

#include "endpoints/rpc/server/request.h"

/* Where its answers go: NULL if it names no address, or one that is not safe to publish to. */
const char *request_reply_to(const struct delivery *delivery);

/* Addresses a reply or a part, and sends it through outgoing_prepare. */
bool reply_prepare(const struct delivery *delivery, warren_message *answer, warren_error *error);

/* Gives the request back to its queue, unless it has been answered. */
void request_requeue(struct delivery *delivery);

/* A failure that is ready for settlement_finish, or NULL without memory. */
warren_message *reply_without_interceptors(const struct delivery *delivery,
                                           const warren_error *reason);

/* For the listener_type of a listener of requests. */
extern const struct request_hooks request_hooks;

#endif
