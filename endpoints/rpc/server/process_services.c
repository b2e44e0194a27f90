/* The servers of one process, and its own queue. Any thread, under the lock here. */
#include "endpoints/rpc/server/process_services.h"

#include "core/error.h"
#include "endpoints/receive/stage_transaction.h"
#include "endpoints/rpc/server/reply.h"

struct services {
    struct attachment attachment;
    pthread_mutex_t lock;
    TAILQ_HEAD(, warren_rpc_server) servers;
    atomic_bool has_queue;
};

static struct services *services_of(const warren_process *process) {
    struct attachment *attachment = attachment_peek(&process->attachments[PROCESS_SERVICES]);
    return attachment ? CONTAINER_OF(attachment, struct services, attachment) : NULL;
}

static void destroy_services(struct attachment *attachment) {
    struct services *services = CONTAINER_OF(attachment, struct services, attachment);
    pthread_mutex_destroy(&services->lock);
    free(services);
}

static struct attachment *make_services(void *process, warren_error *error) {
    struct services *services = allocate(sizeof *services, error);
    if (!services)
        return NULL;
    *services = (struct services){.attachment.destroy = destroy_services};
    pthread_mutex_init(&services->lock, NULL);
    TAILQ_INIT(&services->servers);
    return &services->attachment;
}

/* The first server with the operation, else the first with a catch-all, else the first of all,
 * which will list what it has. */
static warren_rpc_server *choose(struct services *services, const char *operation) {
    warren_rpc_server *server = NULL;
    TAILQ_FOREACH(server, &services->servers, link) {
        if (operation_table_find(&server->interface, operation))
            return server;
    }
    TAILQ_FOREACH(server, &services->servers, link) {
        if (server->interface.catch_all)
            return server;
    }
    return TAILQ_FIRST(&services->servers);
}

/* ---- The stage that gives a request to one of the servers ---- */

/* The server's close waits for the handler's return and for the settlement, so it is entered once
 * for each. */
static bool enter(warren_rpc_server *server) {
    struct wait_group *running = &server->requests.listener.running;
    if (!wait_group_enter(running))
        return false;
    if (wait_group_enter(running))
        return true;
    wait_group_leave(running);
    return false;
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    struct services *services = services_of(stage->listener->owner);
    pthread_mutex_lock(&services->lock);
    warren_rpc_server *server = choose(services, dialect_operation(delivery->arrived));
    warren_listener *host =
        server && enter(server) ? listener_ref(&server->requests.listener) : NULL;
    pthread_mutex_unlock(&services->lock);
    if (!host)
        return true;
    request_state(delivery)->server = server;
    delivery->meter = host->meter;
    pipeline_continue(stage, delivery);
    wait_group_leave(&host->running);
    return false;
}

static void settled(struct stage *stage, struct delivery *delivery, enum delivery_outcome outcome) {
    warren_rpc_server *server = request_state(delivery)->server;
    if (server)
        wait_group_leave(&server->requests.listener.running);
}

static void free_state(struct stage *stage, struct delivery *delivery) {
    warren_rpc_server *server = request_state(delivery)->server;
    if (server)
        listener_release(&server->requests.listener);
}

static const struct stage_type chooser = {
    .position = STAGE_DECODE,
    .offer = offer,
    .settled = settled,
    .free_state = free_state,
};

/* ---- The queue ---- */

static void destroy_listener(warren_listener *listener) {
    request_listener_destroy(requests_of(listener));
    free(requests_of(listener));
}

static bool open_queue(warren_process *process, warren_error *error) {
    static const struct listener_type type = {
        .state_size = sizeof(struct request_state),
        .requests = &request_hooks,
        .start = server_control_start,
        .destroy = destroy_listener,

    };
    struct request_listener *requests = allocate(sizeof *requests, error);
    if (!requests)
        return false;
    request_listener_init(requests);
    warren_listener *listener = &requests->listener;
    if (listener_init(listener, process, &type, error) &&
        listener_set_prefetch(listener, 0, DEFAULT_REQUEST_PREFETCH, error) &&
        meter_open(&listener->meter, process->node, WARREN_SERVER, METER_OF_PROCESS_QUEUES, NULL,
                   error) &&
        request_listener_address(requests, process->id, NULL, error)) {
        /* Unlike a service's queue, it goes when the process does. */
        struct command *declare = &TAILQ_FIRST(&listener->consumer.declarations.kept)->command;
        declare->durable = false;
        listener->retry.dead_queue[0] = '\0';
        declare->exclusive = listener->consumer.deletes_queue = true;
        listener->consumer.is_optional = true; /* A user may be allowed only its service's queue. */
        if (request_listener_add_stages(listener, &chooser, &(warren_dispatch_options){0}, NULL,
                                        error) &&
            stage_transaction_add(listener, error))
            return server_control_open(listener, false, error);
    }
    listener_release(listener);
    return false;
}

bool process_services_open(warren_process *process, warren_error *error) {
    if (process->is_basic)
        return true;
    if (!attachment_get(&process->attachments[PROCESS_SERVICES], &process->attachment_lock,
                        make_services, process, error))
        return false;
    struct services *services = services_of(process);
    if (atomic_exchange(&services->has_queue, true) || open_queue(process, error))
        return true;
    services->has_queue = false;
    return false;
}

void process_services_add(warren_rpc_server *server) {
    struct services *services = services_of(server->requests.listener.owner);
    if (!services)
        return;
    pthread_mutex_lock(&services->lock);
    TAILQ_INSERT_TAIL(&services->servers, server, link);
    server->is_listed = true;
    pthread_mutex_unlock(&services->lock);
}

void process_services_visit(const warren_process *process,
                            void (*visit)(const warren_listener *listener, void *state),
                            void *state) {
    struct services *services = services_of(process);
    if (!services)
        return;
    const warren_rpc_server *server = NULL;
    pthread_mutex_lock(&services->lock);
    TAILQ_FOREACH(server, &services->servers, link) {
        visit(&server->requests.listener, state);
    }
    pthread_mutex_unlock(&services->lock);
}

void process_services_remove(warren_rpc_server *server) {
    struct services *services = services_of(server->requests.listener.owner);
    if (!services)
        return;
    pthread_mutex_lock(&services->lock);
    if (server->is_listed)
        TAILQ_REMOVE(&services->servers, server, link);
    server->is_listed = false;
    pthread_mutex_unlock(&services->lock);
}
