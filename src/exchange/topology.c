/* What was declared and bound through one handle. The I/O thread owns the record. */
#include "exchange/topology.h"

#include "core/container.h"
#include "core/error.h"
#include "exchange/sync_command.h"

static void end_restoration(struct topology *topology) {
    for (size_t i = 0; topology->restoring && i < topology->restoration.count; i++)
        json_decref(topology->restoring[i].arguments);
    free(topology->restoring);
    topology->restoring = NULL;
    if (topology->is_awaited)
        connection_end_restoring(&topology->node->connection);
    topology->is_awaited = false;
}

static void cancel_restoration(struct topology *topology) {
    timer_clear(&topology->node->loop.timers, &topology->retry);
    if (topology->restoring)
        command_batch_cancel(&topology->restoration);
    end_restoration(topology);
}

static void on_restored(struct command_batch *batch, const warren_error *error) {
    struct topology *topology = CONTAINER_OF(batch, struct topology, restoration);
    warren_node *node = topology->node;
    end_restoration(topology);
    if (!error || !connection_is_up(&node->connection))
        return;
    log_write(&node->log, topology->failures ? WARREN_LOG_DEBUG : WARREN_LOG_WARNING, NULL,
              "an exchange, queue or binding was not restored: %s; trying again", error->message);
    timer_set(&node->loop.timers, &topology->retry,
              backoff_jittered_deadline(node->settings.connection.backoff, topology->failures++));
}

static void restore(struct timer *retry) {
    struct topology *topology = CONTAINER_OF(retry, struct topology, retry);
    warren_node *node = topology->node;
    size_t count = 0;
    const struct declaration *declaration = NULL;
    TAILQ_FOREACH(declaration, &topology->record, link)
        count++;
    warren_error error;
    struct command *next = count ? allocate(count * sizeof *next, &error) : NULL;
    if (!next) {
        on_restored(&topology->restoration, count ? &error : NULL);
        return;
    }
    topology->restoring = next;
    topology->restoration = (struct command_batch){
        .commands = next, .count = count, .done = on_restored, .restores = true};
    TAILQ_FOREACH(declaration, &topology->record, link) {
        *next++ = declaration->command;
        json_incref(declaration->command.arguments);
    }
    command_batch_run(&topology->restoration, &node->pool,
                      clock_after_ms(node->settings.timeout_ms));
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct topology *topology = CONTAINER_OF(observer, struct topology, observer);
    if (event == CONNECTION_DOWN || event == CONNECTION_LEAVING) {
        cancel_restoration(topology);
    } else if (event == CONNECTION_UP) {
        topology->failures = 0;
        topology->is_awaited = true;
        connection_begin_restoring(&topology->node->connection);
        restore(&topology->retry);
    }
}

struct change {
    struct topology *topology;
    struct declarations declarations;
};

static void record(void *argument) {
    struct change *change = argument;
    struct topology *topology = change->topology;
    if (topology->is_closed)
        return;
    if (!topology->is_observing)
        connection_observe(&topology->node->connection, &topology->observer);
    topology->is_observing = true;
    for (struct declaration *declaration = NULL;
         (declaration = TAILQ_FIRST(&change->declarations));) {
        TAILQ_REMOVE(&change->declarations, declaration, link);
        const enum command_kind kind = declaration->command.kind;
        declarations_record(&topology->record, declaration);
        if (kind == COMMAND_DELETE_QUEUE || kind == COMMAND_DELETE_EXCHANGE)
            declarations_clear(&topology->record);
    }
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
        is_done = declarations_add(&change.declarations, &commands[i], error);
    is_done = is_done && sync_command_run(topology->node, commands, count, answer, error);
    if (is_done)
        loop_call(&topology->node->loop, record, &change);
    declarations_clear(&change.declarations);
    release(topology);
    return is_done;
}

static void stop_observing(void *argument) {
    struct topology *topology = argument;
    topology->is_closed = true;
    cancel_restoration(topology);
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
        .retry.expired = restore,
    };
    TAILQ_INIT(&topology->record);
    if (node_join(node, &topology->handle, error))
        return true;
    take_close_step(&topology->handle, CLOSE_FREE, 0);
    return false;
}

void topology_close(struct topology *topology) {
    warren_node *node = topology->node;
    node_pin(node);
    handle_list_close_one(&node->handles, &topology->handle, 0);
    node_unpin(node);
}
