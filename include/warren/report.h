/* What a node says of itself: its workers, the health of its processes, and its metrics.
 *
 * A report is a copy that never changes. Its lists end with a NULL `next`, and all that it points
 * to lives as long as it does.
 */
#ifndef WARREN_REPORT_H
#define WARREN_REPORT_H

#include <jansson.h>
#include <warren/node.h>

WARREN_BEGIN_API

/* An endpoint's part in an exchange. Events and streams have publishers and subscribers too. */
typedef enum warren_endpoint_role {
    WARREN_SERVER,     /* Answers calls. */
    WARREN_CLIENT,     /* Makes calls. */
    WARREN_PUBLISHER,  /* Sends messages, events or packets. */
    WARREN_SUBSCRIBER, /* Receives those. */
} warren_endpoint_role;

/* "server", "client", "publisher", "subscriber", or else "unknown". Static. */
const char *warren_endpoint_role_name(warren_endpoint_role role);

/* Durations are counted in eight buckets a decade: see warren_bucket_limit_seconds. */
enum { WARREN_BUCKET_COUNT = 58 };

/* Pieces of work that have ended. These may be added up and subtracted, field by field. */
typedef struct warren_counts {
    uint64_t total;                        /* Whatever their outcome. */
    uint64_t failed;                       /* Of those. */
    double seconds;                        /* That they took, together. */
    uint64_t buckets[WARREN_BUCKET_COUNT]; /* By how long each took. */
    WARREN_RESERVED;
} warren_counts;

/* The longest duration in a bucket: from 10 us to 100 s, and then infinity. */
double warren_bucket_limit_seconds(size_t bucket);

/* Adds what `later` has counted since `earlier`, which may be NULL for all of it. */
void warren_counts_add(warren_counts *sum, const warren_counts *later,
                       const warren_counts *earlier);

/* An estimate of the time that `share` of the work stayed within: 0.99 for p99. NaN if none. */
double warren_counts_quantile_seconds(const warren_counts *counts, double share);

typedef struct warren_operation_metrics {
    const struct warren_operation_metrics *next; /* NULL after the last. */
    const char *name;                            /* Empty for a publisher or a subscriber. */
    warren_counts counts;                        /* Since the node opened. */
} warren_operation_metrics;

/* All endpoints of one role and name that the node has had. */
typedef struct warren_endpoint_metrics {
    const struct warren_endpoint_metrics *next; /* NULL after the last. */
    warren_endpoint_role role;                  /* Which side of the work it counts. */
    const char *name;   /* A service, topic, route, queue, pattern or exchange. */
    uint64_t in_flight; /* Work that has begun and not ended. */
    const warren_operation_metrics *operations; /* The work that has ended. */
} warren_endpoint_metrics;

typedef struct warren_process_health {
    const struct warren_process_health *next; /* NULL after the last. */
    const char *name;                         /* As warren_process_name gives it. */
    const char *id;                           /* As warren_process_id gives it. */
    double busy_seconds;                      /* In callbacks, whether they compute or wait. */
    double idle_seconds;                      /* Outside callbacks. */
    double saturation;       /* The busy share of the last five seconds, from 0 to 1. */
    double callback_seconds; /* The least that its present callback has taken so far. */
    bool is_stuck;           /* That is past its `stuck_after_ms`. */
} warren_process_health;

typedef struct warren_param_info {
    const struct warren_param_info *next; /* NULL after the last. */
    const char *name;                     /* The member of the request's JSON object. */
    const char *type;                     /* As in a warren_operation's `params`. */
    bool is_optional;                     /* It may be left out, or null. */
} warren_param_info;

typedef struct warren_operation_info {
    const struct warren_operation_info *next; /* NULL after the last. */
    const char *name;                         /* What callers ask for. */
    const char *description;                  /* Empty if it has none. */
    bool takes_anything;                      /* It checks no parameters. */
    const warren_param_info *params;          /* NULL if it has none. */
} warren_operation_info;

/* One open RPC server. */
typedef struct warren_worker_info {
    const struct warren_worker_info *next; /* NULL after the last. */
    const char *service;                   /* The name that it serves. */
    const char *queue;                     /* Its name at the broker. */
    bool is_paused;                        /* By warren_listener_pause. */
    double saturation;                     /* The mean over the processes that run its handlers. */
    bool is_stuck;                         /* One of those is. */
    const char *process_id;                /* Of the process that it was opened on. */
    const warren_operation_info *operations; /* What it offers. */
} warren_worker_info;

typedef struct warren_report {
    const struct warren_report *next;         /* In a survey: see discovery.h. */
    const char *node_id;                      /* No other node has it. */
    const char *name;                         /* The connection's. */
    const char *host;                         /* The name of the machine that it runs on. */
    int64_t pid;                              /* Its program's, on that machine. */
    double seconds;                           /* How long it has been counting. */
    bool is_connected;                        /* To the broker. */
    bool is_healthy;                          /* It is connected, and no process is stuck. */
    const warren_worker_info *workers;        /* Its open servers. */
    const warren_process_health *processes;   /* The health of each. */
    const warren_endpoint_metrics *endpoints; /* Its metrics. */
    const json_t *json;                       /* All of the above, as it travels. */
} warren_report;

/* New. It needs neither the broker nor any control thread. */
warren_report *warren_node_report(warren_node *node, warren_error *error);

/* Frees a report from warren_node_report, with all that it points to. */
void warren_report_free(warren_report *report);

/* New, for free(): the report in the text format of Prometheus. */
char *warren_report_to_prometheus(const warren_report *report, warren_error *error);

WARREN_END_API

#endif
