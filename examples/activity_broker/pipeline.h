/* The part that is Warren: lines are published as they come, and an ordered subscriber hands them
 * to the audience. Its process runs on the main thread's event loop. */
#ifndef ACTIVITY_PIPELINE_H
#define ACTIVITY_PIPELINE_H

#include "audience.h"

#include <warren/warren.h>

/* Starts as zeros. */
struct pipeline {
    struct audience *audience;
    struct event *room; /* Activated once it is no longer full. Set by whoever feeds it. */
    warren_node *node;
    warren_publisher *publisher;
    warren_listener *listener;
    int64_t published; /* Less those that were lost on the way. */
    bool is_full;
    int64_t last_under_way;
    unsigned stalled_checks;
};

/* Says why if it fails. Either way pipeline_close undoes it. */
bool pipeline_open(struct pipeline *pipeline, struct event_base *base,
                   const struct settings *settings, struct audience *audience);
void pipeline_close(struct pipeline *pipeline);

/* An empty line only takes up its number. Stop reading when this sets `is_full`. */
void pipeline_send(struct pipeline *pipeline, const char *source, int64_t number, const char *line,
                   size_t size);

#endif
