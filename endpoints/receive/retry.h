/* A delivery that failed, on its way to a later attempt or to the dead letters. Whoever settles the
 * delivery describes the setback, and the I/O thread carries it out. */
#ifndef ENDPOINTS_RECEIVE_RETRY_H
#define ENDPOINTS_RECEIVE_RETRY_H

#include "endpoints/receive/delivery.h"

#include <warren/retry.h>

/* A listener's settings, with their defaults filled in. They never change once it is open. */
struct retry_policy {
    unsigned attempts;
    struct backoff delays;
    unsigned crashes;
    char dead_queue[NAME_SIZE]; /* Empty if it has no dead letters. */
};

enum { REASON_SIZE = 1024 };

struct setback {
    bool is_final;
    char reason[];
};

/* `name` is that of its shared queue, or NULL. `options` may be NULL. */
bool retry_policy_init(struct retry_policy *policy, const warren_node *node, const char *name,
                       const warren_retry_options *options, warren_error *error);

/* The attempts that had failed before this delivery. */
unsigned attempts_before(const warren_message *message);

/* Whether it comes from a retry or a replay, when its turn in any order is long past. */
bool is_out_of_turn(const warren_message *message);

/* For whoever has won delivery_begin_settling: settles the delivery as failed, and returns as
 * delivery_settle does. `reason` may be NULL. */
bool setback_finish_settling(struct delivery *delivery, bool is_final, const char *reason);

/* The rest are for the I/O thread. Each leaves the receipt settled, or with the publish_then_ack.
 */

void setback_carry_out(struct delivery *delivery, bool is_final, const char *reason);

/* Sends a part of a pack to the end of its queue as a message of its own. */
void setback_send_alone(struct delivery *delivery);

#endif
