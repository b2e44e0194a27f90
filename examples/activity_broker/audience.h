/* The subscribers' connections. The main thread owns them. */
#ifndef ACTIVITY_AUDIENCE_H
#define ACTIVITY_AUDIENCE_H

#include "port.h"
#include "settings.h"
#include "users.h"

/* Starts as zeros. */
struct audience {
    struct users users;
    struct port port;
    LIST_HEAD(, subscriber) subscribers;
    size_t backlog; /* Bytes that wait to be written, to all of them together. */
    size_t max_backlog;
};

/* Whatever this returns, audience_close undoes it. */
bool audience_open(struct audience *audience, struct event_base *base,
                   const struct settings *settings);
void audience_close(struct audience *audience);

/* Carries out the next event, and never waits for anybody to read it. */
void audience_tell(struct audience *audience, const char *line, size_t size);

#endif
