/* What `warren top` knows: each service and operation, with its recent past. Main thread. */
#ifndef CLI_WATCH_BOARD_H
#define CLI_WATCH_BOARD_H

#include <uthash.h>
#include <warren/discovery.h>

enum {
    HISTORY = 60, /* Surveys that a graph can show, and that a service which has gone stays for. */
    WINDOW = 5,   /* Surveys that errors and latency are taken over. */
};

/* NaN where it is not known. */
enum figure_kind { RATE, ERRORS, P50, P99, BACKLOG, SATURATION, FIGURE_KINDS };

struct row {
    char *name;
    double history[FIGURE_KINDS][HISTORY]; /* Oldest first. */
    warren_counts window[WINDOW];          /* Oldest first. */
    const warren_service_info *service;    /* NULL for an operation, or a service that has gone. */
    unsigned absences;                     /* From the latest surveys. */
    struct row *operations;                /* Of a service. */
    UT_hash_handle hh;
};

/* Starts as zeros. */
struct board {
    struct row *services;
    warren_survey *survey; /* The latest. */
    unsigned surveys;
};

/* Takes `survey`. */
void board_update(struct board *board, warren_survey *survey);

/* Highest first; FIGURE_KINDS sorts by name. */
void board_sort(struct board *board, enum figure_kind by);

void board_free(struct board *board);

static inline double row_latest(const struct row *row, enum figure_kind kind) {
    return row->history[kind][HISTORY - 1];
}

#endif
