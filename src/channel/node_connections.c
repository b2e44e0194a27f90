/* Starts, observes and closes a node's one or two connections. The I/O thread owns them. */
#include "channel/broker_error.h"
#include "channel/node.h"
#include "core/container.h"
#include "core/error.h"

static warren_node_state state_of(const struct connection *connection) {
    if (connection->is_restored && connection->blocked_by[0])
        return WARREN_NODE_BLOCKED;
    if (connection->is_restored && !connection->is_restoring)
        return WARREN_NODE_CONNECTED;
    const bool is_first_attempt =
        connection->failures == 0 && connection->generation == (connection->is_restoring ? 1 : 0);
    return is_first_attempt ? WARREN_NODE_CONNECTING : WARREN_NODE_DISCONNECTED;
}

static const struct connection *worse_connection(const warren_node *node) {
    static const int severity[] = {
        [WARREN_NODE_BLOCKED] = 1, [WARREN_NODE_CONNECTING] = 2, [WARREN_NODE_DISCONNECTED] = 3};
    const struct connection *second = node->publishing->connection;
    return severity[state_of(second)] > severity[state_of(&node->connection)] ? second
                                                                              : &node->connection;
}

bool node_explain_outage(const warren_node *node, const struct connection *connection,
                         warren_error *error) {
    error_copy(error, &connection->problem);
    if (connection != &node->connection)
        error_prefix(error, "the second connection, for publishing");
    return false;
}

warren_node_state node_state(const warren_node *node, warren_error *cause) {
    const struct connection *connection = worse_connection(node);
    const warren_node_state state = state_of(connection);
    const struct problem *problem = TAILQ_FIRST(&node->connection.problems.list);
    if (state == WARREN_NODE_BLOCKED)
        error_set(cause, WARREN_FULL, "the broker has stopped reading: %s", connection->blocked_by);
    else if (state == WARREN_NODE_CONNECTED && problem)
        error_copy(cause, problem->error);
    else if (state == WARREN_NODE_DISCONNECTED && connection->is_restoring)
        error_set(
            cause, WARREN_UNREACHABLE,
            "the broker is back, but queues, bindings and consumers are still being restored");
    else if (state == WARREN_NODE_DISCONNECTED)
        node_explain_outage(node, connection, cause);
    return state;
}

static void update_status(warren_node *node) {
    if (node->connection.leaving)
        return;
    warren_error cause;
    cause.kind = WARREN_OK;
    const warren_node_state state = node_state(node, &cause);
    if (worse_connection(node)->is_restoring && state == WARREN_NODE_DISCONNECTED)
        status_update_cause(&node->status, state, &cause);
    else
        status_set(&node->status, state, cause.kind == WARREN_OK ? NULL : &cause);
}

static void on_problems_changed(struct deferred_call *deferred) {
    update_status(CONTAINER_OF(deferred, warren_node, connection.problems.changed));
}

static bool has_been_tried(const struct connection *connection) {
    return connection->ended || (connection->generation > 0 && !connection->is_restoring);
}

static struct connection *second_or_first(warren_node *node) {
    return node->second.is_started ? &node->second.connection : &node->connection;
}

static void on_event(warren_node *node, enum connection_event event) {
    struct connection *first = &node->connection;
    struct connection *second = second_or_first(node);
    if (event == CONNECTION_DRAINED || event == CONNECTION_ROOM || event == CONNECTION_LEAVING)
        return;
    update_status(node);
    /* The second closes last, because a consumer that is still closing sends its replies there. */
    if (first->leaving && first->ended && !second->leaving) {
        /* A blocked one cannot finish closing, and an optional one has nothing left to send. */
        const bool is_futile = second->settings->is_optional && second->blocked_by[0];
        connection_leave(second, is_futile ? clock_now() : node->leave_by);
    }
    const bool is_over = first->leaving ? first->ended && second->ended
                                        : has_been_tried(first) && has_been_tried(second);
    if (node->awaited && is_over) {
        sem_post(node->awaited);
        node->awaited = NULL;
    }
}

/* If the broker allows only one more connection, the first must have it. The second can do nothing
 * alone, since it sends only once the first has restored the queues. */
static void make_room_for_first(warren_node *node) {
    struct connection *second = second_or_first(node);
    if (!connection_is_up(second) || !broker_error_is_connection_limit(&node->connection.problem))
        return;
    connection_give_way(second, &node->connection.problem);
}

/* The node can do without a second connection that it opened for returns. So that one does not go
 * on trying a login or a limit that refuses it, and it takes no channel from a listener. */
static void review_optional_second(warren_node *node) {
    struct connection *second = &node->second.connection;
    if (!node->second.is_started || !second->settings->is_optional || second->leaving ||
        (!node->channel_limit.is_known &&
         (second->transport || second->failures < second->settings->address_count)))
        return;
    if (connection_is_up(&node->connection))
        log_write(&node->log, WARREN_LOG_WARNING, NULL,
                  "the node has no second connection for copies, so an alarm can stall its "
                  "listeners: %s",
                  second->problem.message);
    connection_suspend(second);
    channel_claim_remove(&node->channel_limit, &node->second.pool.claim);
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    warren_node *node = CONTAINER_OF(observer, warren_node, observer);
    if (event == CONNECTION_DOWN) {
        make_room_for_first(node);
        review_optional_second(node);
    }
    on_event(node, event);
}

static void on_second(struct connection_observer *observer, enum connection_event event) {
    warren_node *node = CONTAINER_OF(observer, warren_node, second.observer);
    if (event == CONNECTION_DOWN)
        review_optional_second(node);
    on_event(node, event);
}

static void start_second(warren_node *node) {
    struct connection *second = &node->second.connection;
    node->second.is_started = true;
    connection_init(second, &node->loop, &node->log, &node->settings.publishing);
    pool_init(&node->second.pool, second, &node->connection, node->settings.pool_size);
    node->second.observer.notify = on_second;
    connection_observe(second, &node->second.observer);
    channel_limit_add_second(&node->channel_limit, second);
    second->address_index = node->connection.address_index;
    connection_start(second);
}

struct pool *node_pool_for_returns(warren_node *node) {
    struct connection *second = &node->second.connection;
    if (node_has_second_connection(node) || node->connection.has_published ||
        node->channel_limit.is_known)
        return node->publishing;
    if (!node->second.is_started) {
        start_second(node);
    } else if (node->second.needed_at != node->connection.generation) {
        /* Its failures were during an outage that is over. */
        connection_retry_now(second);
    }
    node->second.needed_at = node->connection.generation;
    return connection_is_failing(second) ? node->publishing : &node->second.pool;
}

void node_begin_connecting(void *argument) {
    warren_node *node = argument;
    const struct settings *settings = &node->settings;
    connection_init(&node->connection, &node->loop, &node->log, &settings->connection);
    pool_init(&node->pool, &node->connection, &node->connection, settings->pool_size);
    node->connection.problems.changed.run = on_problems_changed;
    node->observer.notify = on_connection;
    connection_observe(&node->connection, &node->observer);
    channel_limit_init(&node->channel_limit, &node->connection);
    connection_start(&node->connection);
    if (node_has_second_connection(node))
        start_second(node);
}

void node_begin_leaving(void *argument) {
    warren_node *node = argument;
    connection_leave(&node->connection, node->leave_by);
}
