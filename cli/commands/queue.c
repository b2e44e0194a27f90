/* `warren queue`: counts, empties, binds and deletes a queue. Main thread. */
#include "command.h"
#include "connection.h"
#include "output.h"

#include <limits.h>
#include <warren/dead_letters.h>
#include <warren/queue.h>

static bool is_service;
static bool is_dead;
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
    {"dead", NULL, flag_switch, &is_dead,
     "NAME is a queue or a service, and this its dead letters."},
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
    const char *name;
    bool may_be_service; /* The command takes --service, and no kind was chosen. */
    warren_node *node;
    warren_queue *queue;
    warren_queue_stats stats; /* From before the action. */
    json_t *result;
    warren_error error;
};

static warren_queue_kind chosen_kind(void) {
    if (is_service)
        return WARREN_SERVICE_QUEUE;
    if (is_dead)
        return WARREN_DEAD_QUEUE;
    return is_foreign ? WARREN_FOREIGN_QUEUE : WARREN_PLAIN_QUEUE;
}

/* False if the queue does not exist, or for any other failure. */
static bool open_job(struct job *job, const char *const *operands) {
    *job = (struct job){
        .name = operands[0],
        .may_be_service = !operands[1] && chosen_kind() == WARREN_PLAIN_QUEUE,
    };
    job->node = connection_open(&job->error);
    job->queue = warren_queue_open(job->node, chosen_kind(), job->name, NULL, &job->error);
    return warren_queue_get_stats(job->queue, &job->stats, &job->error);
}

static bool names_a_service(const struct job *job) {
    warren_queue_stats stats;
    return warren_queue_get_stats(
        warren_queue_open(job->node, WARREN_SERVICE_QUEUE, job->name, NULL, NULL), &stats, NULL);
}

static enum exit_status close_job(struct job *job) {
    const enum exit_status status = report(&job->error);
    if (status == EXIT_NOT_FOUND && job->may_be_service && names_a_service(job))
        complain("there is a service of that name: add --service");
    warren_node_close(job->node);
    if (job->result)
        output_json(job->result);
    return output_finish(status);
}

static bool check_flags(void) {
    if (is_service + is_dead + is_foreign > 1)
        return complain("choose one of --service, --dead and --foreign");
    return binds_events + (point != NULL) + (foreign_exchange != NULL) <= 1 ||
           complain("choose one of --events, --point and --exchange");
}

static bool stop_listing(const warren_dead_letter *letter, void *state) {
    return false;
}

/* Their queue is made for the first of them, so until then a name that is right has none. */
static bool has_no_dead_letters(struct job *job) {
    if (!is_dead || job->error.kind != WARREN_NOT_FOUND)
        return false;
    job->error = (warren_error){0};
    return warren_dead_letters_list(job->node, job->name, stop_listing, NULL, &job->error);
}

static enum exit_status run_stats(const char *const *operands) {
    struct job job;
    if (!check_flags())
        return EXIT_USAGE;
    if (open_job(&job, operands) || has_no_dead_letters(&job))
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
             "AMQP cannot list queues; `rabbitmqctl list_queues` does.\n"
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
