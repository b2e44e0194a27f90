/* The stage that runs a subscriber's handler as a task. */
#ifndef ENDPOINTS_PUBSUB_STAGE_TASK_H
#define ENDPOINTS_PUBSUB_STAGE_TASK_H

#include "endpoints/receive/stage.h"

/* In place of stage_run_handler_add. A `stack_size` of 0 is the default. */
bool stage_task_add(warren_listener *listener, size_t stack_size, warren_error *error);

/* Whether the caller is a handler of the delivery's subscriber, and a close has cancelled it. */
bool delivery_handler_is_cancelled(const struct delivery *delivery);

#endif
