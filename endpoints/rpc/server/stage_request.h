/* The stages that admit a request and run its handler. */
#ifndef ENDPOINTS_RPC_SERVER_STAGE_REQUEST_H
#define ENDPOINTS_RPC_SERVER_STAGE_REQUEST_H

#include "endpoints/receive/stage.h"

/* Checks the request against the server in its request_state, and finds its operation. */
bool stage_admit_request_add(warren_listener *listener, warren_error *error);

bool stage_run_operation_add(warren_listener *listener, warren_error *error);

#endif
