/* The stage that collects deliveries into batches. */
#ifndef ENDPOINTS_RECEIVE_STAGE_BATCH_H
#define ENDPOINTS_RECEIVE_STAGE_BATCH_H

#include "endpoints/receive/stage.h"

/* A batch goes on when it has the listener's `batch_size`, or after `wait_ms`. */
bool stage_batch_add(warren_listener *listener, unsigned wait_ms, warren_error *error);

#endif
