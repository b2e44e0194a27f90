/* The stage of a listener that deals deliveries to worker processes. Any thread, under the lock.
 * A delivery is claimed only when its worker gets to it, so until then it can still go back. */
#ifndef ENDPOINTS_RECEIVE_STAGE_WORKER_POOL_H
#define ENDPOINTS_RECEIVE_STAGE_WORKER_POOL_H

#include "endpoints/receive/listener.h"

struct workers;

/* Before the listener opens. `state` is for the key function. */
bool workers_add(warren_listener *listener, const warren_dispatch_options *options, void *state,
                 warren_error *error);

/* Each of these but workers_deal accepts NULL, for a listener that has none. */

/* Joins their processes. Whatever this returns, workers_close undoes it. */
bool workers_open(struct workers *workers, warren_error *error);

/* On the listener's control thread. Takes the delivery. */
void workers_deal(struct workers *workers, struct delivery *delivery);

void workers_resume(struct workers *workers);

/* The worker whose callback the calling thread is in, or NULL. */
warren_process *workers_current(const struct workers *workers);

/* The worker at `index`, or NULL past the last. */
warren_process *workers_at(const struct workers *workers, size_t index);

/* The steps of a close. workers_drain waits for the handlers that other threads are in, and if
 * `awaits_deferred`, for what they deferred too. */
void workers_stop(struct workers *workers);
void workers_drain(struct workers *workers, bool awaits_deferred, instant deadline);
void workers_close(struct workers *workers);
void workers_free(struct workers *workers);

#endif
