/* Publishes a message on a pooled channel, and acknowledges a delivery once the broker has
 * confirmed it. The I/O thread owns it. */
#ifndef CHANNEL_CONFIRMED_PUBLISH_H
#define CHANNEL_CONFIRMED_PUBLISH_H

#include "channel/receipt.h"
#include "core/conversation.h"

struct consumer;

/* All of it is borrowed. */
struct reply {
    warren_conversation *request;
    const char *address;
    warren_message *message; /* Sealed. */
    bool is_replacement;     /* A failure in place of one that was refused. */
    /* NULL or "" for the default exchange. Any other name must live as long as the message. */
    const char *exchange;
    /* It must reach a queue, or `reply_refused` follows. Never for a direct reply-to address, for
     * which RabbitMQ 3.10 returns even what it has delivered. */
    bool is_mandatory;
    bool was_not_queued; /* For `reply_refused`: the broker took it, but no queue did. */
};

static inline bool reply_has_exchange(const struct reply *reply) {
    return reply->exchange && *reply->exchange;
}

/* A copy is retried until the broker accepts it. The consumer's owner hears of a reply that the
 * broker refuses, and of a copy that is too large or that its user may not send. */
enum confirmed_publish_kind {
    CONFIRMED_PUBLISH_COPY,
    CONFIRMED_PUBLISH_RETURN, /* A copy in place of a return: see delivery_limit.h. Tried once. */
    CONFIRMED_PUBLISH_REPLY,
    CONFIRMED_PUBLISH_PACKED_REPLY
};

/* Sends `message`, which is sealed, to the queue `key`, and then acknowledges the receipt.
 * `declaration` declares that queue, or is NULL. Returns false if out of memory, or for a return if
 * an alarm would hold it up. */
bool confirmed_publish_run(struct consumer *consumer, enum confirmed_publish_kind kind,
                           const struct command *declaration, struct receipt *receipt,
                           const char *key, warren_message *message);

/* The same for a reply. */
bool confirmed_publish_reply(struct consumer *consumer, struct receipt *receipt,
                             const struct reply *reply);

/* From the first call until the second, copies for that queue wait, but for a second at most. */
void confirmed_publish_hold(struct consumer *consumer, const struct command *declaration);
void confirmed_publish_resume(struct consumer *consumer, const struct command *declaration);

/* Call this when the consumer stops holding the receipt. */
void confirmed_publish_forget(struct receipt *receipt);

/* Call this once the consumer holds no receipts. */
void confirmed_publishes_close(struct consumer *consumer);

#endif
