/* A result that is not there yet: a message, an error, or both when a service sent a failure. */
#ifndef WARREN_FUTURE_H
#define WARREN_FUTURE_H

#include <warren/message.h>
#include <warren/process.h>

WARREN_BEGIN_API

/* Completes once, and is counted by reference. */
typedef struct warren_future warren_future;

/* `error` is NULL on success. Both it and `result`, which may be NULL, are borrowed for the length
 * of the callback. */
typedef void warren_result_callback(warren_message *result, const warren_error *error, void *state);

/* New, for you to complete. */
warren_future *warren_future_new(warren_error *error);

/* New. Succeeds after `delay_ms`, or fails with WARREN_CLOSED when `process` closes. Cancel one
 * that is no longer needed. On a standalone process it is the control thread that keeps the time.
 */
warren_future *warren_future_after(warren_process *process, unsigned delay_ms, warren_error *error);

/* A new reference to the same future. */
warren_future *warren_future_ref(warren_future *future);

/* The work behind the future goes on, and its continuations still run. */
void warren_future_release(warren_future *future);

/* These complete the future with a result, with a copy of an error, or as cancelled. The first to
 * do so returns true, and any later one false. Cancelling fails it with WARREN_CANCELLED, and ends
 * the call, timer or task behind it. */
bool warren_future_resolve(warren_future *future, warren_message *result); /* takes; may be NULL */
bool warren_future_fail(warren_future *future, const warren_error *error);
bool warren_future_cancel(warren_future *future);

/* Whether it has succeeded or failed. Never waits. */
bool warren_future_is_done(const warren_future *future);

/* True if the future succeeds within `timeout_ms`. If that passes first, the error is
 * WARREN_TIMEOUT and the future carries on. A task steps aside meanwhile; a thread blocks. */
bool warren_future_wait(warren_future *future, unsigned timeout_ms, warren_error *error);

/* The message of a future that is done, else NULL. Borrowed. */
warren_message *warren_future_result(warren_future *future);

/* Runs `callback` once on `process`, in the conversation that is current now, when the future is
 * done. If the process closes first, it runs then, with WARREN_CLOSED. */
bool warren_future_then(warren_future *future, warren_process *process,
                        warren_result_callback *callback, void *state, warren_error *error);

/* ---- Several at once. None of these changes or cancels the futures that it is given. ---- */

/* True if all succeed within `timeout_ms`. It waits for every one even when some fail, and then
 * reports the first of those in the array. */
bool warren_future_wait_all(warren_future *const *futures, size_t count, unsigned timeout_ms,
                            warren_error *error);

/* The index of the first to be done, whether it succeeded or failed; of those that are done
 * already, the lowest. -1 if none is done within `timeout_ms`. */
int warren_future_wait_first(warren_future *const *futures, size_t count, unsigned timeout_ms,
                             warren_error *error);

/* New: warren_future_wait_all and warren_future_wait_first as futures, to follow with
 * warren_future_then or to combine further. A race has the outcome of its winner. */
warren_future *warren_future_all(warren_future *const *futures, size_t count, warren_error *error);
warren_future *warren_future_first(warren_future *const *futures, size_t count,
                                   warren_error *error);

/* The index of the future that won a race from warren_future_first, or -1 while none has. */
int warren_future_winner(const warren_future *race);

WARREN_END_API

#endif
