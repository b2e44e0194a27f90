/* The stage that bounds the calls to every worker that a listener holds. */
#ifndef ENDPOINTS_RPC_SERVER_STAGE_BROADCAST_LIMIT_H
#define ENDPOINTS_RPC_SERVER_STAGE_BROADCAST_LIMIT_H

#include "endpoints/receive/stage.h"

bool stage_broadcast_limit_add(warren_listener *listener, warren_error *error);

#endif
