/* Counting and timing the work of endpoints. Every call, publication and delivery begins and ends
 * on the I/O thread, so that thread owns the counters, and they need no atomics. */
#ifndef ENDPOINTS_OBSERVE_METER_H
#define ENDPOINTS_OBSERVE_METER_H

#include "core/clock.h"

#include <sys/queue.h>
#include <warren/report.h>
#include <warren/rpc.h>

struct telemetry;

/* The name of the queues through which processes are called by their ids. */
#define METER_OF_PROCESS_QUEUES "(direct)"

struct series {
    STAILQ_ENTRY(series) link;
    uint64_t total;
    uint64_t failed;
    uint64_t microseconds;
    size_t bucket; /* Of the latest, which the next is likely to be near. */
    uint64_t buckets[WARREN_BUCKET_COUNT];
    char operation[];
};

/* Shared by a node's endpoints of one role and name. It lasts as long as the node's memory. */
struct meter {
    struct telemetry *telemetry;
    STAILQ_ENTRY(meter) link;
    warren_endpoint_role role;
    uint64_t in_flight;
    STAILQ_HEAD(, series) series;
    size_t series_count;
    char name[];
};

/* Embedded in a piece of work. Zero it. */
struct measure {
    struct meter *meter; /* While it counts as in flight. */
    instant began;
};

/* Any thread but the I/O thread. `operations` are a server's, else NULL. */
bool meter_open(struct meter **meter, warren_node *node, warren_endpoint_role role,
                const char *name, const warren_operation *operations, warren_error *error);

void meters_free(struct telemetry *telemetry);

/* In both of these, `meter` is NULL for an endpoint that nobody watches. */
void measure_begin(struct measure *measure, struct meter *meter);

/* Counts `count` pieces of work, which began together, unless it has before. `operation` may be
 * NULL. */
void measure_end(struct measure *measure, struct meter *meter, const char *operation, size_t count,
                 bool has_failed);

/* It is no longer in flight, whether or not it ends. */
static inline void measure_let_go(struct measure *measure) {
    if (measure->meter)
        measure->meter->in_flight--;
    measure->meter = NULL;
}

#endif
