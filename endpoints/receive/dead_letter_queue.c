/* Asks the broker whether a queue of dead letters exists, and how it can be read. On the caller's
 * thread. */
#include "endpoints/receive/dead_letter_queue.h"

#include "channel/cancel_guard.h"
#include "channel/queue_type.h"
#include "core/container.h"
#include "core/error.h"
#include "exchange/queue.h"
#include "exchange/sync_command.h"

#include <string.h>

/* The dead-letter queue is declared with its first message. Until then, the name of an existing
 * queue or service is valid too. */
bool dead_letter_queue_find(warren_node *node, const char *name, bool *has_letters,
                            warren_error *error) {
    static const warren_queue_kind kinds[] = {WARREN_DEAD_QUEUE, WARREN_PLAIN_QUEUE,
                                              WARREN_SERVICE_QUEUE};
    for (size_t i = 0; i < LENGTH_OF(kinds); i++) {
        struct command declaration;
        warren_queue_stats stats;
        warren_error problem;
        *has_letters = kinds[i] == WARREN_DEAD_QUEUE;
        if (queue_declaration(&declaration, node, kinds[i], name, &problem) &&
            queue_count(node, declaration.queue, &stats, &problem))
            return true;
        if (problem.kind != WARREN_NOT_FOUND)
            return error_copy(error, &problem);
    }
    return error_set(error, WARREN_NOT_FOUND,
                     "there are no dead letters, no queue and no service named \"%s\"", name);
}

struct broker_answers {
    const struct connection *connection;
    const char *queue;
    bool type; /* RabbitMQ 3.9 takes the query for a consumer, which gets the letters. */
    bool auto_delete;
};

static void read_broker_answers(void *argument) {
    struct broker_answers *answers = argument;
    const struct connection *connection = answers->connection;
    answers->type = !rabbitmq_is_unsupported(&connection->broker) &&
                    connection_can_refuse(connection, answers->queue, QUEUE_TYPE_ANSWER_BYTES);
    answers->auto_delete =
        connection_can_refuse(connection, answers->queue, CANCEL_GUARD_ANSWER_BYTES);
}

/* The question is that of cancel_guard.h. A user who may not configure the queue gets no answer. */
static bool outlasts_its_consumer(warren_node *node, const char queue[NAME_SIZE]) {
    struct cancel_guard guard = {.forbids = true};
    while (guard.step != GUARD_HAS_ASKED) {
        struct command question = cancel_guard_question(&guard);
        memcpy(question.queue, queue, NAME_SIZE);
        warren_error refusal = {0};
        const bool is_accepted =
            question.arguments && sync_command_run(node, &question, 1, NULL, &refusal);
        json_decref(question.arguments);
        if (!cancel_guard_read_refusal(&guard, &refusal))
            return is_accepted;
    }
    return !guard.forbids;
}

bool dead_letter_queue_check(warren_node *node, const char queue[NAME_SIZE], bool is_foreign,
                             bool *is_classic, warren_error *error) {
    const struct command query = queue_type_query(queue);
    struct answer answer;
    warren_error refusal = {0};
    struct broker_answers answers = {&node->connection, queue};
    loop_call(&node->loop, read_broker_answers, &answers);
    if (answers.type && !sync_command_run(node, &query, 1, &answer, &refusal) &&
        refusal.kind != WARREN_CONFLICT)
        return error_copy(error, &refusal);
    if (strstr(refusal.message, "prefetch count is not set"))
        return error_set(error, WARREN_CONFLICT,
                         "\"%s\" is a stream, and dead letters need a classic or quorum queue",
                         queue);
    const enum queue_type type = queue_type_from_error(&refusal);
    *is_classic = type == QUEUE_TYPE_CLASSIC;
    if (type == QUEUE_TYPE_UNKNOWN && is_foreign &&
        !(answers.auto_delete && outlasts_its_consumer(node, queue)))
        return error_set(error, WARREN_CONFLICT,
                         "the queue may be auto-delete, so reading it could delete it: the broker "
                         "does not tell the type of \"%s\"",
                         queue);
    return true;
}
