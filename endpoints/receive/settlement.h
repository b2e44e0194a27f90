/* The one place that turns a verdict into broker commands, and tells the stages the outcome.
 * Any thread may settle a delivery that is claimed. The I/O thread carries the verdict out. */
#ifndef ENDPOINTS_RECEIVE_SETTLEMENT_H
#define ENDPOINTS_RECEIVE_SETTLEMENT_H

#include "channel/confirmed_publish.h"
#include "endpoints/receive/delivery.h"

enum { REASON_SIZE = 1024 };

/* True for the first caller only, who must go on to settlement_finish. */
static inline bool settlement_begin(struct delivery *delivery) {
    return !atomic_exchange(&delivery->is_settled, true);
}

/* Takes `reply`, which is sealed or NULL. It goes to the delivery's reply_to, and the broker cannot
 * see the acknowledgement without it. `reason` is for a retry or a rejection, and may be NULL. An
 * acknowledgement with a reason becomes a rejection if its reply reaches no queue.
 * Frees a deferred delivery. False if the node is closed. */
bool settlement_finish(struct delivery *delivery, enum verdict verdict, warren_message *reply,
                       const char *reason);

/* Between the two steps of a rejection: takes a further `reply`, and sends it if memory allows. */
void settlement_reply_ahead(struct delivery *delivery, warren_message *reply);

/* Both steps, with no reply or reason. Does nothing to a delivery that is settled. */
void settle(struct delivery *delivery, enum verdict verdict);

/* For a stage: sends the delivery to the dead letters. If it is a request, its caller gets a
 * failure with `code` and `name`. That passes the interceptors, unless this is the I/O thread. */
void settle_as_dead(struct delivery *delivery, int code, const char *name, const char *reason);

/* The same, after settlement_begin. */
void settlement_finish_dead(struct delivery *delivery, int code, const char *name,
                            const char *reason);

/* Puts the delivery off: a whole copy comes to the listener's queue at `epoch_ms`, or in 366 days
 * if that is sooner, with no attempt counted. The acknowledgement follows the copy's confirm, and a
 * close waits for that. If the broker cannot hold the copy, the delivery goes as by settle_as_dead.
 * Frees a deferred delivery. False if it was settled already, or is requeued at once.
 *
 * After settlement_begin, call postponement_start instead. */
bool settle_later(struct delivery *delivery, int64_t epoch_ms);

/* Logs that a user has tried to settle it again. Returns false. */
bool settlement_warn_twice(const struct delivery *delivery);

/* The consumer's events. */
void settlement_on_reply_refused(const struct reply *reply, struct receipt *receipt,
                                 const warren_error *error);
bool settlement_on_copy_refused(struct receipt *receipt, const warren_error *error);
void settlement_on_released(struct receipt *receipt, bool comes_again);

#endif
