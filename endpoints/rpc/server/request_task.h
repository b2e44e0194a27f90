/* Running a request's handler as a task, on the control thread. */
#ifndef ENDPOINTS_RPC_SERVER_REQUEST_TASK_H
#define ENDPOINTS_RPC_SERVER_REQUEST_TASK_H

#include "endpoints/rpc/server/request.h"

/* In place of calling the handler. Returns once that has first waited, or returned. */
void request_task_start(struct delivery *delivery, const struct operation *operation);

/* If the caller is the handler of `delivery` and a close has cancelled it, leaves the request to
 * another worker and returns true. */
bool request_task_give_up(struct delivery *delivery);

#endif
