/* Tells a consumer's own returns from the other redeliveries, which may follow a worker's crash.
 * AMQP does not say why a message is redelivered, so this counts. The I/O thread owns it.
 *
 * Returned messages go to the head of their queue. So the next redeliveries are taken for those
 * that the consumer returned, until a message arrives for the first time. */
#ifndef CHANNEL_REDELIVERY_H
#define CHANNEL_REDELIVERY_H

#include "transport/transport.h"

/* Zero it for each channel. */
struct redeliveries {
    size_t expected;          /* Of its own returns. */
    uint64_t unexplained_tag; /* The latest redelivery that was not one of those. */
    bool returned_unexplained;
};

static inline void redeliveries_note_arrival(struct redeliveries *redeliveries,
                                             const struct arrival *arrival) {
    if (!arrival->redelivered) {
        redeliveries->expected = 0;
        redeliveries->returned_unexplained = false;
    } else if (redeliveries->expected && !redeliveries->returned_unexplained) {
        redeliveries->expected--;
    } else {
        redeliveries->unexplained_tag = arrival->tag;
    }
}

/* For the latest arrival: it is the copy of an unexplained redelivery. */
static inline void redeliveries_note_unexplained(struct redeliveries *redeliveries,
                                                 const struct arrival *arrival) {
    redeliveries->unexplained_tag = arrival->tag;
}

/* An unexplained redelivery stays unexplained if it is returned and comes once more. */
static inline void redeliveries_note_return(struct redeliveries *redeliveries, uint64_t tag) {
    redeliveries->expected++;
    redeliveries->returned_unexplained |= tag <= redeliveries->unexplained_tag;
}

/* For the latest arrival. */
static inline bool redeliveries_is_unexplained(const struct redeliveries *redeliveries,
                                               const struct arrival *arrival) {
    return arrival->tag == redeliveries->unexplained_tag;
}

#endif
