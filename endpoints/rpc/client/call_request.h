/* Writes a call's request and sets its deadline, on the caller's thread. */
#ifndef ENDPOINTS_RPC_CLIENT_CALL_REQUEST_H
#define ENDPOINTS_RPC_CLIENT_CALL_REQUEST_H

#include "endpoints/rpc/client/call.h"

/* On success the request is sealed, and has its route. */
bool call_write_request(struct call *call, const struct call_spec *spec, warren_error *error);

#endif
