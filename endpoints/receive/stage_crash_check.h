/* The stage that sends a message which keeps crashing its workers to the dead letters. */
#ifndef ENDPOINTS_RECEIVE_STAGE_CRASH_CHECK_H
#define ENDPOINTS_RECEIVE_STAGE_CRASH_CHECK_H

#include "endpoints/receive/stage.h"

bool stage_crash_check_add(warren_listener *listener, warren_error *error);

#endif
