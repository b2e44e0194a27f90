/* What was declared and bound through one handle. The I/O thread owns the record. */
#include "exchange/topology.h"

#include "core/container.h"
#include "exchange/sync_command.h"

#include <string.h>

/* Returns NULL for an exchange's handle. */
static const char *queue_of(const struct topology *topology) {
    const struct declaration *declaration = NULL;
    TAILQ_FOREACH(declaration, &topology->record.kept, link) {
        if (declaration->command.kind != COMMAND_DECLARE_EXCHANGE)
            return declaration->command.kind == COMMAND_BIND_EXCHANGE ? NULL
                                                                      : declaration->command.queue;
    }
    return NULL;
}

static bool names_queue(const struct topology *topology, const char *queue) {
    return queue_of(topology) && strcmp(queue_of(topology), queue) == 0;
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct topology *topology = CONTAINER_OF(observer, struct topology, observer);
    if (event == CONNECTION_DOWN || event == CONNECTION_LEAVING)
        restorer_stop(&topology->restorer);
    else if (event == CONNECTION_UP ||
             (event == CONNECTION_QUEUE_BACK &&
              names_queue(topology, topology->node->connection.queue_back)))
        restorer_start(&topology->restorer);
    else if (event == CONNECTION_EXCHANGE_BACK || !queue_of(topology))
        restorer_rebind(&topology->restorer, event);
}

struct change {
    struct topology *topology;
    struct declaration_list declarations;
};

static void record(void *argument) {
    struct change *change = argument;
    struct topology *topology = change->topology;
    if (topology->is_closed)
        return;
    if (!topology->is_observing)
        connection_observe(&topology->node->connection, &topology->observer);
    topology->is_observing = true;
    const struct command *first = &TAILQ_FIRST(&change->declarations)->command;
    if (first->kind == COMMAND_DECLARE_EXCHANGE && first->auto_delete &&
        TAILQ_LAST(&change->declarations, declaration_list)->command.kind == COMMAND_BIND)
        connection_note_exchange(&topology->node->connection, CONNECTION_EXCHANGE_IN_USE,
                                 first->exchange);
    for (struct declaration *declaration = NULL;
         (declaration = declaration_list_take(&change->declarations));) {
        const enum command_kind kind = declaration->command.kind;
        struct declaration *kept = declarations_record(&topology->record, declaration);
        if (kept && kept->queued_in == &topology->record.refused && command_binds(&kept->command))
            declaration_enqueue(kept, NULL);
        if (kind == COMMAND_DELETE_QUEUE || kind == COMMAND_DELETE_EXCHANGE) {
            restorer_stop(&topology->restorer);
            declarations_clear(&topology->record);
        }
    }
    restorer_review(&topology->restorer);
}

static void release(struct topology *topology) {
    if (!refcount_drop(&topology->refs))
        return;
    warren_node *node = topology->node;
    declarations_clear(&topology->record);
    topology->destroy(topology);
    node_release(node);
}

/* Holds a reference, because a task yields while it waits, and the handle may be closed meanwhile.
 */
bool topology_change(struct topology *topology, const struct command *commands, size_t count,
                     struct answer *answer, warren_error *error) {
    struct change change = {topology, TAILQ_HEAD_INITIALIZER(change.declarations)};
    refcount_add(&topology->refs);
    bool is_done = true;
    for (size_t i = 0; i < count && is_done; i++)
        is_done = declaration_list_add(&change.declarations, &commands[i], error);
    is_done = is_done && sync_command_run(topology->node, commands, count, answer, error);
    if (is_done)
        loop_call(&topology->node->loop, record, &change);
    declaration_list_clear(&change.declarations);
    release(topology);
    return is_done;
}

static void stop_observing(void *argument) {
    struct topology *topology = argument;
    topology->is_closed = true;
    restorer_stop(&topology->restorer);
    if (topology->is_observing)
        connection_forget(&topology->node->connection, &topology->observer);
}

static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    if (step != CLOSE_FREE)
        return;
    struct topology *topology = CONTAINER_OF(handle, struct topology, handle);
    loop_call(&topology->node->loop, stop_observing, topology);
    release(topology);
}

bool topology_open(struct topology *topology, warren_node *node,
                   void (*destroy)(struct topology *topology), warren_error *error) {
    *topology = (struct topology){
        .handle.close = take_close_step,
        .refs = {1},
        .node = node_ref(node),
        .destroy = destroy,
        .observer.notify = on_connection,
    };
    declarations_init(&topology->record);
    restorer_init(&topology->restorer, &node->connection, &topology->record, NULL);
    if (node_join(node, &topology->handle, error))
        return true;
    take_close_step(&topology->handle, CLOSE_FREE, 0);
    return false;
}

void topology_close(struct topology *topology) {
    warren_node *node = topology->node;
    if (!node_is_usable(node, NULL))
        return;
    node_pin(node);
    handle_list_close_one(&node->handles, &topology->handle, 0);
    node_unpin(node);
}
