/* Where a client's requests go, and how its replies come back. */
#include "endpoints/rpc/client/destination.h"

#include "channel/broker_error.h"
#include "core/container.h"
#include "core/error.h"
#include "endpoints/receive/listener_queue.h"
#include "endpoints/rpc/client/call.h"
#include "endpoints/rpc/server/service_location.h"
#include "exchange/queue.h"
#include "exchange/sync_command.h"

#include <string.h>

static void declare_before_sending(warren_rpc_client *client, const struct command *declaration) {
    client->destination.declaration = *declaration;
    json_incref(declaration->arguments);
    client->sender.declaration = &client->destination.declaration;
}

/* A refusal on the reply queue's own channel would interrupt every call of the node. The broker
 * checks the permissions before it looks for the queue, which may not exist yet. */
static bool try_on_pool(const warren_rpc_client *client, const struct command *exchange,
                        const struct command *binding, warren_error *error) {
    warren_node *node = client->sender.node;
    struct command commands[] = {*exchange, *binding};
    text_format(commands[1].queue, NAME_SIZE, "%s", client->destination.reply_key);
    warren_error failure;
    return !connection_is_up(&node->connection) ||
           sync_command_run(node, commands, LENGTH_OF(commands), NULL, &failure) ||
           broker_error_is_missing_queue(&failure) || error_copy(error, &failure);
}

/* The key is the reply queue's present name. The binding follows the queue if it is replaced. */
static bool bind_reply_queue(warren_rpc_client *client, const struct command *exchange,
                             warren_error *error) {
    struct command commands[] = {*exchange, {0}};
    client->destination.reply_key = reply_queue_name(client->replies);
    return exchange_binding(&commands[1], COMMAND_BIND, exchange, client->destination.reply_key,
                            error) &&
           ((try_on_pool(client, exchange, &commands[1], error) &&
             change_declarations(client->sender.node, reply_queue_consumer(client->replies),
                                 commands, LENGTH_OF(commands), error)) ||
            error_prefix(error, "replies cannot come through \"%s\"", exchange->exchange));
}

static bool choose_route(warren_rpc_client *client, const struct service_location *location,
                         const warren_rpc_client_options *options, warren_error *error) {
    const struct command *exchange =
        options->exchange ? &options->exchange->declaration : &location->exchange;
    const struct command *queue = options->queue ? &options->queue->declaration : NULL;
    const bool is_to_queue = !exchange->exchange[0];
    const char *key = options->key;
    if (!key)
        key = is_to_queue && !options->exchange ? client->queue : client->service;
    if (!key_check(key, "key", error))
        return false;
    text_format(client->destination.key, NAME_SIZE, "%s", key);
    client->destination.is_in_space = location->is_in_space && is_to_queue && key == client->queue;
    if (!is_to_queue)
        declare_before_sending(client, exchange);
    else if (queue && options->queue->kind == WARREN_FOREIGN_QUEUE &&
             (!queue->passive || queue->creates_if_missing))
        declare_before_sending(client, queue);
    else if (location->one_way_creates_queue && key == client->queue)
        client->destination.declaration = location->queue;
    return true;
}

bool destination_choose(warren_rpc_client *client, const char *service,
                        const warren_rpc_client_options *options, warren_error *error) {
    warren_node *node = client->sender.node;
    struct service_location location;
    if (!service_locate(&location, node, &client->dialect, service, options->queue, error))
        return false;
    memcpy(client->service, location.name, NAME_SIZE);
    memcpy(client->queue, location.queue.queue, NAME_SIZE);
    client->replies = reply_queue_of(node, error);
    return client->replies && choose_route(client, &location, options, error) &&
           (!location.routes_replies || bind_reply_queue(client, &location.exchange, error));
}

void destination_prepare_one_way(const struct call *call) {
    warren_rpc_client *client = call->client;
    const struct command *declaration = &client->destination.declaration;
    if (declaration->queue[0] && strcmp(call->send.route.key, declaration->queue) == 0)
        client->sender.send_queue.declaration = declaration;
}

void destination_explain_return(const struct call *call, warren_error *error) {
    const warren_rpc_client *client = call->client;
    const struct route route = call->send.route;
    const bool is_to_all = call->type->is_to_all;
    if (is_to_all || (client->destination.is_in_space && !route.exchange[0] &&
                      strcmp(route.key, client->queue) == 0))
        error_set(error, WARREN_NOT_FOUND, "there is no %s \"%s\" in the space \"%s\"",
                  is_to_all ? "worker of" : "service", client->service,
                  client->sender.node->settings.space);
    else if (route.exchange[0])
        error_set(error, WARREN_NOT_FOUND,
                  "there is no service \"%s\": the exchange \"%s\" routes \"%s\" to no queue",
                  client->service, route.exchange, route.key);
    else
        error_set(error, WARREN_NOT_FOUND, "there is no service with the queue \"%s\"", route.key);
}
