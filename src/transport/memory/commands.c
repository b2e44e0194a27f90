/* Carries out a channel's commands, with RabbitMQ's checks. The broker's lock must be held. */
#include "transport/memory/commands.h"

#include "transport/memory/exchange_commands.h"
#include "transport/memory/stream.h"

static struct mem_queue *require_queue(const struct mem_job *job) {
    struct mem_queue *queue = NULL;
    if (!mem_job_find_queue(job, &queue))
        return NULL;
    if (!queue)
        mem_refuse_missing(job->error, "queue", job->command->queue);
    return queue;
}

static bool may_redeclare(const struct mem_job *job, const struct mem_queue *queue) {
    const struct command *command = job->command;
    if (command->passive)
        return true;
    if (command->exclusive != (queue->owner != NULL))
        return mem_refuse_locked(job->error, queue->name);
    return mem_settings_agree(command, &queue->settings, job->error);
}

static bool declare_queue(struct mem_job *job) {
    const struct command *command = job->command;
    struct mem_queue *queue = NULL;
    if (!mem_job_find_queue(job, &queue) || (queue && !may_redeclare(job, queue)))
        return false;
    if (!queue) {
        struct mem_settings settings;
        if (!mem_job_may_create(job, "queue", command->queue) ||
            !mem_settings_read(command, &settings, job->error))
            return false;
        queue = mem_queue_add(job->broker, command->queue, &settings,
                              command->exclusive ? job->session->peer : NULL);
        if (!queue)
            return mem_job_starve(job);
    }
    mem_queue_note_use(queue);
    job->answer = (struct answer){(uint32_t)queue->length, queue->consumer_count};
    return true;
}

static bool delete_queue(struct mem_job *job) {
    struct mem_queue *queue = NULL;
    if (!mem_job_find_queue(job, &queue))
        return false;
    if (queue) {
        job->answer.messages = (uint32_t)queue->length;
        mem_queue_delete(queue);
    }
    return true;
}

static bool purge_queue(struct mem_job *job) {
    struct mem_queue *queue = require_queue(job);
    if (!queue)
        return false;
    if (queue->settings.type == MEM_STREAM)
        return mem_refuse_precondition(job->error, "queue.purge not supported by stream queues");
    job->answer.messages = (uint32_t)queue->length;
    mem_queue_purge(queue);
    return true;
}

/* Only a classic queue has exclusive consumers. The other types ignore the request. */
static bool may_consume(const struct mem_job *job, const struct mem_queue *queue) {
    const bool exclusive = job->command->exclusive;
    if (job->session->queue)
        return mem_refuse_precondition(job->error, "the channel already has a consumer");
    if (queue->settings.type == MEM_CLASSIC &&
        ((exclusive && queue->settings.single_active) ||
         (queue->consumer_count && (exclusive || queue->has_exclusive_consumer))))
        return mem_refuse_access(job->error, MEM_RESOURCE " in exclusive use", "queue",
                                 queue->name);
    return queue->settings.type != MEM_STREAM || job->session->next_prefetch ||
           mem_refuse_precondition(job->error,
                                   "consumer prefetch count is not set for stream " MEM_RESOURCE,
                                   "queue", queue->name);
}

static bool consume(const struct mem_job *job) {
    struct mem_session *session = job->session;
    struct mem_queue *queue = require_queue(job);
    int64_t priority = 0;
    if (queue && session->queue == queue && job->command->replaces) {
        mem_session_renew(session);
        return true;
    }
    if (!queue ||
        !mem_settings_read_consumer(job->command, queue->settings.type, &priority, job->error) ||
        !may_consume(job, queue))
        return false;
    if (queue->settings.type == MEM_STREAM)
        session->offset = mem_stream_locate(queue, job->command->start);
    queue->has_exclusive_consumer = job->command->exclusive;
    mem_session_consume(session, queue, priority);
    return true;
}

static bool get(struct mem_job *job) {
    struct mem_queue *queue = require_queue(job);
    if (!queue)
        return false;
    if (queue->settings.type == MEM_STREAM)
        return mem_refuse_precondition(job->error, "basic.get not supported by stream queues");
    struct mem_entry *entry = mem_queue_take(queue);
    job->answer.messages = entry && mem_session_hand_over(job->session, entry);
    return true;
}

static bool run(struct mem_job *job) {
    switch (job->command->kind) {
    case COMMAND_DECLARE_EXCHANGE:
        return mem_run_declare_exchange(job);
    case COMMAND_DELETE_EXCHANGE:
        return mem_run_delete_exchange(job);
    case COMMAND_DECLARE_QUEUE:
        return declare_queue(job);
    case COMMAND_DELETE_QUEUE:
        return delete_queue(job);
    case COMMAND_PURGE_QUEUE:
        return purge_queue(job);
    case COMMAND_BIND:
    case COMMAND_BIND_EXCHANGE:
        return mem_run_bind(job);
    case COMMAND_UNBIND:
    case COMMAND_UNBIND_EXCHANGE:
        return mem_run_unbind(job);
    case COMMAND_CONSUME:
        return consume(job);
    case COMMAND_GET:
        return get(job);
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
    struct mem_job job = {session, session->peer->broker, command, .error = error};
    if (!command_check_arguments(command->arguments, error) || !run(&job))
        return false;
    mem_peer_notify(session->peer, &(struct mem_notice){.kind = MEM_ANSWERED,
                                                        .channel = session->number,
                                                        .answer = job.answer});
    return true;
}
