/* A node's report: its workers, the health of its processes, and its metrics.
 *
 * A report is a snapshot and never changes. Each of its lists ends with a NULL `next`. Everything
 * that it points to lives as long as the report. */
#ifndef WARREN_REPORT_H
#define WARREN_REPORT_H

#include <jansson.h>
#include <warren/node.h>

WARREN_BEGIN_API

/* The four kinds of endpoint. Those for events and streams count as publishers and subscribers. */
typedef enum warren_endpoint_role {
    WARREN_SERVER,     /* Answers calls. */
    WARREN_CLIENT,     /* Makes calls. */
    WARREN_PUBLISHER,  /* Sends messages, events or packets. */
    WARREN_SUBSCRIBER, /* Receives messages, events or packets. */
} warren_endpoint_role;

/* Returns a static string: "server", "client", "publisher", "subscriber", or else "unknown". */
const char *warren_endpoint_role_name(warren_endpoint_role role);

/* The duration histogram has eight buckets for each power of ten. See
 * warren_bucket_limit_seconds. */
enum { WARREN_BUCKET_COUNT = 58 };

/* Counts of finished calls or messages. You may add and subtract them, field by field. */
typedef struct warren_counts {
    uint64_t total;                        /* All that finished, whatever their outcome. */
    uint64_t failed;                       /* How many of them failed. */
    double seconds;                        /* The sum of their durations. */
    uint64_t buckets[WARREN_BUCKET_COUNT]; /* A histogram of their durations. */
    WARREN_RESERVED;
} warren_counts;

/* Returns a bucket's upper limit. The limits run from 10 us to 100 s, and the last is infinity. */
double warren_bucket_limit_seconds(size_t bucket);

/* Adds `later` minus `earlier` to `sum`. If `earlier` is NULL, adds all of `later`. */
void warren_counts_add(warren_counts *sum, const warren_counts *later,
                       const warren_counts *earlier);

/* Estimates a quantile of the durations. For p99, `share` is 0.99. Returns NaN if nothing was
 * counted. */
double warren_counts_quantile_seconds(const warren_counts *counts, double share);

typedef struct warren_operation_metrics {
    const struct warren_operation_metrics *next; /* NULL after the last. */
    const char *name;                            /* Empty for a publisher or a subscriber. */
    warren_counts counts;                        /* Since the node opened. */
} warren_operation_metrics;

/* The metrics of all endpoints with one role and name, since the node opened. */
typedef struct warren_endpoint_metrics {
    const struct warren_endpoint_metrics *next; /* NULL after the last. */
    warren_endpoint_role role;                  /* The kind of endpoint. */
    const char *name;   /* A service, topic, route, queue, pattern or exchange. */
    uint64_t in_flight; /* Calls or messages that have started and not finished. */
    const warren_operation_metrics *operations; /* The finished work, by operation. */
} warren_endpoint_metrics;

typedef struct warren_process_health {
    const struct warren_process_health *next; /* NULL after the last. */
    const char *name;                         /* From warren_process_name. */
    const char *id;                           /* From warren_process_id. */
    double busy_seconds;                      /* Time in callbacks, computing or blocked. */
    double idle_seconds;                      /* Time outside callbacks. */
    double saturation;       /* The share of the last five seconds that it was busy, from 0 to 1. */
    double callback_seconds; /* A lower bound on how long the current callback has been running. */
    bool is_stuck;           /* Whether that time exceeds the process's `stuck_after_ms`. */
} warren_process_health;

typedef struct warren_param_info {
    const struct warren_param_info *next; /* NULL after the last. */
    const char *name;                     /* The member of the request's JSON object. */
    const char *type;                     /* As in a warren_operation's `params`. */
    bool is_optional;                     /* It may be left out, or null. */
} warren_param_info;

typedef struct warren_operation_info {
    const struct warren_operation_info *next; /* NULL after the last. */
    const char *name;                         /* The name that callers use. */
    const char *description;                  /* Empty if it has none. */
    bool takes_anything;                      /* It accepts any body, and checks no parameters. */
    const warren_param_info *params;          /* NULL if it has none. */
} warren_operation_info;

/* One open RPC server. */
typedef struct warren_worker_info {
    const struct warren_worker_info *next; /* NULL after the last. */
    const char *service;                   /* The service's name. */
    const char *queue;                     /* The full name of the service's queue. */
    bool is_paused;                        /* Paused by warren_listener_pause. */
    double saturation;                     /* The mean over the processes that run its handlers. */
    bool is_stuck;                         /* Whether one of those processes is stuck. */
    const char *process_id;                /* The id of the process that it was opened on. */
    const warren_operation_info *operations; /* The operations that it offers. */
} warren_worker_info;

typedef struct warren_report {
    const struct warren_report *next; /* The next in a survey. See discovery.h. */
    const char *node_id;              /* The node's unique id. */
    const char *name;                 /* The connection's name. */
    const char *host;                 /* The name of the machine that it runs on. */
    int64_t pid;                      /* The PID of its program. */
    double seconds;                   /* How long it has been counting. */
    bool is_connected;                /* It is connected, and has finished restoring. */
    /* It is connected, no process is stuck, and `json` lists no "problems", such as a listener that
     * cannot consume. */
    bool is_healthy;
    const warren_worker_info *workers;        /* Its open servers. */
    const warren_process_health *processes;   /* The health of each. */
    const warren_endpoint_metrics *endpoints; /* Its metrics. */
    const json_t *json;                       /* The whole report in its wire format. */
} warren_report;

/* Returns a new report. It works without the broker and without any control thread. */
warren_report *warren_node_report(warren_node *node, warren_error *error);

/* Frees a report from warren_node_report, with all that it points to. */
void warren_report_free(warren_report *report);

/* Returns the report in the Prometheus text format, as a new string. Free it with free(). */
char *warren_report_to_prometheus(const warren_report *report, warren_error *error);

WARREN_END_API

#endif
