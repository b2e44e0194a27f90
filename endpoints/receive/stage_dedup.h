/* The stage that keeps a second copy of a message from being handled. */
#ifndef ENDPOINTS_RECEIVE_STAGE_DEDUP_H
#define ENDPOINTS_RECEIVE_STAGE_DEDUP_H

#include "endpoints/receive/stage.h"

/* It remembers the latest `max_ids` ids. */
bool stage_dedup_add(warren_listener *listener, unsigned max_ids, warren_error *error);

#endif
