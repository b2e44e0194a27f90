/* The stage that keeps a request from a process which is blocked waiting for it. */
#ifndef ENDPOINTS_RPC_SERVER_STAGE_DEADLOCK_H
#define ENDPOINTS_RPC_SERVER_STAGE_DEADLOCK_H

#include "endpoints/receive/stage.h"

bool stage_deadlock_add(warren_listener *listener, warren_error *error);

#endif
