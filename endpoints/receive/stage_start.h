/* The stage at which a handler's thread claims the delivery. */
#ifndef ENDPOINTS_RECEIVE_STAGE_START_H
#define ENDPOINTS_RECEIVE_STAGE_START_H

#include "endpoints/receive/stage.h"

bool stage_start_add(warren_listener *listener, warren_error *error);

#endif
