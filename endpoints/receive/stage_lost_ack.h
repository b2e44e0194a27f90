/* The stages that let a handler's work count although the broker closed its channel. */
#ifndef ENDPOINTS_RECEIVE_STAGE_LOST_ACK_H
#define ENDPOINTS_RECEIVE_STAGE_LOST_ACK_H

#include "endpoints/receive/stage.h"

/* Add the first before the other stages of its position, and the second after them. */
bool stage_lost_ack_add(warren_listener *listener, warren_error *error);
bool stage_lost_ack_add_start(warren_listener *listener, warren_error *error);

#endif
