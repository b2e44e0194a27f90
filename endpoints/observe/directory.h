/* A node's open servers, and its answer to whoever asks for its report. Any thread, under the
 * telemetry's lock; the I/O thread answers. */
#ifndef ENDPOINTS_OBSERVE_DIRECTORY_H
#define ENDPOINTS_OBSERVE_DIRECTORY_H

#include <jansson.h>
#include <sys/queue.h>
#include <warren/node.h>

/* The routing key on SPACE.control that asks for reports. */
#define KEY_OF_REPORTS "report"

/* Embedded in the server. Zero it and fill in the first two. */
struct listing {
    const char *service;
    /* On the I/O thread. New: the server's entry in the report, or NULL without memory. */
    json_t *(*describe)(const struct listing *listing);
    bool is_listed;
    TAILQ_ENTRY(listing) link;
};

/* Before a server opens: has its node answer requests for its report from now on. */
bool directory_prepare(warren_node *node, warren_error *error);

/* Neither blocks. A listing may be removed more than once. */
void directory_add(warren_node *node, struct listing *listing);
void directory_remove(warren_node *node, struct listing *listing);

#endif
