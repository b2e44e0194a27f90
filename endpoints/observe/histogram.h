/* The buckets that durations are counted in. Any thread. */
#ifndef ENDPOINTS_OBSERVE_HISTOGRAM_H
#define ENDPOINTS_OBSERVE_HISTOGRAM_H

#include <warren/report.h>

enum { US_PER_SECOND = 1000000 };

/* In microseconds. The last is INT64_MAX. */
extern const int64_t bucket_limits[WARREN_BUCKET_COUNT];

/* The bucket for a duration, which is found soonest if `bucket` is close to it. */
static inline size_t bucket_near(size_t bucket, int64_t microseconds) {
    while (microseconds > bucket_limits[bucket])
        bucket++;
    while (bucket > 0 && microseconds <= bucket_limits[bucket - 1])
        bucket--;
    return bucket;
}

#endif
