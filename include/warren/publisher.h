/* Sending messages to topics. Messages are pipelined: each is confirmed by the broker later, in
 * the order sent, and is sent again if the connection is lost before that. */
#ifndef WARREN_PUBLISHER_H
#define WARREN_PUBLISHER_H

#include <warren/conversation.h>
#include <warren/future.h>
#include <warren/queue.h>

WARREN_BEGIN_API

/* Sends to topics, or else sends events (event.h) or packets (stream.h). */
typedef struct warren_publisher warren_publisher;

typedef struct warren_publisher_options {
    const warren_exchange *exchange; /* Default: the node's space. */
    const warren_queue *queue;       /* Sends straight to this queue, with no topics. */
    bool persistent;                 /* In a durable queue, messages outlast a broker's restart. */
    bool report_unroutable; /* A message that no queue takes fails with WARREN_NOT_FOUND. */
    /* For a confirm, for room in the buffer, and for a flush. Default 30 s. */
    unsigned timeout_ms;
    /* The buffer of unconfirmed messages. A body that is larger than it still passes, alone. */
    unsigned max_messages; /* Default 4,096, at most 10,000,000. */
    size_t max_bytes;      /* Default 32 MiB. */
    /* Numbers its messages from 1, as one source, for ordered listeners. A message that is refused
     * takes no number; one that fails later leaves a gap. */
    bool ordered;
    bool with_ids; /* Gives an id to each message without one, for listeners that drop repeats. */
    /* Messages that are ready together travel as one, which is many times faster. Every Warren
     * listener reads that, but other clients do not. A lone message is not delayed. */
    bool packed;
    WARREN_RESERVED;
} warren_publisher_options;

typedef struct warren_publish_options {
    /* Runs once on the publisher's process, with this message's outcome; if it failed, `result` is
     * the message. Without a callback or a future, a failure is reported by the next flush. */
    warren_result_callback *done;
    void *state;                       /* For `done`. */
    bool never_wait;                   /* Fails with WARREN_FULL rather than wait for room. */
    warren_conversation *conversation; /* Default: the current one. */
    WARREN_RESERVED;
} warren_publish_options;

/* New. `topic` is for messages that name none, and may be NULL. */
warren_publisher *warren_publisher_open(warren_process *process, const char *topic,
                                        const warren_publisher_options *options,
                                        warren_error *error);

/* Waits for the confirms, within the node's close timeout; what is left then fails, and failures
 * that nobody has heard of are logged with their count. Callbacks have run when this returns,
 * unless it is called on the control thread: there they run next. */
void warren_publisher_close(warren_publisher *publisher);

/* Each of these takes its message, and returns once that is in the buffer. `topic` may be NULL. */
bool warren_publish(warren_publisher *publisher, const char *topic, warren_message *message,
                    const warren_publish_options *options, warren_error *error);
bool warren_publish_json(warren_publisher *publisher, const char *topic, json_t *value,
                         const warren_publish_options *options, warren_error *error);

/* As warren_publish, with a new future for the outcome. Cancelling it does not call the message
 * back. */
warren_future *warren_publish_future(warren_publisher *publisher, const char *topic,
                                     warren_message *message, const warren_publish_options *options,
                                     warren_error *error);

/* Waits until all that was published before has its outcome. False if any message with neither a
 * callback nor a future has failed since the last flush: the error is the first, with a count.
 * That includes other threads' messages, so those who share a publisher need futures or callbacks.
 */
bool warren_publisher_flush(warren_publisher *publisher, warren_error *error);

WARREN_END_API

#endif
