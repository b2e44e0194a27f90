/* The stage that distributes deliveries among worker processes. */
#ifndef ENDPOINTS_RECEIVE_STAGE_WORKER_POOL_H
#define ENDPOINTS_RECEIVE_STAGE_WORKER_POOL_H

#include "endpoints/receive/stage.h"

/* `state` is for the key function. */
bool stage_worker_pool_add(warren_listener *listener, const warren_dispatch_options *options,
                           void *state, warren_error *error);

#endif
