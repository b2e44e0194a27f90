/* Futures: results that arrive later. A result is a message, an error, or both if a service replied
 * with a failure. */
#ifndef WARREN_FUTURE_H
#define WARREN_FUTURE_H

#include <warren/attachment.h>
#include <warren/message.h>
#include <warren/process.h>

WARREN_BEGIN_API

/* A future completes once. It is reference counted. */
typedef struct warren_future warren_future;

/* Receives an outcome. `error` is NULL on success, and `result` may be NULL. Both are borrowed
 * until the callback returns. */
typedef void warren_result_callback(warren_message *result, const warren_error *error, void *state);

/* Returns a new future, which you complete yourself. */
warren_future *warren_future_new(warren_error *error);

/* Returns a new future that succeeds after `delay_ms`. It fails with WARREN_CLOSED if `process`
 * closes first. Cancel it if you no longer need it. On a standalone process the timer runs on the
 * control thread, so it cannot fire while that thread is blocked. */
warren_future *warren_future_after(warren_process *process, unsigned delay_ms, warren_error *error);

/* Returns a new reference to the same future. */
warren_future *warren_future_ref(warren_future *future);

/* Releases one reference. The future's operation continues, and its callbacks still run. */
void warren_future_release(warren_future *future);

/* These complete the future with a result, with a copy of an error, or as cancelled. They return
 * false if it was already complete. Cancelling fails the future with WARREN_CANCELLED, and also
 * cancels its call, timer or task. */
bool warren_future_resolve(warren_future *future, warren_message *result); /* takes; may be NULL */
bool warren_future_fail(warren_future *future, const warren_error *error);
bool warren_future_cancel(warren_future *future);

/* Whether the future has succeeded or failed. Never waits. */
bool warren_future_is_done(const warren_future *future);

/* Waits, and returns true if the future succeeds within `timeout_ms`. On a timeout, the error is
 * WARREN_TIMEOUT and the future is not affected. A task yields while it waits. Other callers
 * block. */
bool warren_future_wait(warren_future *future, unsigned timeout_ms, warren_error *error);

/* Returns the future's message (borrowed), or NULL if the future is not done. */
warren_message *warren_future_result(warren_future *future);

/* When the future is done, runs `callback` once on `process`, in the conversation that is current
 * now. If the process closes first, the callback runs during the close, with WARREN_CLOSED. */
bool warren_future_then(warren_future *future, warren_process *process,
                        warren_result_callback *callback, void *state, warren_error *error);

/* Takes `attachment`, and destroys it when the future is freed. For the future of
 * warren_answers_each, that is after the last callback has returned. */
void warren_future_attach(warren_future *future, warren_attachment *attachment);

/* ---- Several at once. None of these changes or cancels the futures that it is given. ---- */

/* Returns true if all the futures succeed within `timeout_ms`. It waits for all of them even if
 * some fail, and then reports the failure that is first in the array. */
bool warren_future_wait_all(warren_future *const *futures, size_t count, unsigned timeout_ms,
                            warren_error *error);

/* Returns the index of the first future to complete, whether it succeeded or failed. If several are
 * already done, returns the lowest index. Returns -1 if none is done within `timeout_ms`. */
int warren_future_wait_first(warren_future *const *futures, size_t count, unsigned timeout_ms,
                             warren_error *error);

/* Like warren_future_wait_all and warren_future_wait_first, but each returns a new future instead
 * of waiting. You can pass it to warren_future_then or combine it further. The future from
 * warren_future_first has the outcome of the first future to complete. */
warren_future *warren_future_all(warren_future *const *futures, size_t count, warren_error *error);
warren_future *warren_future_first(warren_future *const *futures, size_t count,
                                   warren_error *error);

/* For a future from warren_future_first, returns the index of the future that completed first, or
 * -1 if none has yet. */
int warren_future_winner(const warren_future *race);

WARREN_END_API

#endif
