/* A worker's side of cancelling: the calls that it has been told to drop, and the requests whose
 * handlers want to hear of it. Any thread, under the lock here. A request that nobody cancels or
 * asks about is never touched. */
#ifndef ENDPOINTS_RPC_SERVER_CANCELLATION_H
#define ENDPOINTS_RPC_SERVER_CANCELLATION_H

#include "dispatch/future.h"
#include "endpoints/receive/delivery.h"

enum { MOST_CANCELLATIONS = 16384 };

/* Embedded in a listener of requests. */
struct cancellations {
    pthread_mutex_t lock;
    struct cancelled_call *remembered; /* Oldest first. */
    atomic_uint count;                 /* Of those. Read without the lock. */
    LIST_HEAD(, interest) interests;
};

void cancellations_init(struct cancellations *cancellations);
void cancellations_destroy(struct cancellations *cancellations);

/* Acts on a caller's notice, which may have any shape. */
void cancellations_note(struct cancellations *cancellations, warren_message *notice);

bool request_is_cancelled(struct delivery *delivery);

/* Borrowed from the request. It succeeds when that is cancelled, and fails when it is answered
 * first. NULL without memory. */
warren_future *request_cancellation(struct delivery *delivery, warren_error *error);

/* For such a future, from its watchers too. */
static inline bool cancellation_has_come(const warren_future *cancellation) {
    return warren_future_is_done(cancellation) && !cancellation->error;
}

/* Once it is being settled: nobody can cancel it any more. */
void request_end_cancellation(struct delivery *delivery);

/* Fills in what a cancelled request is answered with. Returns false. */
bool report_cancelled(warren_error *error);

#endif
