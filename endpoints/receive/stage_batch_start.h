/* The stages that take a batch through admission, one delivery at a time. */
#ifndef ENDPOINTS_RECEIVE_STAGE_BATCH_START_H
#define ENDPOINTS_RECEIVE_STAGE_BATCH_START_H

#include "endpoints/receive/stage.h"

/* Add it before the stage that runs the handler. */
bool stage_batch_start_add(warren_listener *listener, warren_error *error);

#endif
