/* Sums, differences and quantiles of duration histograms. No state. */
#include "endpoints/observe/histogram.h"

#include <math.h>

#define DECADE(from)                                                                               \
    (from), (from)*3 / 2, (from)*2, (from)*5 / 2, (from)*3, (from)*4, (from)*5, (from)*15 / 2

const int64_t bucket_limits[WARREN_BUCKET_COUNT] = {
    DECADE(10L),      DECADE(100L),      DECADE(1000L), DECADE(10000L), DECADE(100000L),
    DECADE(1000000L), DECADE(10000000L), 100000000L,    INT64_MAX,
};

double warren_bucket_limit_seconds(size_t bucket) {
    return bucket < WARREN_BUCKET_COUNT - 1 ? (double)bucket_limits[bucket] / US_PER_SECOND
                                            : INFINITY;
}

static uint64_t growth(uint64_t later, uint64_t earlier) {
    return later > earlier ? later - earlier : 0;
}

void warren_counts_add(warren_counts *sum, const warren_counts *later,
                       const warren_counts *earlier) {
    static const warren_counts none;
    if (!sum || !later)
        return;
    earlier = earlier ? earlier : &none;
    sum->total += growth(later->total, earlier->total);
    sum->failed += growth(later->failed, earlier->failed);
    sum->seconds += fmax(later->seconds - earlier->seconds, 0);
    for (size_t i = 0; i < WARREN_BUCKET_COUNT; i++)
        sum->buckets[i] += growth(later->buckets[i], earlier->buckets[i]);
}

/* Interpolates linearly within a bucket, as Prometheus's histogram_quantile does. */
double warren_counts_quantile_seconds(const warren_counts *counts, double share) {
    if (!counts)
        return NAN;
    double rank = fmin(fmax(share, 0), 1) * (double)counts->total;
    double lower = 0;
    for (size_t i = 0; i < WARREN_BUCKET_COUNT - 1; i++) {
        const double inside = (double)counts->buckets[i];
        const double upper = warren_bucket_limit_seconds(i);
        if (inside > 0 && rank <= inside)
            return lower + (upper - lower) * rank / inside;
        rank -= inside;
        lower = upper;
    }
    return counts->total ? lower : NAN;
}

const char *warren_endpoint_role_name(warren_endpoint_role role) {
    switch (role) {
    case WARREN_SERVER:
        return "server";
    case WARREN_CLIENT:
        return "client";
    case WARREN_PUBLISHER:
        return "publisher";
    case WARREN_SUBSCRIBER:
        return "subscriber";
    default:
        return "unknown";
    }
}
