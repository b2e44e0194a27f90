/*
 * The data behind `warren top`: recent metrics of each service and operation. A survey is one round
 * of discovery. Main thread.
 */
#ifndef CLI_DISPLAY_STATS_H
#define CLI_DISPLAY_STATS_H

#include <uthash.h>
#include <warren/discovery.h>

enum {
    HISTORY = 60, /* Surveys in a graph. A vanished service stays listed for as many. */
    WINDOW = 5,   /* Surveys over which errors and latency are computed. */
};

/* A metric's value is NaN when it is unknown. */
enum metric { RATE, ERRORS, P50, P99, BACKLOG, SATURATION, METRIC_COUNT };

struct row {
    char *name;
    double history[METRIC_COUNT][HISTORY]; /* Oldest first. */
    warren_counts window[WINDOW];          /* Oldest first. */
    const warren_service_info *service;    /* NULL for an operation or a vanished service. */
    unsigned absences;                     /* Consecutive surveys without it. */
    struct row *operations;                /* Only a service has these. */
    UT_hash_handle hh;
};

/* Starts zeroed. */
struct stats {
    struct row *services;
    warren_survey *survey; /* The latest. */
    unsigned surveys;
};

/* Takes ownership of `survey`. */
void stats_update(struct stats *stats, warren_survey *survey);

/* Sorts highest first. METRIC_COUNT sorts by name. */
void stats_sort(struct stats *stats, enum metric by);

void stats_free(struct stats *stats);

static inline double row_latest(const struct row *row, enum metric kind) {
    return row->history[kind][HISTORY - 1];
}

#endif
