/* What a consumer sends before it acknowledges a delivery: a reply, or a copy that takes the
 * delivery's place. The broker never sees the acknowledgement without it. The I/O thread owns it.
 */
#ifndef CHANNEL_PUBLISH_THEN_ACK_H
#define CHANNEL_PUBLISH_THEN_ACK_H

#include "channel/confirmed_publish.h"
#include "channel/pool.h"

struct consumer;

struct publish_then_ack {
    struct pool *pool; /* Set by an owner that uses any of this. */
    LIST_HEAD(, destination) destinations;
    struct gathering *gathering; /* Replies that will leave as one pack, or NULL. */
    struct deferred_call flush;
};

void publish_then_ack_init(struct publish_then_ack *outgoing);

/* Sends `reply`, which is sealed, to the queue `address`, and acknowledges the receipt. */
void publish_then_ack_reply(struct consumer *consumer, struct receipt *receipt, const char *address,
                            warren_message *reply);

/* Takes `copy` and seals it. It goes to the queue that `declaration` makes, or with NULL to the
 * consumer's own, and is tried until the broker confirms it or the receipt is lost. Only then is
 * the receipt acknowledged. False without memory, with the receipt as it was. */
bool publish_then_ack_copy(struct consumer *consumer, struct receipt *receipt, warren_message *copy,
                           const struct command *declaration);

/* Sends the replies that wait to be packed. */
void publish_then_ack_flush(struct consumer *consumer);

void publish_then_ack_report_lost_reply(const struct consumer *consumer, const warren_error *error);

/* No receipt is held any more. */
void publish_then_ack_close(struct consumer *consumer);

#endif
