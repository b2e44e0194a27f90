/* Sending messages to topics. A publish does not wait for the broker, which confirms the messages
 * later, in the order that they were sent. If the connection is lost before a message is confirmed,
 * Warren sends it again. */
#ifndef WARREN_PUBLISHER_H
#define WARREN_PUBLISHER_H

#include <warren/conversation.h>
#include <warren/future.h>
#include <warren/queue.h>

WARREN_BEGIN_API

/* Sends messages to topics. The same type sends events (event.h) and stream packets (stream.h). */
typedef struct warren_publisher warren_publisher;

typedef struct warren_publisher_options {
    const warren_exchange *exchange; /* Default: the exchange of the node's space. */
    const warren_queue *queue;       /* Sends directly to this queue, without topics. */
    bool persistent;                 /* Messages in a durable queue survive a broker restart. */
    bool report_unroutable; /* A message that reaches no queue fails with WARREN_NOT_FOUND. */
    /* The timeout for a confirm, for room in the buffer, and for a flush. Default 30 s. */
    unsigned timeout_ms;
    /* The most unconfirmed messages in the buffer. Default 4,096, at most 10,000,000. */
    unsigned max_messages;
    /* The most bytes in the buffer. Default 32 MiB. A body that is larger than this is still sent,
     * alone. A failed message counts until its callback starts. */
    size_t max_bytes;
    /* Numbers the messages from 1, as one source, for ordered listeners. A message that the
     * publisher refuses gets no number. A message that fails later leaves a gap. */
    bool ordered;
    /* Gives an id to each message that has none, so that listeners can suppress duplicates. */
    bool with_ids;
    /* Sends messages that are ready at the same time as one AMQP message, which is many times
     * faster. Every Warren listener can read that, but other clients cannot. A single message is
     * not delayed. */
    bool packed;
    /* The broker may refuse a message without saying which, as for a topic permission. By default,
     * all that were in flight then fail with WARREN_UNCERTAIN, and later ones overtake them. With
     * this they are sent again one by one, so only that one fails. Some may arrive twice. */
    __attribute__((aligned(8))) bool isolate_refusals;
    uint64_t reserved[11]; /* See WARREN_RESERVED. */
} warren_publisher_options;

typedef struct warren_publish_options {
    /* Runs once on the publisher's process, with this message's outcome. On a failure, `result` is
     * the message that failed. If a message has no callback and no future, the next flush reports
     * its failure. */
    warren_result_callback *done;
    void *state;     /* Passed to `done`. */
    bool never_wait; /* Fails with WARREN_FULL instead of waiting for room in the buffer. */
    warren_conversation *conversation; /* Default: the current conversation. */
    /* The broker holds the message for this long from now, at most 366 days. It is persistent, and
     * its outcome is that the broker has it. Not with `ordered` or `report_unroutable`. */
    uint64_t delay_ms;
    /* The same until a time, in ms since the epoch by this machine's clock. A time that has passed
     * means at once. Set only one of the two. */
    int64_t deliver_at_ms;
    uint64_t reserved[10]; /* See WARREN_RESERVED. */
} warren_publish_options;

/* Returns a new publisher. `topic` is the default for messages that name no topic. It may be
 * NULL. */
warren_publisher *warren_publisher_open(warren_process *process, const char *topic,
                                        const warren_publisher_options *options,
                                        warren_error *error);

/* Closes the publisher. It waits for the confirms, up to the node's close timeout, and then fails
 * the remaining messages. Failures that were not reported to you are logged, with their count. The
 * messages' callbacks run before this returns. If you call this on the control thread, they run
 * next instead. */
void warren_publisher_close(warren_publisher *publisher);

/* Each of these takes its message, and returns when the message is in the buffer. If `topic` is
 * NULL, the publisher's topic is used. */
bool warren_publish(warren_publisher *publisher, const char *topic, warren_message *message,
                    const warren_publish_options *options, warren_error *error);
bool warren_publish_json(warren_publisher *publisher, const char *topic, json_t *value,
                         const warren_publish_options *options, warren_error *error);

/* Like warren_publish, but returns a new future for the outcome. Cancelling the future does not
 * stop the message from being sent. */
warren_future *warren_publish_future(warren_publisher *publisher, const char *topic,
                                     warren_message *message, const warren_publish_options *options,
                                     warren_error *error);

/* Waits until every message that was published earlier has been confirmed or has failed. Returns
 * false if a message with no callback and no future has failed since the last flush. `error` then
 * has the first failure and the number of failures.
 *
 * That includes other threads' messages, so threads that share a publisher need futures or
 * callbacks. */
bool warren_publisher_flush(warren_publisher *publisher, warren_error *error);

WARREN_END_API

#endif
