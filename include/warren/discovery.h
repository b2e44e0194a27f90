/* Finding the live services of a space, without a registry. Each node that has an RPC server
 * answers with its report, from its I/O thread.
 *
 * Anyone who can reach the broker can answer. The strings in an answer are valid UTF-8, but are
 * otherwise unchecked. */
#ifndef WARREN_DISCOVERY_H
#define WARREN_DISCOVERY_H

#include <warren/report.h>

WARREN_BEGIN_API

typedef struct warren_discovery_options {
    /* If set, only the nodes that serve it answer, and no other service is listed. */
    const char *service;
    /* How long to collect answers, after the broker has the query. Default 500 ms. */
    unsigned timeout_ms;
    unsigned count; /* Stops waiting when this many nodes have answered. */
    WARREN_RESERVED;
} warren_discovery_options;

/* One service, over all the nodes that answered. */
typedef struct warren_service_info {
    const struct warren_service_info *next; /* NULL after the last. */
    const char *name;                       /* The service's name. */
    unsigned workers;                       /* The number of its open servers. */
    unsigned paused;                        /* How many of them are paused. */
    unsigned stuck;                         /* How many of them are stuck. */
    double saturation;                      /* The workers' mean saturation, from 0 to 1. */
    int64_t backlog;      /* Requests waiting at the broker, or -1 if the broker gave no count. */
    uint64_t in_flight;   /* Requests that the workers hold. */
    warren_counts counts; /* Finished requests, since each node started. */
    const warren_operation_info *operations; /* The operations that one of the workers reported. */
} warren_service_info;

/* The result of a discovery. Everything that it points to lives as long as it does. */
typedef struct warren_survey {
    const warren_service_info *services; /* Sorted by name. */
    const warren_report *reports;        /* One for each node, sorted by node id. */
} warren_survey;

/* Asks for reports and returns a new survey, which is empty if no node answers. A task yields while
 * it waits. Other callers block. */
warren_survey *warren_discover(warren_node *node, const warren_discovery_options *options,
                               warren_error *error);

/* Frees the survey, with its services and reports. */
void warren_survey_free(warren_survey *survey);

WARREN_END_API

#endif
