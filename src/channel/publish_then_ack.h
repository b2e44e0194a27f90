/* What a consumer publishes before it acknowledges a delivery: a reply, or a copy that replaces the
 * delivery. The broker never gets the acknowledgement without that message. The I/O thread owns it.
 */
#ifndef CHANNEL_PUBLISH_THEN_ACK_H
#define CHANNEL_PUBLISH_THEN_ACK_H

#include "channel/confirmed_publish.h"
#include "channel/pool.h"

struct consumer;

struct publish_then_ack {
    struct pool *pool; /* The consumer's owner must set it to use these functions. */
    LIST_HEAD(, destination) destinations;
    struct reply_pack *reply_pack; /* Replies that will be sent as one pack, or NULL. */
    struct deferred_call flush;
    /* That pack goes when all calls in a pack have been answered, or else at this timer. */
    struct timer linger;
    size_t replies_without_ack; /* That wait for a confirm, as the parts of a stream do. */
    instant refused_at;   /* When the broker last closed a channel that carried replies, or 0. */
    bool lost_connection; /* It closed the whole connection then. */
};

void publish_then_ack_init(struct publish_then_ack *outgoing);

/* Sends `reply` and acknowledges the receipt. If the broker refuses the reply, the consumer's
 * `reply_refused` event follows instead, perhaps from inside this call. */
void publish_then_ack_reply(struct consumer *consumer, struct receipt *receipt,
                            const struct reply *reply);

/* Takes `copy` and seals it. It goes to the queue that `declaration` declares, or to the consumer's
 * own if that is NULL. It is retried until the broker confirms it or the receipt is lost, and the
 * receipt is acknowledged after the confirm. If out of memory, returns false and leaves the receipt
 * as it was. */
bool publish_then_ack_copy(struct consumer *consumer, struct receipt *receipt, warren_message *copy,
                           const struct command *declaration);

/* Sends the replies that wait to be packed. */
void publish_then_ack_flush(struct consumer *consumer);

void publish_then_ack_report_lost_reply(const struct consumer *consumer, const warren_error *error);

/* The consumer's channel has ended. */
void publish_then_ack_note_end(struct consumer *consumer, const warren_error *error, bool is_lost);

/* Call this once the consumer holds no receipts. */
void publish_then_ack_close(struct consumer *consumer);

#endif
