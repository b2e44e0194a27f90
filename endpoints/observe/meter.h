/*
 * Counts and times calls, publications and deliveries. Each of them begins and ends on the I/O
 * thread, so that thread owns the counters and they need no atomics.
 */
#ifndef ENDPOINTS_OBSERVE_METER_H
#define ENDPOINTS_OBSERVE_METER_H

#include "core/clock.h"

#include <sys/queue.h>
#include <warren/report.h>
#include <warren/rpc.h>

struct telemetry;

/* The one meter name for all the queues on which processes are called by id. */
#define METER_OF_PROCESS_QUEUES "(direct)"

/* The counters and the duration histogram of one operation. */
struct series {
    STAILQ_ENTRY(series) link;
    uint64_t total;
    uint64_t failed;
    uint64_t microseconds;
    size_t bucket; /* The latest duration's bucket, where the next search starts. */
    uint64_t buckets[WARREN_BUCKET_COUNT];
    char operation[];
};

/* The counters that a node's endpoints of one role and name share. Freed with the node. */
struct meter {
    struct telemetry *telemetry;
    STAILQ_ENTRY(meter) link;
    warren_endpoint_role role;
    uint64_t in_flight;
    STAILQ_HEAD(, series) series;
    size_t series_count;
    char name[];
};

/* Times one call, publication or delivery, in which it is embedded. Starts zeroed. */
struct measure {
    struct meter *meter; /* Set while the work counts as in flight. */
    instant began;
};

/* Finds or creates a meter. Not for the I/O thread. `operations` is NULL except for a server. */
bool meter_open(struct meter **meter, warren_node *node, warren_endpoint_role role,
                const char *name, const warren_operation *operations, warren_error *error);

void meters_free(struct telemetry *telemetry);

/* In both of these, `meter` is NULL for an endpoint that has no metrics. */
void measure_begin(struct measure *measure, struct meter *meter);

/*
 * Records the duration `count` times, for items that began together. A second call does nothing.
 * `operation` may be NULL.
 */
void measure_end(struct measure *measure, struct meter *meter, const char *operation, size_t count,
                 bool has_failed);

/* Stops counting the work as in flight, without recording a duration. */
static inline void measure_abandon(struct measure *measure) {
    if (measure->meter)
        measure->meter->in_flight--;
    measure->meter = NULL;
}

#endif
