/* The audience is the subscribers' TCP connections. The main thread owns it. */
#ifndef ACTIVITY_AUDIENCE_H
#define ACTIVITY_AUDIENCE_H

#include "port.h"
#include "settings.h"
#include "users.h"

/* Starts zeroed. */
struct audience {
    struct users users;
    struct port port;
    LIST_HEAD(, subscriber) subscribers;
    size_t backlog; /* Unwritten bytes, summed over all subscribers. */
    size_t max_backlog;
};

/* Call audience_close even if this fails. */
bool audience_open(struct audience *audience, struct event_base *base,
                   const struct settings *settings);
void audience_close(struct audience *audience);

/* Applies the next event and queues it for the users that it concerns. Never blocks. */
void audience_notify(struct audience *audience, const char *line, size_t size);

#endif
