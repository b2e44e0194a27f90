/* A published message from its acceptance to its outcome, and flushes. The sending thread builds a
 * publication, and then the I/O thread owns it. */
#ifndef ENDPOINTS_PUBSUB_PUBLICATION_H
#define ENDPOINTS_PUBSUB_PUBLICATION_H

#include "endpoints/pubsub/publisher.h"
#include "endpoints/send/completion.h"

/* A publication with no message is a flush, which completes when it is the oldest one pending.
 * It needs no reference to the publisher, which stays open until every publication has ended. */
struct publication {
    bool is_pending; /* It is in the publisher's pending confirms. */
    uint16_t block_size;
    warren_publisher *publisher;
    struct work work;
    struct send send;
    struct delayed_send *delayed; /* Or NULL. It is sent in place of `send`, and borrows from it. */
    int64_t *sequence; /* In the message's headers, for the I/O thread to fill in, or NULL. */
    instant deadline;
    struct measure measure;
    TAILQ_ENTRY(publication) link;
    /* Either may be NULL. They are separate because cancelling the future must not change what the
     * callback is told. */
    struct completion *for_future;
    struct completion *for_callback; /* It is just ahead of the publication, in the same block. */
    char key[];
};

static inline bool publication_has_completion(const struct publication *publication) {
    return publication->for_future || publication->for_callback;
}

void publication_release(struct publication *publication);

/* Where a delayed message with that routing key goes. It borrows the key. */
struct delay_destination publication_destination(const warren_publisher *publisher,
                                                 const char *key);

/* Takes `message`, which is sealed. `due` is NULL unless it is delayed. The rest is as for
 * publisher_send. */
bool publication_start(warren_publisher *publisher, const char *key, warren_message *message,
                       const warren_publish_options *options, const struct due_time *due,
                       warren_future **future, warren_error *error);

#endif
