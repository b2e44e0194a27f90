/* The stages that limit how many deliveries start in a second. */
#ifndef ENDPOINTS_RECEIVE_STAGE_RATE_LIMIT_H
#define ENDPOINTS_RECEIVE_STAGE_RATE_LIMIT_H

#include "endpoints/receive/stage.h"

/* Add it after the ordering, and before the other gates and dedup. */
bool stage_rate_limit_add(warren_listener *listener, const warren_dispatch_options *options,
                          warren_error *error);

#endif
