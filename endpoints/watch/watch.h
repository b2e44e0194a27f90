/* What a node keeps for those who watch it. The I/O thread owns it, except where a field says. */
#ifndef ENDPOINTS_WATCH_WATCH_H
#define ENDPOINTS_WATCH_WATCH_H

#include "channel/node.h"
#include "core/container.h"
#include "endpoints/switchboard.h"

#include <warren/report.h>

enum { ROLE_COUNT = WARREN_SUBSCRIBER + 1 };

struct watch {
    struct attachment attachment;
    warren_node *node;
    instant began;
    struct attachment_slot tracer; /* Any thread reads it for each message. */

    pthread_mutex_t lock;
    TAILQ_HEAD(, listing) listings; /* Under the lock. */
    struct switchboard *switchboard;
    struct line line; /* On which it is asked for its report. */
    struct work start;
    struct alarm checkup;

    /* These change with each message, so they keep a cache line's distance from `tracer`. */
    instant now;
    unsigned readings_left; /* Until `now` is too old. */
    struct chore end_of_turn;
    STAILQ_HEAD(, meter) meters;
    unsigned meter_counts[ROLE_COUNT];
};

/* Any thread, but not while another of the node's attachments is being made. The node's one, which
 * lasts as long as the node's memory. */
struct watch *watch_of(warren_node *node, warren_error *error);

/* Any thread. NULL if it has not been made. */
static inline struct watch *watch_peek(const warren_node *node) {
    struct attachment *attachment = attachment_peek(&node->attachments[NODE_WATCH]);
    return attachment ? CONTAINER_OF(attachment, struct watch, attachment) : NULL;
}

/* The time, from one reading of the clock that a batch of messages shares. */
instant watch_now(struct watch *watch);

#endif
