/* Opening and closing a node, on the caller's thread, and following its connections, on the I/O
 * thread. */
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
    status_destroy(&node->status);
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

/* ---- On the I/O thread ---- */

static warren_node_state state_of(const struct connection *connection) {
    if (connection->is_restored)
        return connection->blocked_by[0] ? WARREN_NODE_BLOCKED : WARREN_NODE_CONNECTED;
    const bool is_first_attempt = connection->generation == 0 && connection->failures == 0;
    return is_first_attempt ? WARREN_NODE_CONNECTING : WARREN_NODE_DISCONNECTED;
}

static const struct connection *worse_connection(const warren_node *node) {
    static const int badness[] = {
        [WARREN_NODE_BLOCKED] = 1, [WARREN_NODE_CONNECTING] = 2, [WARREN_NODE_DISCONNECTED] = 3};
    const struct connection *second = node->publishing->connection;
    return badness[state_of(second)] > badness[state_of(&node->connection)] ? second
                                                                            : &node->connection;
}

static bool is_restoring(const struct connection *connection) {
    return connection_is_up(connection) && !connection->is_restored;
}

static void update_status(warren_node *node) {
    const struct connection *connection = worse_connection(node);
    const warren_node_state state = state_of(connection);
    if (node->connection.leaving || is_restoring(connection))
        return;
    warren_error alarm;
    error_set(&alarm, WARREN_FULL, "the broker has stopped reading: %s", connection->blocked_by);
    const warren_error *cause = state == WARREN_NODE_DISCONNECTED ? &connection->problem : NULL;
    status_set(&node->status, state, state == WARREN_NODE_BLOCKED ? &alarm : cause);
}

static bool has_been_tried(const struct connection *connection) {
    return connection->ended || (connection->generation > 0 && !is_restoring(connection));
}

static void follow(warren_node *node, enum connection_event event) {
    struct connection *first = &node->connection;
    struct connection *second = node->publishing->connection;
    if (event == CONNECTION_DRAINED || event == CONNECTION_LEAVING)
        return;
    update_status(node);
    /* The second goes last, since a consumer that lingers still sends its replies there. */
    if (first->leaving && first->ended && !second->leaving)
        connection_leave(second, node->leave_by);
    const bool is_over = first->leaving ? first->ended && second->ended
                                        : has_been_tried(first) && has_been_tried(second);
    if (node->awaited && is_over) {
        sem_post(node->awaited);
        node->awaited = NULL;
    }
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    follow(CONTAINER_OF(observer, warren_node, observer), event);
}

static void on_second(struct connection_observer *observer, enum connection_event event) {
    follow(CONTAINER_OF(observer, warren_node, second.observer), event);
}

static void begin_connecting(void *argument) {
    warren_node *node = argument;
    const struct settings *settings = &node->settings;
    connection_init(&node->connection, &node->loop, &node->log, &settings->connection);
    pool_init(&node->pool, &node->connection, &node->connection, settings->pool_size);
    node->observer.notify = on_connection;
    connection_observe(&node->connection, &node->observer);
    if (node_has_second_connection(node)) {
        struct connection *second = &node->second.connection;
        connection_init(second, &node->loop, &node->log, &settings->publishing);
        pool_init(&node->second.pool, second, &node->connection, settings->pool_size);
        node->second.observer.notify = on_second;
        connection_observe(second, &node->second.observer);
        connection_start(second);
    }
    connection_start(&node->connection);
}

static void begin_leaving(void *argument) {
    warren_node *node = argument;
    connection_leave(&node->connection, node->leave_by);
}

/* ---- On the caller's thread ---- */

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
    node->publishing = options->separate_publishing ? &node->second.pool : &node->pool;
    text_random_hex(node->id, sizeof node->id);
    log_init(&node->log, options->log, options->log_state, options->log_level);
    status_init(&node->status, node, &node->log, options);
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

struct verdict {
    const warren_node *node;
    warren_error *error;
    bool is_open;
};

static void judge_opening(void *argument) {
    struct verdict *verdict = argument;
    const struct connection *first = &verdict->node->connection;
    const struct connection *failed = first->ended ? first : verdict->node->publishing->connection;
    verdict->is_open = !failed->ended || error_copy(verdict->error, &failed->problem);
}

static bool connect_node(warren_node *node, warren_error *error) {
    if (node->settings.connection.start_offline)
        return loop_call(&node->loop, begin_connecting, node);
    await_change(node, begin_connecting);
    struct verdict verdict = {node, error};
    loop_call(&node->loop, judge_opening, &verdict);
    return verdict.is_open;
}

static void disconnect(warren_node *node, instant deadline) {
    node->leave_by = deadline;
    await_change(node, begin_leaving);
    status_set(&node->status, WARREN_NODE_CLOSED, NULL);
    stop_threads(node);
    node_unpin(node);
}

warren_node *warren_node_open(const char *url, const warren_node_options *options,
                              warren_error *error) {
    static const warren_node_options defaults;
    options = options ? options : &defaults;
    warren_node *node = node_new(url, options, error);
    if (!node)
        return NULL;
    if (!connect_node(node, error)) {
        disconnect(node, clock_after_ms(node->settings.connection.connect_timeout_ms));
        return NULL;
    }
    node_ref(node); /* The first callback may close it. */
    status_start_reporting(&node->status);
    node_release(node);
    return node; /* NOLINT(clang-analyzer-unix.Malloc): the handle has a reference too. */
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
    disconnect(node, close_deadline(CLOSE_FREE, start, timeout_ms));
}

const char *warren_node_space(const warren_node *node) {
    return node ? node->settings.space : NULL;
}

warren_node_state warren_node_get_state(warren_node *node, warren_error *cause) {
    return node ? status_get(&node->status, cause) : WARREN_NODE_CLOSED;
}

warren_node_stats warren_node_get_stats(const warren_node *node) {
    if (!node)
        return (warren_node_stats){0};
    const struct connection *first = &node->connection;
    const struct connection *second = &node->second.connection;
    return (warren_node_stats){
        .connections = first->generation + second->generation,
        .channels = first->channel_count + second->channel_count,
        .channels_opened = first->channels_opened + second->channels_opened,
    };
}
