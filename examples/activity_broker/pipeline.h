/*
 * The part that uses Warren. It publishes lines as they come, and an ordered subscriber passes them
 * to the audience. Its process runs on the main thread's event loop.
 */
#ifndef ACTIVITY_PIPELINE_H
#define ACTIVITY_PIPELINE_H

#include "audience.h"

#include <warren/warren.h>

/* Starts zeroed. */
struct pipeline {
    struct audience *audience;
    struct event *resume; /* Set by the caller. Activated when `is_full` becomes false. */
    warren_node *node;
    warren_publisher *publisher;
    warren_listener *listener;
    int64_t published; /* Does not count events known to be lost. */
    bool is_full;
    int64_t last_in_flight;
    unsigned stalled_checks;
};

/* Prints an error if it fails. Call pipeline_close in either case. */
bool pipeline_open(struct pipeline *pipeline, struct event_base *base,
                   const struct settings *settings, struct audience *audience);
void pipeline_close(struct pipeline *pipeline);

/* An empty line only fills its place in the sequence. Stop reading when this sets `is_full`. */
void pipeline_send(struct pipeline *pipeline, const char *source, int64_t number, const char *line,
                   size_t size);

#endif
