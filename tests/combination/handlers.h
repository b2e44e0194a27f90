/* The handlers, which do to each message what the plan says and note it in the history. */
#ifndef COMBINATION_HANDLERS_H
#define COMBINATION_HANDLERS_H

#include "work.warren.h"

/* Their state is a worker. The first also takes pulled deliveries. */
void handle_delivery(warren_delivery *delivery, void *state);
warren_batch_handler handle_batch;
void handle_request(warren_request *request, void *state);
void handle_other_request(warren_request *request, void *state); /* The catch-all. */
Combination__Work_Handler handle_typed_delivery;
Combination__Worker__Work_Handler handle_typed_request;

/* These start and end the thread that settles what the handlers defer. */
void handlers_start(void);
void handlers_stop(void);

/* Until `ms` from now, handlers that block stay blocked and nothing deferred is settled. That is
 * how a fault comes to strike between the start of a handler and its verdict. */
void handlers_hold_for(unsigned ms);

#endif
