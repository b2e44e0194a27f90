/* Carries out the commands on exchanges and bindings, with RabbitMQ's checks. The broker's lock
 * must be held. */
#include "transport/memory/exchange_commands.h"

#include "core/container.h"
#include "transport/memory/arguments.h"
#include "transport/memory/exchange.h"
#include "transport/memory/header_match.h"

static const char *const type_names[] = {
    [MEM_TOPIC] = EXCHANGE_TOPIC,
    [MEM_DIRECT] = EXCHANGE_DIRECT,
    [MEM_FANOUT] = EXCHANGE_FANOUT,
    [MEM_HEADERS] = EXCHANGE_HEADERS,
};

/* Succeeds with NULL if there is no such exchange. */
static bool find_exchange(const struct mem_job *job, const char *name,
                          struct mem_exchange **exchange) {
    *exchange = mem_exchange_find(job->broker, name);
    return *name ||
           mem_refuse_access(job->error, "operation not permitted on the default exchange");
}

static bool read_type(const struct command *command, enum mem_exchange_type *type) {
    for (*type = 0; *type < LENGTH_OF(type_names); ++*type)
        if (strcmp(command_exchange_type(command), type_names[*type]) == 0)
            return true;
    return false;
}

/* As on RabbitMQ 3, this ends the connection and not just the channel. */
static bool refuse_type(const struct mem_job *job) {
    struct mem_peer *peer = job->session->peer;
    text_format(peer->failure_text, sizeof peer->failure_text,
                "was closed: 503 COMMAND_INVALID - unknown exchange type '%s'; mem:// has only "
                "direct, fanout, headers and topic",
                job->command->exchange_type);
    mem_peer_fail(peer, peer->failure_text);
    return true;
}

static bool may_redeclare(const struct mem_exchange *exchange,
                          const struct mem_exchange_settings *received, warren_error *error) {
    const struct mem_resource resource = {"exchange", exchange->name};
    const struct mem_exchange_settings *current = &exchange->settings;
    return mem_same_text(resource, "type", type_names[received->type], type_names[current->type],
                         error) &&
           mem_same_flag(resource, "durable", received->durable, current->durable, error) &&
           mem_same_flag(resource, "auto_delete", received->auto_delete, current->auto_delete,
                         error) &&
           mem_same_flag(resource, "internal", received->internal, current->internal, error) &&
           mem_same_argument(resource, MEM_ALTERNATE_EXCHANGE, received->arguments,
                             current->arguments, error);
}

static bool check_alternate(const struct command *command, warren_error *error) {
    const json_t *alternate = json_object_get(command->arguments, MEM_ALTERNATE_EXCHANGE);
    return !alternate || json_is_string(alternate) ||
           mem_refuse_precondition(error, "invalid type '%s' for arg '%s' in " MEM_RESOURCE,
                                   mem_argument_type(alternate), MEM_ALTERNATE_EXCHANGE, "exchange",
                                   command->exchange);
}

bool mem_run_declare_exchange(const struct mem_job *job) {
    const struct command *command = job->command;
    struct mem_exchange_settings settings = {.durable = command->durable,
                                             .auto_delete = command->auto_delete,
                                             .internal = command->internal,
                                             .arguments = command->arguments};
    if (!command->passive && !read_type(command, &settings.type))
        return refuse_type(job);
    struct mem_exchange *exchange = NULL;
    if (!find_exchange(job, command->exchange, &exchange))
        return false;
    if (exchange)
        return command->passive || may_redeclare(exchange, &settings, job->error);
    return mem_job_may_create(job, "exchange", command->exchange) &&
           check_alternate(command, job->error) &&
           (mem_exchange_add(job->broker, command->exchange, &settings) || mem_job_starve(job));
}

bool mem_run_delete_exchange(const struct mem_job *job) {
    const char *name = job->command->exchange;
    struct mem_exchange *exchange = NULL;
    if (!find_exchange(job, name, &exchange))
        return false;
    if (mem_is_reserved(name))
        return mem_refuse_access(job->error, "deletion of system " MEM_RESOURCE " not allowed",
                                 "exchange", name);
    if (exchange)
        mem_exchange_delete(exchange);
    return true;
}

static bool leads_to_queue(const struct command *command) {
    return command->kind == COMMAND_BIND || command->kind == COMMAND_UNBIND;
}

/* Succeeds with NULL for an end that does not exist. */
static bool find_ends(const struct mem_job *job, struct mem_exchange **source,
                      struct mem_destination *destination) {
    const struct command *command = job->command;
    return find_exchange(job, command->exchange, source) &&
           (leads_to_queue(command)
                ? mem_job_find_queue(job, &destination->queue)
                : find_exchange(job, command->destination, &destination->exchange));
}

bool mem_run_bind(const struct mem_job *job) {
    const struct command *command = job->command;
    struct mem_exchange *source = NULL;
    struct mem_destination destination = {0};
    if (!find_ends(job, &source, &destination))
        return false;
    if (!source)
        return mem_refuse_missing(job->error, "exchange", command->exchange);
    if (!destination.queue && !destination.exchange)
        return mem_refuse_missing(job->error, leads_to_queue(command) ? "queue" : "exchange",
                                  command->destination);
    if (source->settings.type == MEM_HEADERS &&
        !mem_headers_check_binding(command->arguments, job->error))
        return false;
    return mem_exchange_bind(source, destination, command->key, command->arguments) ||
           mem_job_starve(job);
}

bool mem_run_unbind(const struct mem_job *job) {
    const struct command *command = job->command;
    struct mem_exchange *source = NULL;
    struct mem_destination destination = {0};
    if (!find_ends(job, &source, &destination))
        return false;
    return !source || mem_exchange_unbind(source, destination, command->key, command->arguments) ||
           mem_job_starve(job);
}
