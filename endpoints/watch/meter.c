/* Counting and timing the work of endpoints. The I/O thread owns every meter. */
#include "endpoints/watch/meter.h"

#include "core/error.h"
#include "endpoints/interface.h"
#include "endpoints/watch/counts.h"
#include "endpoints/watch/watch.h"

#include <string.h>

/* Whatever has no name of its own within these limits is counted under OTHER. */
enum { MOST_METERS_OF_A_ROLE = 500, MOST_OPERATIONS_OF_A_CLIENT = 32 };
#define OTHER "(other)"

static struct series *find_series(const struct meter *meter, const char *operation) {
    struct series *series = STAILQ_FIRST(&meter->series);
    while (series && strcmp(series->operation, operation) != 0)
        series = STAILQ_NEXT(series, link);
    return series;
}

static struct series *ensure_series(struct meter *meter, const char *operation) {
    struct series *series = find_series(meter, operation);
    const size_t size = strlen(operation) + 1;
    if (series || !(series = calloc(1, sizeof *series + size)))
        return series;
    memcpy(series->operation, operation, size);
    STAILQ_INSERT_TAIL(&meter->series, series, link);
    meter->series_count++;
    return series;
}

/* A server's operations are those that it declared, so no caller can add one. */
static struct series *series_for(struct meter *meter, const char *operation) {
    if (meter->role == WARREN_PUBLISHER || meter->role == WARREN_SUBSCRIBER)
        return STAILQ_FIRST(&meter->series);
    struct series *series = operation ? find_series(meter, operation) : NULL;
    if (series)
        return series;
    const bool may_add = operation && meter->role == WARREN_CLIENT &&
                         meter->series_count < MOST_OPERATIONS_OF_A_CLIENT;
    return ensure_series(meter, may_add ? operation : OTHER);
}

void measure_begin(struct measure *measure, struct meter *meter) {
    if (!meter)
        return;
    meter->in_flight++;
    *measure = (struct measure){meter, watch_now(meter->watch)};
}

void measure_end(struct measure *measure, struct meter *meter, const char *operation, size_t count,
                 bool has_failed) {
    measure_let_go(measure);
    struct series *series = meter && measure->began ? series_for(meter, operation) : NULL;
    if (!series)
        return;
    if (meter->watch->now == measure->began)
        meter->watch->readings_left = 0; /* It would seem to have taken no time. */
    const int64_t microseconds = (watch_now(meter->watch) - measure->began) / NS_PER_US;
    measure->began = 0;
    series->total += count;
    series->failed += has_failed ? count : 0;
    series->microseconds += (uint64_t)microseconds * count;
    series->bucket = bucket_near(series->bucket, microseconds);
    series->buckets[series->bucket] += count;
}

static struct meter *find_meter(const struct watch *watch, warren_endpoint_role role,
                                const char *name) {
    struct meter *meter = STAILQ_FIRST(&watch->meters);
    while (meter && (meter->role != role || strcmp(meter->name, name) != 0))
        meter = STAILQ_NEXT(meter, link);
    return meter;
}

static struct meter *ensure_meter(struct watch *watch, warren_endpoint_role role,
                                  const char *name) {
    if (watch->meter_counts[role] >= MOST_METERS_OF_A_ROLE && !find_meter(watch, role, name))
        name = OTHER;
    struct meter *meter = find_meter(watch, role, name);
    const size_t size = strlen(name) + 1;
    if (meter || !(meter = malloc(sizeof *meter + size)))
        return meter;
    *meter = (struct meter){.watch = watch, .role = role};
    memcpy(meter->name, name, size);
    STAILQ_INIT(&meter->series);
    STAILQ_INSERT_TAIL(&watch->meters, meter, link);
    watch->meter_counts[role]++;
    return meter;
}

struct opening {
    struct watch *watch;
    warren_endpoint_role role;
    const char *name;
    const struct interface *interface;
    struct meter *meter;
};

/* The series that are known start now, so that a graph shows their first rise from zero. */
static void open_meter(void *argument) {
    struct opening *opening = argument;
    struct meter *meter = ensure_meter(opening->watch, opening->role, opening->name);
    const struct interface *interface = opening->interface;
    bool is_whole = meter != NULL;
    if (is_whole && (meter->role == WARREN_PUBLISHER || meter->role == WARREN_SUBSCRIBER))
        is_whole = ensure_series(meter, "") != NULL;
    for (size_t i = 0; is_whole && interface && i < interface->count; i++)
        is_whole = ensure_series(meter, interface->operations[i].declared.name) != NULL;
    opening->meter = is_whole ? meter : NULL;
}

bool meter_open(struct meter **meter, warren_node *node, warren_endpoint_role role,
                const char *name, const struct interface *interface, warren_error *error) {
    struct opening opening = {watch_of(node, error), role, name, interface};
    if (!opening.watch)
        return false;
    if (!node_call(node, open_meter, &opening, error))
        return false;
    *meter = opening.meter;
    return *meter || error_no_memory(error);
}

void meters_free(struct watch *watch) {
    for (struct meter *meter = NULL; (meter = STAILQ_FIRST(&watch->meters));) {
        STAILQ_REMOVE_HEAD(&watch->meters, link);
        for (struct series *series = NULL; (series = STAILQ_FIRST(&meter->series));) {
            STAILQ_REMOVE_HEAD(&meter->series, link);
            free(series);
        }
        free(meter);
    }
}
