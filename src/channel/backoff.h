/* How long to pause before trying again. Any thread. */
#ifndef CHANNEL_BACKOFF_H
#define CHANNEL_BACKOFF_H

#include "core/clock.h"

struct backoff {
    unsigned min_ms;
    unsigned max_ms;
};

/* When to try after `failures` earlier ones. The pause doubles with each, and up to half of it is
 * left out at random, so that clients which failed together do not come back together. */
instant backoff_next(struct backoff backoff, unsigned failures);

#endif
