/* Monotonic time for deadlines, and wall-clock time for the wire. Safe on any thread. */
#ifndef CORE_CLOCK_H
#define CORE_CLOCK_H

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

/* Nanoseconds on CLOCK_MONOTONIC. */
typedef int64_t instant;

#define NEVER INT64_MAX

enum { NS_PER_US = 1000, NS_PER_MS = 1000000, NS_PER_SECOND = 1000000000, MS_PER_SECOND = 1000 };

instant clock_now(void);

/* Both return NEVER if the sum would overflow. */
instant clock_add_ms(instant start, int64_t ms);
instant clock_after_ms(int64_t ms);

/* Rounds up. Returns 0 if the deadline has passed. */
int64_t clock_ms_until(instant deadline);

int64_t clock_epoch_ms(void);

/*
 * Convert between monotonic and wall-clock time, for far less than it costs to read either clock.
 * clock_to_epoch_ms rounds down, and must not be given NEVER. clock_from_epoch_ms returns a recent
 * instant for any time in the past.
 */
int64_t clock_to_epoch_ms(instant at);
instant clock_from_epoch_ms(int64_t ms);

struct timespec clock_timespec(instant at);

static inline instant clock_earlier(instant a, instant b) {
    return a < b ? a : b;
}

static inline instant clock_later(instant a, instant b) {
    return a > b ? a : b;
}

#endif
