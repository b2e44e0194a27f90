/* A retry that waits in the listener's memory, where no copy may go to a retry queue. The delivery
 * stays unacknowledged, so the broker still has the message. The I/O thread owns it. */
#ifndef ENDPOINTS_RECEIVE_MEMORY_RETRY_H
#define ENDPOINTS_RECEIVE_MEMORY_RETRY_H

#include "endpoints/receive/delivery.h"

/* Passes from each attempt's delivery to the next, and is freed with the last. */
struct memory_retry {
    unsigned attempts;  /* That failed before its present delivery. */
    instant arrived_at; /* From the broker. */
    struct delivery *delivery;
    struct timer timer;
};

static inline unsigned memory_retry_attempts(const struct delivery *delivery) {
    return delivery->memory_retry ? delivery->memory_retry->attempts : 0;
}

static inline instant memory_retry_arrived_at(const struct delivery *delivery) {
    return delivery->memory_retry ? delivery->memory_retry->arrived_at
                                  : delivery->receipt.arrived_at;
}

/* Whether the retry would be due well before the broker's consumer timeout. */
bool memory_retry_has_time(const struct delivery *delivery, unsigned delay_ms);

/* For a delivery whose receipt is held. After the delay, a new delivery takes that over and goes
 * through the pipeline. Returns false if out of memory. */
bool memory_retry_start(struct delivery *delivery, unsigned delay_ms);

/* The consumer has released the delivery. */
void memory_retry_cancel(struct delivery *delivery);

#endif
