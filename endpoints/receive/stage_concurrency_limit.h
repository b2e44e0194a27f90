/* The gate that bounds how many deliveries are handled at once. */
#ifndef ENDPOINTS_RECEIVE_STAGE_CONCURRENCY_LIMIT_H
#define ENDPOINTS_RECEIVE_STAGE_CONCURRENCY_LIMIT_H

#include "endpoints/receive/stage.h"

/* Add it after the other gates. */
bool stage_concurrency_limit_add(warren_listener *listener, unsigned most, warren_error *error);

#endif
