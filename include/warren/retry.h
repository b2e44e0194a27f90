/* Retries and dead letters, for messages that a handler fails to process.
 *
 * A retry waits at the broker, so it survives the program's exit and delays no other message.
 * Warren publishes a copy of the message, and acknowledges the delivery only after the broker has
 * confirmed that copy. With `dispatch.reject_to_broker`, or if the broker's user may not publish,
 * see foreign-queues.md. */
#ifndef WARREN_RETRY_H
#define WARREN_RETRY_H

#include <warren/api.h>

WARREN_BEGIN_API

/* Part of a subscriber's options, as in `{.queue_name = "jobs", .retry.attempts = 10}`. */
typedef struct warren_retry_options {
    unsigned attempts; /* Total attempts, including the first, so 1 means no retry. Default 4. */
    /* The delay before the first retry. It doubles for each later retry. Default 1 s. */
    unsigned delay_ms;
    /* The longest delay. Default 5 minutes, or `delay_ms` if that is more. */
    unsigned max_delay_ms;
    /* A message goes to the dead letters after this many crashes of a program that was handling it.
     * The first crash is not counted. The same number bounds how often a handler may outlast the
     * broker's consumer_timeout with one message. Default 3, at most 16. */
    unsigned crashes;
    /* Names the dead-letter queue: the NAME in SPACE.dead.NAME. Default: the name of the
     * subscriber's named queue. A private or retained queue has dead letters only if you set this.
     * Otherwise a message that would go there is logged and dropped. */
    const char *dead_letters;
    WARREN_RESERVED;
} warren_retry_options;

WARREN_END_API

#endif
