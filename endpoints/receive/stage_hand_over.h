/* The stage that moves deliveries from the I/O thread to the control thread. */
#ifndef ENDPOINTS_RECEIVE_STAGE_HAND_OVER_H
#define ENDPOINTS_RECEIVE_STAGE_HAND_OVER_H

#include "endpoints/receive/stage.h"

bool stage_hand_over_add(warren_listener *listener, warren_error *error);

#endif
