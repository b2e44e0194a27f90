/* Declares, binds, purges, counts and deletes queues. Any thread but the I/O thread. */
#include "core/container.h"
#include "core/error.h"
#include "exchange/binding.h"
#include "exchange/queue.h"
#include "exchange/sync_command.h"

#include <string.h>

static struct command queue_command(const char name[NAME_SIZE], enum command_kind kind) {
    struct command command = {.kind = kind, .passive = kind == COMMAND_DECLARE_QUEUE};
    memcpy(command.queue, name, NAME_SIZE);
    return command;
}

bool queue_purge(warren_node *node, const char name[NAME_SIZE], uint64_t *removed,
                 warren_error *error) {
    const struct command purge = queue_command(name, COMMAND_PURGE_QUEUE);
    struct answer answer;
    if (!sync_command_run(node, &purge, 1, &answer, error))
        return false;
    if (removed)
        *removed = answer.messages;
    return true;
}

bool queue_count(warren_node *node, const char name[NAME_SIZE], warren_queue_stats *stats,
                 warren_error *error) {
    const struct command count = queue_command(name, COMMAND_DECLARE_QUEUE);
    struct answer answer;
    if (!handle_given(stats, "result", error) || !sync_command_run(node, &count, 1, &answer, error))
        return false;
    *stats = (warren_queue_stats){.messages = answer.messages, .consumers = answer.consumers};
    return true;
}

/* ---- Through a handle ---- */

/* The error message for a missing queue. It is written in advance, because the handle may be closed
 * before the broker answers. */
struct not_found {
    char message[WARREN_ERROR_MESSAGE_SIZE];
};

static bool prepare_not_found(const warren_queue *queue, struct not_found *not_found,
                              warren_error *error) {
    static const char *const nouns[] = {
        [WARREN_PLAIN_QUEUE] = "queue",
        [WARREN_EVENT_QUEUE] = "queue",
        [WARREN_SERVICE_QUEUE] = "service",
        [WARREN_PROCESS_QUEUE] = "process",
        [WARREN_DEAD_QUEUE] = "queue of dead letters for",
    };
    if (!handle_given(queue, "queue", error))
        return false;
    if (queue->kind == WARREN_FOREIGN_QUEUE)
        text_format(not_found->message, sizeof not_found->message, "there is no queue \"%s\"",
                    queue->name);
    else
        text_format(not_found->message, sizeof not_found->message,
                    "there is no %s \"%s\" in the space \"%s\"", nouns[queue->kind], queue->name,
                    queue->topology.node->settings.space);
    return true;
}

/* Checks the broker's text, because it also answers 404 for a missing exchange, and for a queue
 * whose cluster node is down. */
static bool reword_not_found(const struct not_found *not_found, warren_error *error) {
    if (error && error->kind == WARREN_NOT_FOUND && strstr(error->message, "no queue '"))
        error_set(error, WARREN_NOT_FOUND, "%s", not_found->message);
    return false;
}

bool warren_queue_declare(warren_queue *queue, warren_error *error) {
    struct not_found not_found;
    return prepare_not_found(queue, &not_found, error) &&
           (topology_change(&queue->topology, &queue->declaration, 1, NULL, error) ||
            reword_not_found(&not_found, error));
}

static bool change_binding(warren_queue *queue, enum command_kind kind,
                           const warren_exchange *exchange, const char *pattern,
                           const json_t *arguments, warren_error *error) {
    struct not_found not_found;
    if (!prepare_not_found(queue, &not_found, error))
        return false;
    struct command commands[2];
    if (!exchange_choose(
            &commands[0], queue->topology.node, exchange,
            queue->kind == WARREN_EVENT_QUEUE ? WARREN_EVENT_SPACE : WARREN_TOPIC_SPACE, error) ||
        !binding_command(&commands[1], kind, queue->topology.node, &commands[0], pattern, arguments,
                         error))
        return false;
    memcpy(commands[1].queue, queue->declaration.queue, NAME_SIZE);
    /* The broker reports no error for an unbind from a missing queue, so check the queue first. */
    if (kind == COMMAND_UNBIND)
        commands[0] = queue_command(queue->declaration.queue, COMMAND_DECLARE_QUEUE);
    const bool is_changed =
        topology_change(&queue->topology, commands, LENGTH_OF(commands), NULL, error);
    json_decref(commands[1].arguments);
    return is_changed || reword_not_found(&not_found, error);
}

bool warren_queue_bind_with(warren_queue *queue, const warren_exchange *exchange,
                            const char *pattern, json_t *arguments, warren_error *error) {
    const bool is_bound = change_binding(queue, COMMAND_BIND, exchange, pattern, arguments, error);
    json_decref(arguments);
    return is_bound;
}

bool warren_queue_unbind_with(warren_queue *queue, const warren_exchange *exchange,
                              const char *pattern, json_t *arguments, warren_error *error) {
    const bool is_unbound =
        change_binding(queue, COMMAND_UNBIND, exchange, pattern, arguments, error);
    json_decref(arguments);
    return is_unbound;
}

bool warren_queue_bind(warren_queue *queue, const warren_exchange *exchange, const char *pattern,
                       warren_error *error) {
    return warren_queue_bind_with(queue, exchange, pattern, NULL, error);
}

bool warren_queue_unbind(warren_queue *queue, const warren_exchange *exchange, const char *pattern,
                         warren_error *error) {
    return warren_queue_unbind_with(queue, exchange, pattern, NULL, error);
}

bool warren_queue_purge(warren_queue *queue, uint64_t *removed, warren_error *error) {
    struct not_found not_found;
    return prepare_not_found(queue, &not_found, error) &&
           (queue_purge(queue->topology.node, queue->declaration.queue, removed, error) ||
            reword_not_found(&not_found, error));
}

bool warren_queue_delete(warren_queue *queue, uint64_t *removed, warren_error *error) {
    if (!handle_given(queue, "queue", error))
        return false;
    const struct command deletion = queue_command(queue->declaration.queue, COMMAND_DELETE_QUEUE);
    struct answer answer;
    if (!topology_change(&queue->topology, &deletion, 1, &answer, error))
        return false;
    if (removed)
        *removed = answer.messages;
    return true;
}

bool warren_queue_get_stats(warren_queue *queue, warren_queue_stats *stats, warren_error *error) {
    struct not_found not_found;
    return prepare_not_found(queue, &not_found, error) &&
           (queue_count(queue->topology.node, queue->declaration.queue, stats, error) ||
            reword_not_found(&not_found, error));
}
