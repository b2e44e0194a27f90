/* Carries out a channel's commands, with RabbitMQ's checks. The broker's lock must be held. */
#include "transport/memory/commands.h"

#include "transport/memory/exchange.h"
#include "transport/memory/refusal.h"
#include "transport/memory/stream.h"

struct job {
    struct mem_session *session;
    struct mem_broker *broker;
    const struct command *command;
    struct answer answer;
    warren_error *error;
};

/* Running out of memory is no error of the channel: it ends the connection. */
static bool starve(const struct job *job) {
    mem_peer_starve(job->session->peer);
    return true;
}

static bool is_reserved(const char *name) {
    return strncmp(name, "amq.", strlen("amq.")) == 0;
}

static bool may_create(const struct job *job, const char *kind, const char *name) {
    if (job->command->passive)
        return mem_refuse_missing(job->error, kind, name);
    return !is_reserved(name) ||
           mem_refuse_access(job->error, "%s name '%s' contains reserved prefix 'amq.*'", kind,
                             name);
}

static bool find_exchange(const struct job *job, struct mem_exchange **exchange) {
    *exchange = mem_exchange_find(job->broker, job->command->exchange);
    return *job->command->exchange ||
           mem_refuse_access(job->error, "operation not permitted on the default exchange");
}

/* Succeeds with NULL if there is no such queue. */
static bool find_queue(const struct job *job, struct mem_queue **queue) {
    *queue = mem_queue_find(job->broker, job->command->queue);
    return !*queue || !(*queue)->owner || (*queue)->owner == job->session->peer ||
           mem_refuse_locked(job->error, job->command->queue);
}

static struct mem_queue *require_queue(const struct job *job) {
    struct mem_queue *queue = NULL;
    if (!find_queue(job, &queue))
        return NULL;
    if (!queue)
        mem_refuse_missing(job->error, "queue", job->command->queue);
    return queue;
}

static bool declare_exchange(const struct job *job) {
    static const char *const types[] = {[EXCHANGE_TOPIC] = "'topic'",
                                        [EXCHANGE_DIRECT] = "'direct'",
                                        [EXCHANGE_FANOUT] = "'fanout'"};
    const struct command *command = job->command;
    const char *name = command->exchange;
    struct mem_exchange *exchange = NULL;
    if (!find_exchange(job, &exchange))
        return false;
    if (!exchange)
        return may_create(job, "exchange", name) &&
               (mem_exchange_add(job->broker, name, command->exchange_type, command->durable) ||
                starve(job));
    if (command->passive)
        return true;
    if (command->exchange_type != exchange->type)
        return mem_refuse_inequivalent(job->error, "exchange", name, "type",
                                       types[command->exchange_type], types[exchange->type]);
    return mem_same_durability("exchange", name, command->durable, exchange->durable, job->error);
}

static bool delete_exchange(const struct job *job) {
    struct mem_exchange *exchange = NULL;
    if (!find_exchange(job, &exchange))
        return false;
    if (is_reserved(job->command->exchange))
        return mem_refuse_access(job->error, "deletion of system " MEM_RESOURCE " not allowed",
                                 "exchange", job->command->exchange);
    if (exchange)
        mem_exchange_delete(job->broker, exchange);
    return true;
}

static bool may_redeclare(const struct job *job, const struct mem_queue *queue) {
    const struct command *command = job->command;
    struct mem_settings settings;
    if (command->passive)
        return true;
    if (command->exclusive != (queue->owner != NULL))
        return mem_refuse_locked(job->error, queue->name);
    return mem_settings_read(command, &settings, job->error) &&
           mem_settings_agree(queue->name, &settings, &queue->settings, job->error);
}

static bool declare_queue(struct job *job) {
    const struct command *command = job->command;
    struct mem_queue *queue = NULL;
    if (!find_queue(job, &queue) || (queue && !may_redeclare(job, queue)))
        return false;
    if (!queue) {
        struct mem_settings settings;
        if (!may_create(job, "queue", command->queue) ||
            !mem_settings_read(command, &settings, job->error))
            return false;
        queue = mem_queue_add(job->broker, command->queue, &settings,
                              command->exclusive ? job->session->peer : NULL);
        if (!queue)
            return starve(job);
    }
    mem_queue_note_use(queue);
    job->answer = (struct answer){(uint32_t)queue->length, queue->consumer_count};
    return true;
}

