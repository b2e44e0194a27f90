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
    {"service", NULL, flag_switch, &is_service, "Uses the request queue of the service NAME."},
    {"dead", NULL, flag_switch, &is_dead, "Uses the dead letters of the queue or service NAME."},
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

struct action {
    const char *name;
    bool may_be_service; /* The command accepts --service, but no kind of queue was given. */
    warren_node *node;
    warren_queue *queue;
    warren_queue_stats stats; /* Read before the action. */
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

/* Returns false if the queue does not exist, and on any other failure. */
static bool open_action(struct action *action, const char *const *operands) {
    *action = (struct action){
        .name = operands[0],
        .may_be_service = !operands[1] && chosen_kind() == WARREN_PLAIN_QUEUE,
    };
    action->node = connection_open(&action->error);
    action->queue =
        warren_queue_open(action->node, chosen_kind(), action->name, NULL, &action->error);
    return warren_queue_get_stats(action->queue, &action->stats, &action->error);
}

static bool names_a_service(const struct action *action) {
    warren_queue_stats stats;
    return warren_queue_get_stats(
        warren_queue_open(action->node, WARREN_SERVICE_QUEUE, action->name, NULL, NULL), &stats,
        NULL);
}

static enum exit_status close_action(struct action *action) {
    const enum exit_status status = report(&action->error);
    if (status == EXIT_NOT_FOUND && action->may_be_service && names_a_service(action))
        complain("there is a service of that name: add --service");
    warren_node_close(action->node);
    if (action->result)
        output_json(action->result);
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

/*
 * A dead-letter queue is created with its first dead letter. So "not found" means zero dead letters
 * if the name itself is valid.
 */
static bool has_no_dead_letters(struct action *action) {
    if (!is_dead || action->error.kind != WARREN_NOT_FOUND)
        return false;
    action->error = (warren_error){0};
    return warren_dead_letters_list(action->node, action->name, stop_listing, NULL, &action->error);
}

static enum exit_status run_stats(const char *const *operands) {
    struct action action;
    if (!check_flags())
        return EXIT_USAGE;
    if (open_action(&action, operands) || has_no_dead_letters(&action))
        action.result = json_pack("{sssIsI}", "queue", warren_queue_name(action.queue), "messages",
                                  (json_int_t)action.stats.messages, "consumers",
                                  (json_int_t)action.stats.consumers);
    return close_action(&action);
}

typedef bool removal(warren_queue *queue, uint64_t *removed, warren_error *error);

static enum exit_status run_removal(const char *const *operands, removal *remove_from) {
    struct action action;
    uint64_t removed = 0;
    if (!check_flags())
        return EXIT_USAGE;
    if (open_action(&action, operands) && remove_from(action.queue, &removed, &action.error))
        action.result = json_pack("{sssI}", "queue", warren_queue_name(action.queue), "removed",
                                  (json_int_t)removed);
    return close_action(&action);
}

static enum exit_status run_purge(const char *const *operands) {
    return run_removal(operands, warren_queue_purge);
}

static enum exit_status run_delete(const char *const *operands) {
    return run_removal(operands, warren_queue_delete);
}

static warren_exchange *open_exchange(struct action *action) {
    if (point)
        return warren_exchange_open(action->node, WARREN_POINT, point, &action->error);
    if (foreign_exchange)
        return warren_exchange_open(action->node, WARREN_FOREIGN_EXCHANGE, foreign_exchange,
                                    &action->error);
    return warren_exchange_open(
        action->node, binds_events ? WARREN_EVENT_SPACE : WARREN_TOPIC_SPACE, NULL, &action->error);
}

static enum exit_status run_binding(const char *const *operands, bool binds) {
    struct action action;
    if (!check_flags())
        return EXIT_USAGE;
    if (!open_action(&action, operands) && binds && action.error.kind == WARREN_NOT_FOUND) {
        action.error = (warren_error){0};
        warren_queue_declare(action.queue, &action.error);
    }
    const warren_exchange *exchange = action.error.kind ? NULL : open_exchange(&action);
    for (const char *const *pattern = operands + 1; *pattern && !action.error.kind; pattern++)
        (binds ? warren_queue_bind : warren_queue_unbind)(action.queue, exchange, *pattern,
                                                          &action.error);
    return close_action(&action);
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
    .min_operands = 1,
    .max_operands = 1,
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
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Drops the messages that wait in a queue.",
    .notes = "Example: warren queue purge --service calc",
    .flags = queue_flags,
    .run = run_purge,
};

const struct command queue_bind_command = {
    .name = "queue bind",
    .operands = "NAME PATTERN...",
    .min_operands = 2,
    .max_operands = INT_MAX,
    .summary = "Has a queue collect the topics that match, and creates it if need be.",
    .notes = "Example: warren queue bind jobs 'job.#'",
    .flags = binding_flags,
    .run = run_bind,
};

const struct command queue_unbind_command = {
    .name = "queue unbind",
    .operands = "NAME PATTERN...",
    .min_operands = 2,
    .max_operands = INT_MAX,
    .summary = "Takes a pattern from a queue. What it has collected stays.",
    .notes = "Example: warren queue unbind jobs 'job.#'",
    .flags = binding_flags,
    .run = run_unbind,
};

const struct command queue_delete_command = {
    .name = "queue delete",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Deletes a queue with its messages and patterns.",
    .notes = "A subscriber that still runs creates it again.\n"
             "Example: warren queue delete jobs",
    .flags = queue_flags,
    .run = run_delete,
};
