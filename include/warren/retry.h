/* What becomes of a message that its handler fails on: retries, then the dead letters.
 *
 * A retry waits at the broker, so it outlasts the program and holds up no other message. The
 * delivery is acknowledged only once the broker has confirmed the copy that takes its place. */
#ifndef WARREN_RETRY_H
#define WARREN_RETRY_H

#include <warren/api.h>

WARREN_BEGIN_API

/* Part of a subscriber's options, as in `{.queue_name = "jobs", .retry.attempts = 10}`. */
typedef struct warren_retry_options {
    unsigned attempts; /* In all, so 1 is no retry. Default 4. */
    unsigned delay_ms; /* Before the first retry, and doubled for each later one. Default 1 s. */
    unsigned max_delay_ms; /* Default 5 minutes, or `delay_ms` if that is more. */
    /* A message goes to the dead letters when its program has died this often while handling it,
     * not counting the first time. Default 3, at most 16. */
    unsigned crashes;
    /* The NAME in SPACE.dead.NAME. Default: the shared queue's. A private or retained queue has no
     * dead letters unless they are named here: what would go there is logged. */
    const char *dead_letters;
    WARREN_RESERVED;
} warren_retry_options;

WARREN_END_API

#endif
