/* A node's state as the application sees it. Any thread, under the lock. */
#include "channel/status.h"

#include "core/container.h"
#include "core/error.h"

#include <string.h>

static bool take_change(struct status *status, struct status_change *change) {
    pthread_mutex_lock(&status->lock);
    const bool has_more = status->is_reporting = status->waiting_count > 0;
    if (has_more) {
        *change = status->waiting[0];
        memmove(status->waiting, status->waiting + 1, --status->waiting_count * sizeof *change);
    }
    pthread_mutex_unlock(&status->lock);
    return has_more;
}

static void report(struct work *work) {
    struct status *status = CONTAINER_OF(work, struct status, report);
    struct status_change change;
    while (!log_is_abandoned(status->log) && take_change(status, &change)) {
        status->callback(status->node, change.state, change.cause, status->callback_state);
        error_free(change.cause);
    }
}

static void report_soon(struct status *status) {
    if (status->may_report && status->waiting_count && !status->is_reporting)
        status->is_reporting = log_post(status->log, &status->report);
}

static void add_change(struct status *status, const warren_error *cause) {
    if (!status->callback)
        return;
    if (status->waiting_count == STATUS_MOST_WAITING)
        error_free(status->waiting[--status->waiting_count].cause);
    status->waiting[status->waiting_count++] =
        (struct status_change){status->state, cause ? error_clone(cause) : NULL};
    report_soon(status);
}

void status_init(struct status *status, warren_node *node, struct log *log,
                 const warren_node_options *options) {
    *status = (struct status){
        .node = node,
        .log = log,
        .callback = options->on_state,
        .callback_state = options->state,
        .report.run = report,
        .state = WARREN_NODE_CONNECTING,
    };
    pthread_mutex_init(&status->lock, NULL);
    add_change(status, NULL);
}

void status_destroy(struct status *status) {
    for (size_t i = 0; i < status->waiting_count; i++)
        error_free(status->waiting[i].cause);
    pthread_mutex_destroy(&status->lock);
}

void status_start_reporting(struct status *status) {
    pthread_mutex_lock(&status->lock);
    status->may_report = true;
    report_soon(status);
    pthread_mutex_unlock(&status->lock);
}

static void set(struct status *status, warren_node_state state, const warren_error *cause,
                bool reports_new_cause) {
    const warren_error *reported = state == WARREN_NODE_CONNECTED ? NULL : cause;
    pthread_mutex_lock(&status->lock);
    const bool is_change = state != status->state ||
                           (reports_new_cause && reported && reported->kind != status->cause.kind);
    status->state = state;
    status->cause = cause ? *cause : (warren_error){0};
    if (is_change)
        add_change(status, reported);
    pthread_mutex_unlock(&status->lock);
}

void status_set(struct status *status, warren_node_state state, const warren_error *cause) {
    set(status, state, cause, true);
}

void status_update_cause(struct status *status, warren_node_state state,
                         const warren_error *cause) {
    set(status, state, cause, false);
}

warren_node_state status_get(struct status *status, warren_error *cause) {
    pthread_mutex_lock(&status->lock);
    const warren_node_state state = status->state;
    if (status->cause.kind != WARREN_OK)
        error_copy(cause, &status->cause);
    pthread_mutex_unlock(&status->lock);
    return state;
}

const char *warren_node_state_name(warren_node_state state) {
    switch (state) {
    case WARREN_NODE_CONNECTING:
        return "connecting";
    case WARREN_NODE_CONNECTED:
        return "connected";
    case WARREN_NODE_BLOCKED:
        return "blocked";
    case WARREN_NODE_DISCONNECTED:
        return "disconnected";
    case WARREN_NODE_CLOSED:
        return "closed";
    default:
        return "unknown";
    }
}
