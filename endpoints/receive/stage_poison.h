/* Keeps a message that crashes its worker from circling. The I/O thread owns it.
 *
 * A classic queue does not count deliveries, and a dead program cannot. So a redelivered message is
 * tried on its own, and a mark is left at the broker until it is settled. Marks that are still
 * there are crashes. A mark is an empty queue: the message keeps its place, and nothing is
 * published, which in a memory alarm would stall the very consumer that could end it. */
#ifndef ENDPOINTS_RECEIVE_STAGE_POISON_H
#define ENDPOINTS_RECEIVE_STAGE_POISON_H

#include "endpoints/receive/delivery.h"

struct probation {
    struct trial *trial; /* Under way, or NULL. */
    uint64_t trials;     /* So far. */
    instant rests_until;
};

/* Due for a delivery that is redelivered or comes during a trial. True if it takes the delivery:
 * that goes on to delivery_forward later, or to the dead letters. */
bool probation_take(struct delivery *delivery);

/* The suspect's tag has been settled or lost. */
void probation_end(struct probation *probation);

#endif
