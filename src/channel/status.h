/* A node's state as the application sees it. The I/O thread sets it, any thread reads it, and its
 * callback runs on the log's thread. */
#ifndef CHANNEL_STATUS_H
#define CHANNEL_STATUS_H

#include "core/log.h"

#include <warren/node.h>

/* A callback that cannot keep up misses changes, but never the latest. */
enum { STATUS_MOST_WAITING = 16 };

struct status_change {
    warren_node_state state;
    const warren_error *cause; /* From error_clone, or NULL. */
};

struct status {
    warren_node *node;
    struct log *log;
    warren_node_state_callback *callback;
    void *callback_state;
    struct work report;

    pthread_mutex_t lock; /* Guards the rest. */
    warren_node_state state;
    warren_error cause;
    bool may_report;
    bool is_reporting;
    size_t waiting_count;
    struct status_change waiting[STATUS_MOST_WAITING];
};

/* The first state is WARREN_NODE_CONNECTING. */
void status_init(struct status *status, warren_node *node, struct log *log,
                 const warren_node_options *options);
void status_destroy(struct status *status);

/* No change is reported before this, so that a node that fails to open never calls back. */
void status_start_reporting(struct status *status);

/* A new state, or a new kind of cause, is a change. `cause` may be NULL. That of a connected node
 * is only for status_get, because released callbacks take a cause to mean an outage. */
void status_set(struct status *status, warren_node_state state, const warren_error *cause);

/* Like status_set, but a new cause alone is no change. */
void status_update_cause(struct status *status, warren_node_state state, const warren_error *cause);

warren_node_state status_get(struct status *status, warren_error *cause);

#endif
