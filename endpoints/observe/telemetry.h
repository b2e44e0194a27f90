/* What a node keeps for those who telemetry it. The I/O thread owns it, except where a field says.
 */
#ifndef ENDPOINTS_OBSERVE_TELEMETRY_H
#define ENDPOINTS_OBSERVE_TELEMETRY_H

#include "channel/node.h"
#include "core/container.h"
#include "endpoints/control/control_bus.h"

#include <warren/report.h>

enum { ROLE_COUNT = WARREN_SUBSCRIBER + 1 };

struct telemetry {
    struct attachment attachment;
    warren_node *node;
    instant began;
    struct attachment_slot tracer; /* Any thread reads it for each message. */

    pthread_mutex_t lock;
    TAILQ_HEAD(, listing) listings; /* Under the lock. */
    struct control_bus *bus;
    struct subscription subscription; /* On which it is asked for its report. */
    struct work start;
    struct timer checkup;

    /* These change with each message, so they keep a cache subscription's distance from `tracer`.
     */
    instant now;
    unsigned readings_left; /* Until `now` is too old. */
    struct deferred_call end_of_turn;
    STAILQ_HEAD(, meter) meters;
    unsigned meter_counts[ROLE_COUNT];
};

/* Any thread, but not while another of the node's attachments is being made. The node's one, which
 * lasts as long as the node's memory. */
struct telemetry *telemetry_of(warren_node *node, warren_error *error);

/* Any thread. NULL if it has not been made. */
static inline struct telemetry *telemetry_peek(const warren_node *node) {
    struct attachment *attachment = attachment_peek(&node->attachments[NODE_TELEMETRY]);
    return attachment ? CONTAINER_OF(attachment, struct telemetry, attachment) : NULL;
}

/* The time, from one reading of the clock that a batch of messages shares. */
instant telemetry_now(struct telemetry *telemetry);

#endif
