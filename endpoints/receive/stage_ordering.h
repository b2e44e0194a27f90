/* The stage that puts deliveries in order. */
#ifndef ENDPOINTS_RECEIVE_STAGE_ORDERING_H
#define ENDPOINTS_RECEIVE_STAGE_ORDERING_H

#include "endpoints/receive/stage.h"

/* Widens the consumer's prefetch and byte limit by what the stage may hold. */
bool stage_ordering_add(warren_listener *listener, const warren_dispatch_options *options,
                        warren_error *error);

/* Whether it arrived after the order had passed its number. `delivery` may be NULL. */
bool delivery_is_late(const struct delivery *delivery);

#endif