static bool delete_queue(struct job *job) {
    struct mem_queue *queue = NULL;
    if (!find_queue(job, &queue))
        return false;
    if (queue) {
        job->answer.messages = (uint32_t)queue->length;
        mem_queue_delete(queue);
    }
    return true;
}

static bool purge_queue(struct job *job) {
    struct mem_queue *queue = require_queue(job);
    if (!queue)
        return false;
    if (queue->settings.type == MEM_STREAM)
        return mem_refuse_precondition(job->error, "queue.purge not supported by stream queues");
    job->answer.messages = (uint32_t)queue->length;
    mem_queue_purge(queue);
    return true;
}

static bool bind_queue(const struct job *job) {
    struct mem_exchange *exchange = NULL;
    if (!find_exchange(job, &exchange))
        return false;
    if (!exchange)
        return mem_refuse_missing(job->error, "exchange", job->command->exchange);
    struct mem_queue *queue = require_queue(job);
    return queue && (mem_exchange_bind(exchange, queue, job->command->key) || starve(job));
}

static bool unbind_queue(const struct job *job) {
    struct mem_exchange *exchange = NULL;
    struct mem_queue *queue = NULL;
    if (!find_exchange(job, &exchange) || !find_queue(job, &queue))
        return false;
    if (exchange && queue)
        mem_exchange_unbind(exchange, queue, job->command->key);
    return true;
}

static bool consume(const struct job *job) {
    struct mem_session *session = job->session;
    struct mem_queue *queue = require_queue(job);
    if (!queue)
        return false;
    if (session->queue)
        return mem_refuse_precondition(job->error, "the channel already has a consumer");
    if (queue->settings.type != MEM_STREAM && job->command->start.kind != START_NOT_A_STREAM)
        return mem_refuse_precondition(
            job->error,
            "invalid arg 'x-stream-offset' for " MEM_RESOURCE " of queue type rabbit_%s_queue",
            "queue", queue->name, queue->settings.type == MEM_QUORUM ? "quorum" : "classic");
    if (queue->consumer_count && (job->command->exclusive || queue->has_exclusive_consumer))
        return mem_refuse_access(job->error, MEM_RESOURCE " in exclusive use", "queue",
                                 queue->name);
    if (queue->settings.type == MEM_STREAM && !session->next_prefetch)
        return mem_refuse_precondition(
            job->error, "consumer prefetch count is not set for stream " MEM_RESOURCE, "queue",
            queue->name);
    if (queue->settings.type == MEM_STREAM)
        session->offset = mem_stream_locate(queue, job->command->start);
    queue->has_exclusive_consumer = job->command->exclusive;
    mem_session_consume(session, queue);
    return true;
}

static bool run(struct job *job) {
    switch (job->command->kind) {
    case COMMAND_DECLARE_EXCHANGE:
        return declare_exchange(job);
    case COMMAND_DELETE_EXCHANGE:
        return delete_exchange(job);
    case COMMAND_DECLARE_QUEUE:
        return declare_queue(job);
    case COMMAND_DELETE_QUEUE:
        return delete_queue(job);
    case COMMAND_PURGE_QUEUE:
        return purge_queue(job);
    case COMMAND_BIND:
        return bind_queue(job);
    case COMMAND_UNBIND:
        return unbind_queue(job);
    case COMMAND_CONSUME:
        return consume(job);
    case COMMAND_CONFIRM:
        job->session->confirming = true;
        break;
    case COMMAND_PREFETCH:
        job->session->next_prefetch = job->command->prefetch;
        break;
    case COMMAND_CANCEL:
        mem_session_cancel(job->session);
        break;
    }
    return true;
}

bool mem_command_run(struct mem_session *session, const struct command *command,
                     warren_error *error) {
    struct job job = {session, session->peer->broker, command, .error = error};
    if (!run(&job))
        return false;
    mem_peer_notify(session->peer, &(struct mem_notice){.kind = MEM_ANSWERED,
                                                        .channel = session->number,
                                                        .answer = job.answer});
    return true;
}
