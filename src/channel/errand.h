/* A message that a consumer sends on a pooled channel, and whose confirm a delivery's
 * acknowledgement waits for. The I/O thread owns it. */
#ifndef CHANNEL_ERRAND_H
#define CHANNEL_ERRAND_H

#include "channel/receipt.h"

struct consumer;

/* A copy is tried until the broker takes it. A reply that the broker refuses is given up. */
enum errand_kind { ERRAND_COPY, ERRAND_REPLY, ERRAND_PACKED_REPLY };

/* Sends `message`, which is sealed, to the queue `key`, and then acknowledges the receipt.
 * `declaration` makes that queue, or is NULL. False without memory. */
bool errand_run(struct consumer *consumer, enum errand_kind kind, const struct command *declaration,
                struct receipt *receipt, const char *key, warren_message *message);

/* The receipt is no longer held. */
void errand_forget(struct receipt *receipt);

/* No receipt is held any more. */
void errands_close(struct consumer *consumer);

#endif
