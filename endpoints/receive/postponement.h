/* Deliveries that a listener puts off: each stays unsettled until the broker has confirmed a copy
 * of it in the delay ladder. The I/O thread owns them. */
#ifndef ENDPOINTS_RECEIVE_POSTPONEMENT_H
#define ENDPOINTS_RECEIVE_POSTPONEMENT_H

#include "endpoints/receive/delivery.h"

/* Any thread, after settlement_begin. It goes on to settlement_finish. False if it has done so at
 * once, because the delivery cannot be put off. */
bool postponement_start(struct delivery *delivery, int64_t epoch_ms);

/* For a delivery that has one. Its original will come again, so a copy that has not left is not
 * needed. */
void postponement_withdraw(struct delivery *delivery);

/* The listener's consumer has closed. */
void postponements_close(warren_listener *listener);

#endif
