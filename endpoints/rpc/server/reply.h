/* Answering a request, on whichever thread does it first. */
#ifndef ENDPOINTS_RPC_SERVER_REPLY_H
#define ENDPOINTS_RPC_SERVER_REPLY_H

#include "endpoints/rpc/server/request.h"

/* Where its answers go: NULL if it names no address, or one that is not safe to publish to. */
const char *request_reply_to(const struct delivery *delivery);

/* Gives the request back to its queue, unless it has been answered. */
void request_requeue(struct delivery *delivery);

/* For the listener_type of a listener of requests. */
extern const struct request_hooks request_hooks;

/* Answers with the failure, and also sends the request to the dead letters. */
void request_fail_and_keep(struct delivery *delivery, const warren_error *error);

#endif
