/* Receiving messages by topic. In a pattern, `*` stands for one word and `#` for any number. */
#ifndef WARREN_SUBSCRIBER_H
#define WARREN_SUBSCRIBER_H

#include <warren/conversation.h>
#include <warren/listener.h>
#include <warren/retry.h>

WARREN_BEGIN_API

/* Receives topics, or else events (event.h) or packets (stream.h). */
typedef struct warren_subscriber warren_subscriber;

/* One message that a subscriber has received, until it is settled. */
typedef struct warren_delivery warren_delivery;

/* The delivery is borrowed until this returns, and is then acknowledged unless the handler settled
 * or deferred it. */
typedef void warren_delivery_handler(warren_delivery *delivery, void *state);

typedef struct warren_subscriber_options {
    void *state; /* For the handler. */
    /* A durable queue, by name or by handle. It collects while nobody listens, and all who name it
     * take its messages in turn. Default: a private queue, which goes with the subscriber. */
    const char *queue_name;
    const warren_queue *queue;       /* In place of `queue_name`, for a queue with settings. */
    const warren_exchange *exchange; /* Where patterns apply. Default: the node's space. */
    unsigned prefetch; /* Unsettled deliveries held at once. Default 256; on a shared queue, 32. */
    warren_dispatch_options dispatch; /* Ordering, a pool of workers, and dropping repeats. */
    warren_retry_options retry;       /* For warren_retry and warren_reject. */
    bool json_only; /* A body that is not JSON goes to the dead letters, and to no handler. */
    WARREN_RESERVED;
} warren_subscriber_options;

/* New. `pattern` may be NULL, to start with none. With a NULL `handler`, you pull. */
warren_subscriber *warren_subscriber_open(warren_process *process, const char *pattern,
                                          warren_delivery_handler *handler,
                                          const warren_subscriber_options *options,
                                          warren_error *error);

/* Deliveries that have not started go back to a shared queue. Those that have, deferred ones too,
 * get the node's close timeout to be settled; this waits for them unless it is on the control
 * thread. Pulled ones go back at once, and settling them then only frees them. */
void warren_subscriber_close(warren_subscriber *subscriber);

/* For pausing it and for its queue's counts. Borrowed. */
warren_listener *warren_subscriber_listener(warren_subscriber *subscriber);

/* These add a pattern and remove one. They wait for the broker; while it is away they return at
 * once and apply when it is back. What is already queued still arrives. A shared queue's patterns
 * hold for all who share it. */
bool warren_subscribe(warren_subscriber *subscriber, const char *pattern, warren_error *error);
bool warren_unsubscribe(warren_subscriber *subscriber, const char *pattern, warren_error *error);

/* ---- Pulling: each delivery is yours until you settle it ---- */

/* The next delivery, or NULL with WARREN_TIMEOUT. */
warren_delivery *warren_pull(warren_subscriber *subscriber, unsigned timeout_ms,
                             warren_error *error);

/* Waits for `least` deliveries, adds those that have already arrived up to `most`, and returns how
 * many it stored. Fewer than `least` come with an error. No more than the prefetch ever arrive. */
size_t warren_pull_many(warren_subscriber *subscriber, warren_delivery **deliveries, size_t least,
                        size_t most, unsigned timeout_ms, warren_error *error);

/* New: succeeds when there is something to pull. It consumes nothing,
 * so it can race other futures. */
warren_future *warren_subscriber_readable(warren_subscriber *subscriber, warren_error *error);

/* ---- A delivery ---- */

/* All of these are borrowed from it. */
const char *warren_delivery_topic(const warren_delivery *delivery);
warren_message *warren_delivery_message(warren_delivery *delivery);
warren_conversation *warren_delivery_conversation(warren_delivery *delivery);
json_t *warren_delivery_json(warren_delivery *delivery); /* NULL if the body is not JSON */

/* Whether it was delivered before, and so may have been handled. */
bool warren_delivery_is_redelivered(const warren_delivery *delivery);

/* Counts from 1, and up with each warren_retry. */
unsigned warren_delivery_attempt(const warren_delivery *delivery);

/* Called in the handler: keeps the delivery until you settle it, once, from any thread. */
void warren_delivery_defer(warren_delivery *delivery);

/* Each of these settles the delivery, and frees it if it was deferred or pulled. False if it was
 * settled before, which is logged, or if the node is closed, which has handed it back. */
bool warren_ack(warren_delivery *delivery);

/* To be delivered again, at once. A retained stream cannot do that: there it is rejected, with its
 * offset in the reason, and this returns false. */
bool warren_requeue(warren_delivery *delivery);

/* To be delivered again after a pause; when the attempts are used up, to the dead letters. The
 * reader of a retained stream has one attempt. The reason is logged, and kept with a dead letter.
 */
bool warren_retry(warren_delivery *delivery, const char *format, ...) WARREN_PRINTF(2, 3);

/* To the dead letters now. */
bool warren_reject(warren_delivery *delivery, const char *format, ...) WARREN_PRINTF(2, 3);

WARREN_END_API

#endif
