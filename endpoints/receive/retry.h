/* What takes the place of a delivery that failed: a copy that waits for a later attempt, or a dead
 * letter. docs/retries.md has the behaviour and the headers. */
#ifndef ENDPOINTS_RECEIVE_RETRY_H
#define ENDPOINTS_RECEIVE_RETRY_H

#include "endpoints/receive/delivery.h"

#include <warren/retry.h>

/* A listener's warren_retry_options, with their defaults filled in. They never change once it is
 * open. */
struct retry_policy {
    unsigned attempts;
    struct backoff delays;
    unsigned crashes;
    char dead_queue[NAME_SIZE]; /* Empty if it has no dead letters. */
};

/* `name` is that of its shared queue, or NULL. `options` may be NULL. */
bool retry_policy_init(struct retry_policy *policy, const warren_node *node, const char *name,
                       const warren_retry_options *options, warren_error *error);

/* The attempts that had failed before this delivery. */
unsigned attempts_before(const warren_message *message);

/* Such a message has no place in any order: its turn is long past. */
bool is_retry_or_replay(const warren_message *message);

/* Fills in the declaration of the listener's retry queue for that delay. Returns false if out of
 * memory. In either case the caller releases its arguments. */
bool retry_describe_queue(struct command *declaration, const warren_listener *listener,
                          unsigned delay_ms);

/* On the I/O thread. The same for a message that its own queue is too full to take back. */
bool retry_prepare_overflow(warren_listener *listener, struct command *declaration);

/* On the I/O thread, for a retry or a rejection. Logs the failure, and returns a new copy for the
 * queue that it describes in `declaration` and keeps in use. The caller releases the declaration's
 * arguments. Returns NULL for a dead letter if the listener has no queue for those. */
warren_message *retry_make_copy(const struct delivery *delivery, struct command *declaration);

#endif
