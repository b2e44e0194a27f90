/* `warren queue`: counts, empties and deletes a queue. Main thread. */
#include "command.h"
#include "connection.h"
#include "foreign.h"
#include "output.h"
#include "probe.h"
#include "queue_flags.h"

#include <warren/dead_letters.h>

static const struct flag queue_flags[] = {QUEUE_KIND_FLAGS, DEAD_QUEUE_FLAG, {0}};

struct action {
    const char *name;
    bool may_be_service; /* No kind of queue was given. */
    warren_node *node;
    warren_queue *queue;
    warren_queue_stats stats; /* Read before the action. */
    json_t *result;
    warren_error error;
};

/* Returns false if the queue does not exist, and on any other failure. */
static bool open_action(struct action *action, const char *const *operands) {
    *action = (struct action){
        .name = operands[0],
        .may_be_service = queue_flags_kind() == WARREN_PLAIN_QUEUE,
    };
    action->node = connection_open(&action->error);
    action->queue =
        warren_queue_open(action->node, queue_flags_kind(), action->name, NULL, &action->error);
    return warren_queue_get_stats(action->queue, &action->stats, &action->error);
}

static enum exit_status close_action(struct action *action) {
    if (!queue_is_foreign)
        foreign_add_hint(action->node, action->name, &action->error);
    const enum exit_status status = report(&action->error);
    if (status == EXIT_NOT_FOUND && action->may_be_service &&
        probe_queue(action->node, WARREN_SERVICE_QUEUE, action->name) == WARREN_OK)
        complain("there is a service of that name: add --service");
    warren_node_close(action->node);
    if (action->result)
        output_json(action->result);
    return output_finish(status);
}

static bool stop_listing(const warren_dead_letter *letter, void *state) {
    return false;
}

/*
 * A dead-letter queue is created with its first dead letter. So "not found" means zero dead letters
 * if the name itself is valid.
 */
static bool has_no_dead_letters(struct action *action) {
    if (!queue_is_dead || action->error.kind != WARREN_NOT_FOUND)
        return false;
    action->error = (warren_error){0};
    return warren_dead_letters_list(action->node, action->name, stop_listing, NULL, &action->error);
}

static enum exit_status run_stats(const char *const *operands) {
    struct action action;
    if (!queue_flags_check())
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
    if (!queue_flags_check())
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
