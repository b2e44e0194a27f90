/* Time: monotonic instants for deadlines, and the wall clock for the wire. Any thread. */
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

/* Both give NEVER for a span too long to count. */
instant clock_add_ms(instant start, int64_t ms);
instant clock_after_ms(int64_t ms);

/* Rounded up, and 0 once it has passed. */
int64_t clock_ms_until(instant deadline);

int64_t clock_epoch_ms(void);

/* Between the two clocks, for far less than a reading of either costs. The first rounds down, and
 * takes no NEVER. The second gives a recent instant for any time that has passed. */
int64_t clock_to_epoch_ms(instant at);
instant clock_from_epoch_ms(int64_t ms);

struct timespec clock_timespec(instant at);
struct timeval clock_timeval(int64_t ms);

static inline instant clock_earlier(instant a, instant b) {
    return a < b ? a : b;
}

static inline instant clock_later(instant a, instant b) {
    return a > b ? a : b;
}

#endif
