/* A result that is not there yet: a message, an error, or both when a service sent a failure. */
#ifndef WARREN_FUTURE_H
#define WARREN_FUTURE_H

#include <warren/message.h>
#include <warren/process.h>

WARREN_BEGIN_API

typedef struct warren_future warren_future;

/* `error` is NULL on success. Both it and `result`, which may be NULL, are borrowed for the length
 * of the callback. */
typedef void warren_result_callback(warren_message *result, const warren_error *error, void *state);

/* New, for you to complete. */
warren_future *warren_future_new(warren_error *error);

/* A new reference to the same future. */
warren_future *warren_future_ref(warren_future *future);

/* The work behind the future goes on, and its continuations still run. */
void warren_future_release(warren_future *future);

/* The first of these three completes the future and returns true; any later one returns false. */
bool warren_future_resolve(warren_future *future, warren_message *result); /* takes; may be NULL */
bool warren_future_fail(warren_future *future, const warren_error *error);
bool warren_future_cancel(
    warren_future *future); /* WARREN_CANCELLED, and ends the work behind it */

bool warren_future_is_done(const warren_future *future);

/* True if the future succeeds within `timeout_ms`. If that passes first, the error is
 * WARREN_TIMEOUT and the future carries on. */
bool warren_future_wait(warren_future *future, unsigned timeout_ms, warren_error *error);

/* The message of a future that is done, else NULL. Borrowed. */
warren_message *warren_future_result(warren_future *future);

/* Runs `callback` once on `process`, in the conversation that is current now, when the future is
 * done. If the process closes first, it runs then, with WARREN_CLOSED. */
bool warren_future_then(warren_future *future, warren_process *process,
                        warren_result_callback *callback, void *state, warren_error *error);

WARREN_END_API

#endif
