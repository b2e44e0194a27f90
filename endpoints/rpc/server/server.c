/* The RPC server: one worker of a service. Any thread opens and closes it. */
#include "endpoints/rpc/server/server.h"

#include "core/error.h"
#include "endpoints/receive/stage_transaction.h"
#include "endpoints/rpc/server/process_services.h"
#include "endpoints/rpc/server/reply.h"
#include "exchange/queue.h"

static bool choose_this_server(struct stage *stage, struct delivery *delivery) {
    request_state(delivery)->server = server_of(stage->listener);
    return true;
}

static void start(warren_listener *listener) {
    process_services_add(server_of(listener));
    directory_add(listener->node, &server_of(listener)->listing);
    server_control_start(listener);
}

static void stop(warren_listener *listener) {
    process_services_remove(server_of(listener));
    directory_remove(listener->node, &server_of(listener)->listing);
}

static void drain(warren_listener *listener, instant deadline) {
    task_group_drain(&server_of(listener)->tasks, listener_nearest_process(listener), deadline);
}

static void destroy(warren_listener *listener) {
    warren_rpc_server *server = server_of(listener);
    task_group_destroy(&server->tasks);
    operation_table_free(&server->interface);
    request_listener_destroy(&server->requests);
    free(server);
}

static bool set_dialect(warren_rpc_server *server, const warren_dialect *given,
                        warren_error *error) {
    struct dialect *dialect = &server->requests.dialect;
    return dialect_copy(dialect, given, error) &&
           (!given || !server->interface.streams ||
            dialect_refuse(dialect, "a streamed reply", error));
}

warren_rpc_server *warren_rpc_server_open(warren_process *process, const char *service,
                                          const warren_operation *operations,
                                          const warren_rpc_server_options *options,
                                          warren_error *error) {
    static const struct listener_type type = {
        .state_size = sizeof(struct request_state),
        .requests = &request_hooks,
        .start = start,
        .stop = stop,
        .drain = drain,

        .destroy = destroy,
    };
    static const struct stage_type chooser = {.position = STAGE_DECODE,
                                              .offer = choose_this_server};
    static const warren_rpc_server_options defaults;
    options = options ? options : &defaults;
    if (!process_on_node_given(process, error) || !options_known(options, error))
        return NULL;
    warren_rpc_server *server = allocate(sizeof *server, error);
    if (!server)
        return NULL;
    *server = (warren_rpc_server){.listing = {server->requests.name, server_describe}};
    request_listener_init(&server->requests);
    task_group_init(&server->tasks);
    warren_listener *listener = &server->requests.listener;
    if (!listener_init(listener, process, &type, error) ||
        !listener_set_prefetch(listener, options->prefetch, DEFAULT_REQUEST_PREFETCH, error) ||

        !operation_table_copy(&server->interface, operations, options, error) ||
        !set_dialect(server, options->dialect, error) ||
        !request_listener_address(&server->requests, service, options->queue, error) ||
        !request_listener_add_stages(listener, &chooser, &options->dispatch, options->state,
                                     error) ||
        (server->interface.has_transactions &&
         (!stage_transaction_check(listener, error) || !stage_transaction_add(listener, error))) ||
        !meter_open(&listener->meter, process->node, WARREN_SERVER, server->requests.name,
                    operations, error) ||
        !directory_prepare(process->node, error) || !process_services_open(process, error)) {
        listener_release(listener);
        return NULL;
    }
    operation_table_warn(&server->interface, server->requests.name, &process->node->log);
    listener->consumer.adaptive.is_enabled =
        !options->prefetch && !options->dispatch.ordered && !options->dispatch.ordering &&
        (options->queue ? options->queue->delivers_to_all : !options->dialect);
    return server_control_open(listener, server->interface.streams, error) ? server : NULL;
}

void warren_rpc_server_close(warren_rpc_server *server) {
    if (server)
        listener_close(&server->requests.listener);
}

warren_listener *warren_rpc_server_listener(warren_rpc_server *server) {
    return server ? &server->requests.listener : NULL;
}
