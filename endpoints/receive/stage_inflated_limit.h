/* The stage that applies `dispatch.max_bytes` to inflated bodies. */
#ifndef ENDPOINTS_RECEIVE_STAGE_INFLATED_LIMIT_H
#define ENDPOINTS_RECEIVE_STAGE_INFLATED_LIMIT_H

#include "endpoints/receive/stage.h"

bool stage_inflated_limit_add(warren_listener *listener, size_t max_bytes, warren_error *error);

#endif
