/* An HTTP endpoint for Prometheus and for health checks. It runs on the node's I/O thread, so it
 * answers whatever the control threads are doing.
 *
 *   GET /metrics   the node's report in the text format of Prometheus
 *   GET /health    200 if it is connected and no process is stuck, else 503 and the reasons
 *   GET /alive     the same, whether or not it is connected
 *   GET /report    the report as JSON
 */
#ifndef WARREN_MONITOR_H
#define WARREN_MONITOR_H

#include <warren/node.h>

WARREN_BEGIN_API

/* One listening HTTP server. */
typedef struct warren_monitor warren_monitor;

typedef struct warren_monitor_options {
    /* An address or a name. Default: 127.0.0.1. Whoever can reach it is answered, with no login. */
    const char *host;
    unsigned port; /* Default 9464. */
    bool any_port; /* Takes one that is free: see warren_monitor_port. */
    WARREN_RESERVED;
} warren_monitor_options;

/* New. It closes with the node, once the handlers have drained. */
warren_monitor *warren_monitor_open(warren_node *node, const warren_monitor_options *options,
                                    warren_error *error);

/* The port that it listens on. */
unsigned warren_monitor_port(const warren_monitor *monitor);

/* Stops listening, and frees it. */
void warren_monitor_close(warren_monitor *monitor);

WARREN_END_API

#endif
