/* The stage that keeps a request from a process which is blocked waiting for it. */
#ifndef ENDPOINTS_RPC_SERVER_STAGE_DEADLOCK_H
#define ENDPOINTS_RPC_SERVER_STAGE_DEADLOCK_H

#include "endpoints/receive/stage.h"

bool stage_deadlock_add(warren_listener *listener, warren_error *error);

/* Whether it is about to refuse such a request, or to hand it back. Either ends the wait. */
bool stage_deadlock_is_recounting(const warren_listener *listener);

#endif
