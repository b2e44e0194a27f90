/* A message that a consumer sends on a pooled channel, and whose confirm a delivery's
 * acknowledgement waits for. The I/O thread owns it. */
#ifndef CHANNEL_CONFIRMED_PUBLISH_H
#define CHANNEL_CONFIRMED_PUBLISH_H

#include "channel/receipt.h"

struct consumer;

/* A copy is tried until the broker takes it. A reply that the broker refuses is given up. */
enum confirmed_publish_kind {
    CONFIRMED_PUBLISH_COPY,
    CONFIRMED_PUBLISH_REPLY,
    CONFIRMED_PUBLISH_PACKED_REPLY
};

/* Sends `message`, which is sealed, to the queue `key`, and then acknowledges the receipt.
 * `declaration` makes that queue, or is NULL. False without memory. */
bool confirmed_publish_run(struct consumer *consumer, enum confirmed_publish_kind kind,
                           const struct command *declaration, struct receipt *receipt,
                           const char *key, warren_message *message);

/* The receipt is no longer held. */
void confirmed_publish_forget(struct receipt *receipt);

/* No receipt is held any more. */
void confirmed_publishes_close(struct consumer *consumer);

#endif
