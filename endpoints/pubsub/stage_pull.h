/* The stage that keeps deliveries until they are pulled, for a subscriber without a handler. */
#ifndef ENDPOINTS_PUBSUB_STAGE_PULL_H
#define ENDPOINTS_PUBSUB_STAGE_PULL_H

#include "endpoints/receive/stage.h"

bool stage_pull_add(warren_listener *listener, warren_error *error);

#endif
