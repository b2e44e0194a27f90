/* How long to pause before trying again. Any thread. */
#ifndef CHANNEL_BACKOFF_H
#define CHANNEL_BACKOFF_H

#include "core/clock.h"

#include <stdbool.h>

struct backoff {
    unsigned min_ms;
    unsigned max_ms;
};

/* Fills in from `usual` what is 0 in `given`. The usual maximum yields to a longer minimum. */
struct backoff backoff_choose(struct backoff given, struct backoff usual);

/* The pause after `failures` earlier ones, which doubles with each. */
unsigned backoff_pause_ms(struct backoff backoff, unsigned failures);

/* When that pause ends. Up to half of it is left out at random, so that clients which failed
 * together do not come back together. */
instant backoff_next(struct backoff backoff, unsigned failures);

/* Whether what began at `since` has lasted long enough for its failures to be counted afresh. */
bool backoff_was_steady(instant since);

#endif
