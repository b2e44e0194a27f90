/* The buckets of the duration histograms. No state. */
#ifndef ENDPOINTS_OBSERVE_HISTOGRAM_H
#define ENDPOINTS_OBSERVE_HISTOGRAM_H

#include <warren/report.h>

enum { US_PER_SECOND = 1000000 };

/* Each bucket's inclusive upper limit, in microseconds. The last is INT64_MAX. */
extern const int64_t bucket_limits[WARREN_BUCKET_COUNT];

/* Returns the bucket for a duration. The search starts at `bucket`, so a good guess is fast. */
static inline size_t bucket_near(size_t bucket, int64_t microseconds) {
    while (microseconds > bucket_limits[bucket])
        bucket++;
    while (bucket > 0 && microseconds <= bucket_limits[bucket - 1])
        bucket--;
    return bucket;
}

#endif
