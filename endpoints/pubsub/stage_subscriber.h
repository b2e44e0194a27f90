/* The stages that admit a subscriber's message and run its handler. */
#ifndef ENDPOINTS_PUBSUB_STAGE_SUBSCRIBER_H
#define ENDPOINTS_PUBSUB_STAGE_SUBSCRIBER_H

#include "endpoints/receive/stage.h"

bool stage_admit_message_add(warren_listener *listener, warren_error *error);
bool stage_run_handler_add(warren_listener *listener, warren_error *error);

#endif
