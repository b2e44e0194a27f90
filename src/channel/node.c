/* Opening and closing a node, on the caller's thread. */
#include "channel/node.h"

#include "core/container.h"
#include "core/error.h"
#include "core/thread.h"

#include <stdlib.h>

warren_node *node_ref(warren_node *node) {
    if (node)
        refcount_add(&node->refs);
    return node;
}

void node_release(warren_node *node) {
    if (!node || !refcount_drop(&node->refs))
        return;
    attachments_destroy(node->attachments, LENGTH_OF(node->attachments));
    pthread_mutex_destroy(&node->attachment_lock);
    gate_destroy(&node->departures);
    roster_destroy(&node->roster);
    log_destroy(&node->log);
    loop_destroy(&node->loop);
    settings_free(&node->settings);
    free(node);
}

void node_pin(warren_node *node) {
    if (node)
        roster_pin(&node->roster);
}

void node_unpin(warren_node *node) {
    if (node && roster_unpin(&node->roster))
        node_release(node);
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    warren_node *node = CONTAINER_OF(observer, warren_node, observer);
    if (!node->awaited || (event != CONNECTION_UP && event != CONNECTION_ENDED))
        return;
    sem_post(node->awaited);
    node->awaited = NULL;
}

static void begin_connecting(void *argument) {
    warren_node *node = argument;
    connection_init(&node->connection, &node->loop, &node->log, &node->settings.connection);
    pool_init(&node->pool, &node->connection, node->settings.pool_size);
    node->observer.notify = on_connection;
    connection_observe(&node->connection, &node->observer);
    connection_start(&node->connection);
}

/* Runs `begin` on the I/O thread, which answers by a deadline that it keeps itself. */
struct change {
    warren_node *node;
    void (*begin)(void *node);
    sem_t done;
};

static void begin_change(void *argument) {
    struct change *change = argument;
    change->node->awaited = &change->done;
    change->begin(change->node);
}

static void await_change(warren_node *node, void (*begin)(void *node)) {
    struct change change = {.node = node, .begin = begin};
    sem_init(&change.done, 0, 0);
    loop_call(&node->loop, begin_change, &change);
    thread_await(&change.done);
    sem_destroy(&change.done);
}

static warren_node *node_new(const char *url, const warren_node_options *options,
                             warren_error *error) {
    warren_node *node = calloc(1, sizeof *node);
    if (!node) {
        error_no_memory(error);
        return NULL;
    }
    if (!settings_read(&node->settings, url, options, error) || !loop_start(&node->loop, error)) {
        settings_free(&node->settings);
        free(node);
        return NULL;
    }
    refcount_init(&node->refs, 1);
    node->publishing = &node->pool;
    text_random_hex(node->id, sizeof node->id);
    log_init(&node->log, options->log, options->log_state, options->log_level);
    roster_init(&node->roster);
    gate_init(&node->departures);
    pthread_mutex_init(&node->attachment_lock, NULL);
    return node;
}

static void let_go(struct work *work) {
    node_unpin(CONTAINER_OF(work, warren_node, let_go));
}

static void stop_threads(warren_node *node) {
    loop_stop(&node->loop);
    node->let_go.run = let_go;
    if (log_close_from_callback(&node->log, &node->let_go))
        node_pin(node);
    else
        log_close(&node->log);
}

warren_node *warren_node_open(const char *url, const warren_node_options *options,
                              warren_error *error) {
    static const warren_node_options defaults;
    options = options ? options : &defaults;
    warren_node *node = node_new(url, options, error);
    if (!node)
        return NULL;
    if (options->start_offline) {
        loop_call(&node->loop, begin_connecting, node);
        return node;
    }
    await_change(node, begin_connecting);
    if (node->connection.generation > 0)
        return node;
    stop_threads(node);
    error_copy(error, &node->connection.problem);
    node_unpin(node);
    return NULL;
}

static void begin_leaving(void *argument) {
    warren_node *node = argument;
    connection_leave(&node->connection, node->leave_by);
}

void warren_node_close(warren_node *node) {
    if (!node || atomic_exchange(&node->closing, true))
        return;
    const instant start = clock_now();
    const unsigned timeout_ms = node->settings.close_timeout_ms;
    for (enum close_step step = CLOSE_STOP; step < CLOSE_FREE; step++)
        roster_step(&node->roster, step, close_deadline(step, start, timeout_ms));
    gate_shut(&node->departures);
    gate_wait(&node->departures, close_deadline(CLOSE_QUIT, start, timeout_ms));
    node->leave_by = close_deadline(CLOSE_FREE, start, timeout_ms);
    await_change(node, begin_leaving);
    stop_threads(node);
    node_unpin(node);
}

const char *warren_node_space(const warren_node *node) {
    return node ? node->settings.space : NULL;
}

warren_node_stats warren_node_get_stats(const warren_node *node) {
    if (!node)
        return (warren_node_stats){0};
    return (warren_node_stats){
        .connections = node->connection.generation,
        .channels = node->connection.channel_count,
        .channels_opened = node->connection.channels_opened,
    };
}
