/* `warren queue`: counts, empties, binds and deletes a queue. Main thread. */
#include "command.h"
#include "connection.h"
#include "output.h"

#include <limits.h>
#include <stdio.h>
#include <warren/queue.h>

static bool is_service;
static bool is_foreign;
static bool binds_events;
static const char *point;
static const char *foreign_exchange;

/* clang-format off */
#define FOREIGN_FLAG                                                                               \
    {"foreign", NULL, flag_switch, &is_foreign, "NAME is the whole name at the broker."}
/* clang-format on */

static const struct flag queue_flags[] = {
    {"service", NULL, flag_switch, &is_service, "NAME is a service, and this its requests' queue."},
    FOREIGN_FLAG,
    {0},
};

static const struct flag binding_flags[] = {
    {"events", NULL, flag_switch, &binds_events, "PATTERN is for the routing keys of events."},
    {"point", "NAME", flag_text, &point, "PATTERN is for the routes of this exchange point."},
    {"exchange", "NAME", flag_text, &foreign_exchange, "PATTERN is for this exchange."},
    FOREIGN_FLAG,
    {0},
};

struct job {
    warren_node *node;
    warren_queue *queue;
    warren_queue_stats stats; /* From before the action. */
    json_t *result;
    warren_error error;
};

/* False if the queue does not exist, or for any other failure. */
static bool open_job(struct job *job, const char *const *operands) {
    const warren_queue_kind kind = is_service   ? WARREN_SERVICE_QUEUE
                                   : is_foreign ? WARREN_FOREIGN_QUEUE
                                                : WARREN_PLAIN_QUEUE;
    *job = (struct job){0};
    job->node = connection_open(&job->error);
    job->queue = warren_queue_open(job->node, kind, operands[0], NULL, &job->error);
    return warren_queue_get_stats(job->queue, &job->stats, &job->error);
}

static enum exit_status close_job(struct job *job) {
    warren_node_close(job->node);
    if (job->result) {
        json_dumpf(job->result, stdout, JSON_COMPACT);
        putchar('\n');
        json_decref(job->result);
    }
    return output_flush() ? report(&job->error) : EXIT_USAGE;
}

static bool check_flags(void) {
    if (is_service && is_foreign)
        return complain("choose --service or --foreign");
    return binds_events + (point != NULL) + (foreign_exchange != NULL) <= 1 ||
           complain("choose one of --events, --point and --exchange");
}

static enum exit_status run_stats(const char *const *operands) {
    struct job job;
    if (!check_flags())
        return EXIT_USAGE;
    if (open_job(&job, operands))
        job.result =
            json_pack("{sssIsI}", "queue", warren_queue_name(job.queue), "messages",
                      (json_int_t)job.stats.messages, "consumers", (json_int_t)job.stats.consumers);
    return close_job(&job);
}

typedef bool removal(warren_queue *queue, uint64_t *removed, warren_error *error);

static enum exit_status run_removal(const char *const *operands, removal *remove_from) {
    struct job job;
    uint64_t removed = 0;
    if (!check_flags())
        return EXIT_USAGE;
    if (open_job(&job, operands) && remove_from(job.queue, &removed, &job.error))
        job.result = json_pack("{sssI}", "queue", warren_queue_name(job.queue), "removed",
                               (json_int_t)removed);
    return close_job(&job);
}

static enum exit_status run_purge(const char *const *operands) {
    return run_removal(operands, warren_queue_purge);
}

static enum exit_status run_delete(const char *const *operands) {
    return run_removal(operands, warren_queue_delete);
}

static warren_exchange *open_exchange(struct job *job) {
    if (point)
        return warren_exchange_open(job->node, WARREN_POINT, point, &job->error);
    if (foreign_exchange)
        return warren_exchange_open(job->node, WARREN_FOREIGN_EXCHANGE, foreign_exchange,
                                    &job->error);
    return warren_exchange_open(job->node, binds_events ? WARREN_EVENT_SPACE : WARREN_TOPIC_SPACE,
                                NULL, &job->error);
}

static enum exit_status run_binding(const char *const *operands, bool binds) {
    struct job job;
    if (!check_flags())
        return EXIT_USAGE;
    if (!open_job(&job, operands) && binds && job.error.kind == WARREN_NOT_FOUND) {
        job.error = (warren_error){0};
        warren_queue_declare(job.queue, &job.error);
    }
    const warren_exchange *exchange = job.error.kind ? NULL : open_exchange(&job);
    for (const char *const *pattern = operands + 1; *pattern && !job.error.kind; pattern++)
        (binds ? warren_queue_bind : warren_queue_unbind)(job.queue, exchange, *pattern,
                                                          &job.error);
    return close_job(&job);
}

static enum exit_status run_bind(const char *const *operands) {
    return run_binding(operands, true);
}

static enum exit_status run_unbind(const char *const *operands) {
    return run_binding(operands, false);
}

const struct command queue_stats_command = {
    .name = "queue stats",
    .operands = "NAME",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Counts a queue's waiting messages and its consumers.",
    .notes = "Messages that a consumer holds are not counted.\n"
             "Example: warren queue stats jobs",
    .flags = queue_flags,
    .run = run_stats,
};

const struct command queue_purge_command = {
    .name = "queue purge",
    .operands = "NAME",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Drops the messages that wait in a queue.",
    .notes = "Example: warren queue purge --service calc",
    .flags = queue_flags,
    .run = run_purge,
};

const struct command queue_bind_command = {
    .name = "queue bind",
    .operands = "NAME PATTERN...",
    .least_operands = 2,
    .most_operands = INT_MAX,
    .summary = "Has a queue collect the topics that match, and creates it if need be.",
    .notes = "Example: warren queue bind jobs 'job.#'",
    .flags = binding_flags,
    .run = run_bind,
};

const struct command queue_unbind_command = {
    .name = "queue unbind",
    .operands = "NAME PATTERN...",
    .least_operands = 2,
    .most_operands = INT_MAX,
    .summary = "Takes a pattern from a queue. What it has collected stays.",
    .notes = "Example: warren queue unbind jobs 'job.#'",
    .flags = binding_flags,
    .run = run_unbind,
};

const struct command queue_delete_command = {
    .name = "queue delete",
    .operands = "NAME",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Deletes a queue with its messages and patterns.",
    .notes = "A subscriber that still runs creates it again.\n"
             "Example: warren queue delete jobs",
    .flags = queue_flags,
    .run = run_delete,
};
