/* The connections that events come in on. The main thread owns them. */
#ifndef ACTIVITY_SOURCES_H
#define ACTIVITY_SOURCES_H

#include "pipeline.h"

/* Starts zeroed. */
struct sources {
    struct pipeline *pipeline;
    struct port port;
    LIST_HEAD(, source) open;
    uint64_t accepted;
};

/* Call sources_close even if this fails. */
bool sources_open(struct sources *sources, struct event_base *base, const struct settings *settings,
                  struct pipeline *pipeline);
void sources_close(struct sources *sources);

#endif
