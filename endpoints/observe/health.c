/*
 * Works out how busy a process is, whether it is stuck, and what fails at the broker. The I/O
 * thread owns each process's `history`.
 */
#include "endpoints/observe/health.h"

#include "endpoints/observe/snapshot.h"

#include <math.h>

/* A report must fit in a message, however many listeners fail. */
enum { MOST_PROBLEMS = 100 };

static double seconds(int64_t ns) {
    return (double)ns / NS_PER_SECOND;
}

static void raise_to(int64_t *counter, int64_t value) {
    if (*counter < value)
        *counter = value;
}

/*
 * Updates the history. Returns the nanoseconds for which the current callback has been seen
 * running.
 */
static int64_t track_callback_time(warren_process *process, instant now) {
    struct liveness_history *history = &process->history;
    const uint64_t progress = thread_liveness_progress(&process->control.liveness);
    if (progress != history->progress || !thread_liveness_is_busy(&process->control.liveness) ||
        !history->progress_seen_at) {
        history->progress = progress;
        history->progress_seen_at = now;
    }
    return now - history->progress_seen_at;
}

static void set_stuck(warren_process *process, bool is_stuck) {
    if (is_stuck && !process->history.is_stuck)
        log_write(process_log(process), WARREN_LOG_WARNING, NULL,
                  "process \"%s\" is stuck: one callback has run for more than %u ms",
                  process->name, process->stuck_after_ms);
    else if (!is_stuck && process->history.is_stuck)
        log_write(process_log(process), WARREN_LOG_WARNING, NULL,
                  "process \"%s\" is no longer stuck", process->name);
    process->history.is_stuck = is_stuck;
}

warren_process_health health_of(warren_process *process) {
    struct liveness_history *history = &process->history;
    const struct reading now = thread_liveness_read(&process->control.liveness);
    const struct reading *oldest = &history->readings[history->next_reading];
    const struct reading since = oldest->at ? *oldest : (struct reading){process->opened};
    const int64_t in_callback = track_callback_time(process, now.at);
    set_stuck(process, in_callback / NS_PER_MS >= process->stuck_after_ms);
    const double share = seconds(now.busy_ns - since.busy_ns) / seconds(now.at - since.at);
    raise_to(&history->busy_ns, now.busy_ns);
    raise_to(&history->idle_ns, now.at - process->opened - now.busy_ns);
    return (warren_process_health){
        .name = process->name,
        .id = process->id,
        .busy_seconds = seconds(history->busy_ns),
        .idle_seconds = seconds(history->idle_ns),
        .saturation = fmin(fmax(share, 0), 1),
        .callback_seconds = seconds(in_callback),
        .is_stuck = history->is_stuck,
    };
}

/* Warns only at the second check, which gives a program time to finish opening its endpoints. */
static void warn_if_no_thread(warren_process *process) {
    if (thread_liveness_progress(&process->control.liveness) == 0 &&
        post_queue_has_posts(&process->post_queue) && ++process->history.unattended == 2)
        log_write(process_log(process), WARREN_LOG_WARNING, NULL,
                  "process \"%s\" has work waiting but no thread: call warren_process_start, "
                  "warren_process_run or warren_process_step",
                  process->name);
}

static void check_process(warren_process *process, void *unused) {
    struct liveness_history *history = &process->history;
    history->readings[history->next_reading] = thread_liveness_read(&process->control.liveness);
    history->next_reading = (history->next_reading + 1) % LIVENESS_HISTORY_READINGS;
    health_of(process);
    warn_if_no_thread(process);
}

void health_check(warren_node *node) {
    processes_visit(node, check_process, NULL);
}

bool health_is_connected(const warren_node *node) {
    const warren_node_state state = node_state(node, NULL);
    return state == WARREN_NODE_CONNECTED || state == WARREN_NODE_BLOCKED;
}

json_t *health_problems(const warren_node *node) {
    const struct connection *connection = &node->connection;
    json_t *list = json_array();
    warren_error cause = {0};
    if (!health_is_connected(node)) {
        node_state(node, &cause);
        if (cause.kind != WARREN_OK)
            snapshot_append(&list, snapshot_text(cause.message));
        return list;
    }
    if (connection->blocked_by[0] && connection->receiving_count) {
        text_format(cause.message, sizeof cause.message,
                    "no listener can acknowledge, because the broker has stopped reading: %s",
                    connection->blocked_by);
        snapshot_append(&list, snapshot_text(cause.message));
    }
    for (const struct problem *problem = TAILQ_FIRST(&connection->problems.list);
         problem && list && json_array_size(list) < MOST_PROBLEMS;
         problem = TAILQ_NEXT(problem, link))
        snapshot_append(&list, snapshot_text(problem->error->message));
    return list;
}
