/* One attempt to run a claimed delivery's handler in a transaction, on the handler's thread. */
#ifndef ENDPOINTS_RECEIVE_TRANSACTION_H
#define ENDPOINTS_RECEIVE_TRANSACTION_H

#include "endpoints/receive/stage.h"
#include "endpoints/receive/withheld_verdict.h"

#include <warren/extension.h>

/* Runs the stages after `stage`, unless the database has `key` already. `verdict` starts empty, and
 * must live as long as the delivery.
 *
 * Returns true with the verdict to carry out, or with none if the handler has deferred. Returns
 * false if the database is busy, away or full: the delivery must then be tried again, with the
 * same `verdict`. That may hold a refusal, which the next attempt only stores. */
bool transaction_attempt(const struct stage *stage, struct delivery *delivery,
                         const warren_inbox_key *key, struct withheld_verdict *verdict,
                         warren_error *error);

/* False, with the failure to answer, for a request whose caller has given up since it was admitted.
 */
bool transaction_is_awaited(struct delivery *delivery, warren_error *failure);

#endif
