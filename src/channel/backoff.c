/* How long to pause before trying again. Any thread. */
#include "channel/backoff.h"

#include <sys/random.h>

instant backoff_next(struct backoff backoff, unsigned failures) {
    int64_t pause = backoff.min_ms;
    for (; failures && pause < backoff.max_ms; failures--)
        pause *= 2;
    if (pause > backoff.max_ms)
        pause = backoff.max_ms;
    uint32_t chance = 0;
    if (getrandom(&chance, sizeof chance, GRND_NONBLOCK) < 0)
        chance = 0;
    return clock_after_ms(pause - chance % (pause / 2 + 1));
}
