/* Publishes a message on a pooled channel, and acknowledges a delivery once the broker has
 * confirmed it. The I/O thread owns it. */
#ifndef CHANNEL_CONFIRMED_PUBLISH_H
#define CHANNEL_CONFIRMED_PUBLISH_H

#include "channel/receipt.h"

struct consumer;

/* A copy is retried until the broker accepts it. A reply that the broker refuses is dropped. */
enum confirmed_publish_kind {
    CONFIRMED_PUBLISH_COPY,
    CONFIRMED_PUBLISH_REPLY,
    CONFIRMED_PUBLISH_PACKED_REPLY
};

/* Sends `message`, which is sealed, to the queue `key`, and then acknowledges the receipt.
 * `declaration` declares that queue, or is NULL. Returns false if out of memory. */
bool confirmed_publish_run(struct consumer *consumer, enum confirmed_publish_kind kind,
                           const struct command *declaration, struct receipt *receipt,
                           const char *key, warren_message *message);

/* Call this when the consumer stops holding the receipt. */
void confirmed_publish_forget(struct receipt *receipt);

/* Call this once the consumer holds no receipts. */
void confirmed_publishes_close(struct consumer *consumer);

#endif
