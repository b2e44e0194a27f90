/* Tracks how far a new connection has restored its queues, bindings and consumers. The I/O thread
 * owns it. */
#include "channel/connection_parts.h"

/* How long restoring may go without an answer before the senders start, and how much longer before
 * the node counts as connected. One queue that never answers must not hold up the rest for ever. */
enum { SENDERS_WAIT_MS = 5000, STATE_WAIT_MS = 25000 };

void connection_note_progress(struct connection *connection) {
    if (connection->is_restoring && !connection->leaving)
        timer_set(&connection->loop->timers, &connection->timer,
                  clock_after_ms(connection->is_restored ? STATE_WAIT_MS : SENDERS_WAIT_MS));
}

static void finish_restoring(struct connection *connection) {
    connection->is_restored = true;
    connection->is_restoring = false;
    if (!connection->leaving)
        timer_clear(&connection->loop->timers, &connection->timer);
    connection_notify(connection, CONNECTION_RESTORED);
}

void connection_review_restoring(struct connection *connection) {
    if (connection->restorer_count || !connection_is_up(connection) ||
        (connection->is_restored && !connection->is_restoring))
        return;
    if (!connection->has_retried_refused) {
        connection->has_retried_refused = true;
        connection_notify(connection, CONNECTION_RETRY_REFUSED);
    }
    if (connection->restorer_count == 0)
        finish_restoring(connection);
}

void connection_note_restoring_stalled(struct connection *connection) {
    if (connection->is_restored) {
        finish_restoring(connection);
        return;
    }
    log_write(connection->log, WARREN_LOG_WARNING, NULL,
              "restoring queues and bindings has had no answer for %d ms; senders no longer wait",
              SENDERS_WAIT_MS);
    connection->is_restored = true;
    connection_note_progress(connection);
    connection_notify(connection, CONNECTION_RESTORED);
}

void connection_note_queue_back(struct connection *connection, const char *queue) {
    connection->queue_back = queue;
    connection_notify(connection, CONNECTION_QUEUE_BACK);
    connection->queue_back = NULL;
}

void connection_note_exchange(struct connection *connection, enum connection_event event,
                              const char *exchange) {
    connection->exchange_back = exchange;
    connection_notify(connection, event);
    connection->exchange_back = NULL;
}

void connection_begin_restoring(struct connection *connection) {
    connection->restorer_count++;
}

void connection_end_restoring(struct connection *connection) {
    if (--connection->restorer_count == 0)
        loop_defer(connection->loop, &connection->cleanup);
}

void connection_await_channel(struct channel *channel) {
    if (!channel->is_restoring)
        connection_begin_restoring(channel->connection);
    channel->is_restoring = true;
}

void connection_stop_awaiting_channel(struct channel *channel) {
    if (channel->is_restoring)
        connection_end_restoring(channel->connection);
    channel->is_restoring = false;
}

void connection_note_channel_progress(struct channel *channel) {
    if (!channel || !channel->is_restoring)
        return;
    if (connection_is_up(channel->connection))
        connection_note_progress(channel->connection);
    if (!channel->unanswered)
        connection_stop_awaiting_channel(channel);
}
