/* Finding the live services of a space, with no registry: each node that has an RPC server answers
 * with its report, from its I/O thread.
 *
 * Anyone who can reach the broker can answer. Every string is UTF-8, but may hold anything else.
 */
#ifndef WARREN_DISCOVERY_H
#define WARREN_DISCOVERY_H

#include <warren/report.h>

WARREN_BEGIN_API

typedef struct warren_discovery_options {
    const char *service; /* Only the nodes that serve it answer, and no other service is listed. */
    /* How long to collect, once the broker has the question. Default 500 ms. */
    unsigned timeout_ms;
    unsigned count; /* Returns as soon as this many nodes have answered. */
    WARREN_RESERVED;
} warren_discovery_options;

/* One service, over all the nodes that answered. */
typedef struct warren_service_info {
    const struct warren_service_info *next; /* NULL after the last. */
    const char *name;                       /* The service's. */
    unsigned workers;                       /* Its open servers. */
    unsigned paused;                        /* Of those. */
    unsigned stuck;                         /* Of those. */
    double saturation;                      /* Their mean, from 0 to 1. */
    int64_t backlog;      /* Requests that wait at the broker, or -1 if it would not say. */
    uint64_t in_flight;   /* Requests that the workers hold. */
    warren_counts counts; /* Since each node started. */
    const warren_operation_info *operations; /* As one of the workers has them. */
} warren_service_info;

/* All that it points to lives as long as it does. */
typedef struct warren_survey {
    const warren_service_info *services; /* By name. */
    const warren_report *reports;        /* One for each node, by its id. */
} warren_survey;

/* New, and empty if nobody answers. A task steps aside meanwhile; a thread blocks. */
warren_survey *warren_discover(warren_node *node, const warren_discovery_options *options,
                               warren_error *error);

/* Frees it with its services and reports. */
void warren_survey_free(warren_survey *survey);

WARREN_END_API

#endif
