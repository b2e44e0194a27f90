/* The server's side of cancellation: the calls that it was told to drop, and the requests that wait
 * to hear of that. Safe on any thread. It costs nothing for a request that nobody cancels or asks
 * about. */
#ifndef ENDPOINTS_RPC_SERVER_CANCELLATION_H
#define ENDPOINTS_RPC_SERVER_CANCELLATION_H

#include "dispatch/future.h"
#include "endpoints/receive/delivery.h"

enum { MOST_CANCELLATIONS = 16384 };

/* Embedded in a request listener. Both tables are keyed by the call. */
struct cancellations {
    pthread_mutex_t lock;
    struct cancelled_call *remembered; /* Oldest first. */
    atomic_uint count;                 /* The size of `remembered`, to read without the lock. */
    struct interest *interests;        /* Requests with a cancellation future and no notice yet. */
};

void cancellations_init(struct cancellations *cancellations);
void cancellations_destroy(struct cancellations *cancellations);

/* Cancels the calls that a caller's notice names. The notice may be malformed. */
void cancellations_note(struct cancellations *cancellations, warren_message *notice);

bool request_is_cancelled(struct delivery *delivery);

/* Returns a future, borrowed from the request, or NULL without memory. It succeeds when the request
 * is cancelled, and fails if the request is answered first. */
warren_future *request_cancellation(struct delivery *delivery, warren_error *error);

/* Whether such a future has succeeded. Its watchers may call this too. */
static inline bool cancellation_has_come(const warren_future *cancellation) {
    return warren_future_is_done(cancellation) && !cancellation->error;
}

/* Call this when the request is being settled. From then on it cannot be cancelled. */
void request_end_cancellation(struct delivery *delivery);

/* Fills in the error that answers a cancelled request. Returns false. */
bool report_cancelled(warren_error *error);

#endif
