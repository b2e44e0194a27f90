/* A connection to the broker, which reconnects when it is lost. The I/O thread owns it. */
#include "channel/connection.h"

#include "channel/pool.h"
#include "core/container.h"
#include "core/error.h"

/* How long restoring may go without an answer before the senders start, and how much longer before
 * the node counts as connected. One queue that never answers must not hold up the rest for ever. */
enum { SENDERS_WAIT_MS = 5000, STATE_WAIT_MS = 25000 };

static const struct transport_events own_events;

void connection_observe(struct connection *connection, struct connection_observer *observer) {
    TAILQ_INSERT_TAIL(&connection->observers, observer, link);
}

void connection_forget(struct connection *connection, struct connection_observer *observer) {
    if (connection->next_observer == observer)
        connection->next_observer = TAILQ_NEXT(observer, link);
    TAILQ_REMOVE(&connection->observers, observer, link);
}

static void notify(struct connection *connection, enum connection_event event) {
    for (struct connection_observer *observer = TAILQ_FIRST(&connection->observers); observer;
         observer = connection->next_observer) {
        connection->next_observer = TAILQ_NEXT(observer, link);
        observer->notify(observer, event);
    }
}

static const char *label(const struct connection *connection) {
    return connection->settings->addresses[connection->address_index].label;
}

/* ---- Restoring ---- */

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
    notify(connection, CONNECTION_RESTORED);
}

static void review_restoring(struct connection *connection) {
    if (connection->restorer_count || !connection_is_up(connection) ||
        (connection->is_restored && !connection->is_restoring))
        return;
    if (!connection->has_retried_refused) {
        connection->has_retried_refused = true;
        notify(connection, CONNECTION_RETRY_REFUSED);
    }
    if (connection->restorer_count == 0)
        finish_restoring(connection);
}

static void on_restoring_stalled(struct connection *connection) {
    if (connection->is_restored) {
        finish_restoring(connection);
        return;
    }
    log_write(connection->log, WARREN_LOG_WARNING, NULL,
              "restoring queues and bindings has had no answer for %d ms; senders no longer wait",
              SENDERS_WAIT_MS);
    connection->is_restored = true;
    connection_note_progress(connection);
    notify(connection, CONNECTION_RESTORED);
}

void connection_note_queue_back(struct connection *connection, const char *queue) {
    connection->queue_back = queue;
    notify(connection, CONNECTION_QUEUE_BACK);
    connection->queue_back = NULL;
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

/* `channel` may be NULL. */
static void note_if_restored(struct channel *channel) {
    if (!channel || !channel->is_restoring)
        return;
    if (connection_is_up(channel->connection))
        connection_note_progress(channel->connection);
    if (!channel->unanswered)
        connection_stop_awaiting_channel(channel);
}

/* ---- Channel numbers ---- */

bool connection_add_channel(struct connection *connection, struct channel *channel,
                            warren_error *error) {
    const channel_number offered = connection->transport->channel_max;
    const channel_number last = offered < CONNECTION_CHANNEL_MAX ? offered : CONNECTION_CHANNEL_MAX;
    channel_number number = 1;
    while (number <= last && connection->channels[number])
        number++;
    if (number > last)
        return error_set(error, WARREN_FULL, "all %u channels of the connection are in use", last);
    channel->number = number;
    connection->channels[number] = channel;
    connection->receiving_count += channel->kind == CHANNEL_RECEIVING;
    connection->channel_count++;
    connection->channels_opened++;
    channel_limit_note_opening(connection->channel_limit, channel);
    return true;
}

void connection_remove_channel(struct connection *connection, struct channel *channel) {
    channel->unanswered = 0;
    note_if_restored(channel);
    connection->channels[channel->number] = NULL;
    channel->number = 0;
    connection->receiving_count -= channel->kind == CHANNEL_RECEIVING;
    connection->channel_count--;
    channel_limit_note_ended(connection->channel_limit, channel);
    if (connection->leaving)
        loop_defer(connection->loop, &connection->cleanup);
}

static void open_waiting_channels(struct connection *connection) {
    size_t count = 0;
    struct channel *channel = NULL;
    TAILQ_FOREACH(channel, &connection->recovering, link)
        count++;
    /* An event may close any channel of the list, so each turn takes the first. */
    for (; count && (channel = TAILQ_FIRST(&connection->recovering)); count--) {
        TAILQ_REMOVE(&connection->recovering, channel, link);
        TAILQ_INSERT_TAIL(&connection->recovering, channel, link);
        warren_error error;
        if (!channel_open(channel, &error)) {
            channel_close(channel);
            channel->refused_command = false;
            channel->events->ended(channel, &error);
        } else if (channel->claim && channel->claim->state == CLAIM_REFUSED) {
            connection_stop_awaiting_channel(channel);
        }
    }
}

void connection_use_room(struct connection *connection) {
    if (!connection_is_up(connection))
        return;
    open_waiting_channels(connection);
    notify(connection, CONNECTION_ROOM);
}

/* ---- Going up and down ---- */

static void schedule_attempt(struct connection *connection) {
    const size_t count = connection->settings->address_count;
    connection->address_index = (connection->address_index + 1) % count;
    /* Every address is tried before each pause. */
    const unsigned round = connection->failures / (unsigned)count;
    const bool round_is_over = connection->failures % count == 0;
    timer_set(&connection->loop->timers, &connection->timer,
              round_is_over ? backoff_jittered_deadline(connection->settings->backoff, round)
                            : clock_now());
}

/* Whether warren_node_open no longer waits for this connection. Until then, it reports failures
 * itself. */
static bool has_started(const struct connection *connection) {
    return connection->generation > 0 || connection->settings->start_offline;
}

static warren_log_level outage_level(const struct connection *connection) {
    return connection->settings->is_optional ? WARREN_LOG_DEBUG : WARREN_LOG_WARNING;
}

/* Warns at the start of an outage, and when the broker first refuses the login during it. */
static void report_loss(struct connection *connection, bool was_up) {
    const bool is_refusal = connection->problem.kind == WARREN_DENIED;
    const bool is_first_report =
        was_up || connection->failures == 1 || (is_refusal && !connection->was_refused);
    connection->was_refused = !was_up && (connection->was_refused || is_refusal);
    if (!has_started(connection))
        return;
    log_write(connection->log, is_first_report ? outage_level(connection) : WARREN_LOG_DEBUG, NULL,
              "%s; trying again", connection->problem.message);
}

static void go_down(struct connection *connection, const warren_error *error) {
    const bool was_up = atomic_exchange(&connection->up, false);
    connection->is_restored = connection->is_restoring = false;
    connection->closed_transport = connection->transport;
    connection->transport = NULL;
    connection->blocked_by[0] = '\0';
    connection->has_published = false;
    loop_defer(connection->loop, &connection->cleanup);
    if (connection->leaving)
        error_set(&connection->problem, WARREN_CLOSED, "the node is closed");
    else
        error_copy(&connection->problem, error);

    if (was_up)
        channel_limit_note_loss(connection->channel_limit, &connection->problem);

    const bool was_stable = was_up && backoff_was_steady(connection->up_since);
    connection->failures = was_stable ? 0 : connection->failures + 1;
    connection->ended =
        connection->leaving ||
        (!has_started(connection) && connection->failures >= connection->settings->address_count);
    for (size_t number = 1; number < LENGTH_OF(connection->channels); number++)
        if (connection->channels[number])
            channel_on_ended(connection->channels[number], CHANNEL_LOSE, &connection->problem);

    if (connection->ended) {
        transport_drop_anchor(connection->anchor);
        connection->anchor = NULL;
        timer_clear(&connection->loop->timers, &connection->timer);
    } else {
        report_loss(connection, was_up);
        schedule_attempt(connection);
    }
    notify(connection, connection->ended ? CONNECTION_ENDED : CONNECTION_DOWN);
}

static void destroy_closed_transport(struct connection *connection) {
    if (connection->closed_transport)
        connection->closed_transport->operations->destroy(connection->closed_transport);
    connection->closed_transport = NULL;
}

struct transport *connection_open_transport(const struct connection *connection,
                                            const struct transport_events *events, void *owner,
                                            warren_error *error) {
    const struct connection_settings *settings = connection->settings;
    const struct address *address = &settings->addresses[connection->address_index];
    const struct transport_setup setup = {
        .loop = connection->loop,
        .address = address,
        .connection_name = settings->name,
        .connect_timeout_ms = address->connect_timeout_ms ? address->connect_timeout_ms
                                                          : settings->connect_timeout_ms,
        .events = events,
        .owner = owner,
        .log = connection->log,
        .max_body_size = settings->max_body_size,
        .is_reconnect = has_started(connection),
    };
    return transport_open(&setup, error);
}

void connection_start(struct connection *connection) {
    destroy_closed_transport(connection);
    warren_error error;
    connection->transport = connection_open_transport(connection, &own_events, connection, &error);
    if (!connection->transport)
        go_down(connection, &error);
}

void connection_retry_now(struct connection *connection) {
    if (connection_is_up(connection) || connection->leaving)
        return;
    connection->failures = 0;
    if (!connection->transport)
        timer_set(&connection->loop->timers, &connection->timer, clock_now());
}

/* Closes the transport without the closing handshake. */
static void abort_connection(struct connection *connection, const warren_error *reason) {
    destroy_closed_transport(connection);
    go_down(connection, reason);
    destroy_closed_transport(connection);
}

void connection_give_way(struct connection *connection, const warren_error *reason) {
    abort_connection(connection, reason);
    timer_set(&connection->loop->timers, &connection->timer,
              clock_after_ms(2 * (int64_t)connection->settings->backoff.max_ms));
}

void connection_suspend(struct connection *connection) {
    if (connection->transport) {
        warren_error reason;
        error_set(&reason, WARREN_UNREACHABLE, "the node gave up its connection to %s",
                  label(connection));
        abort_connection(connection, &reason);
    }
    connection->failures += connection->failures == 0;
    timer_clear(&connection->loop->timers, &connection->timer);
}

static void on_timer(struct timer *timer) {
    struct connection *connection = CONTAINER_OF(timer, struct connection, timer);
    if (connection->leaving)
        abort_connection(connection, NULL);
    else if (connection_is_up(connection))
        on_restoring_stalled(connection);
    else
        connection_start(connection);
}

static void cleanup(struct deferred_call *deferred) {
    struct connection *connection = CONTAINER_OF(deferred, struct connection, cleanup);
    destroy_closed_transport(connection);
    review_restoring(connection);
    if (!connection->leaving || connection->receiving_count || !connection_is_up(connection))
        return;
    atomic_store(&connection->up, false);
    for (size_t number = 1; number < LENGTH_OF(connection->channels); number++)
        if (connection->channels[number])
            connection->channels[number]->is_open = false;
    connection->transport->operations->close(connection->transport);
}

void connection_leave(struct connection *connection, instant deadline) {
    connection->leaving = true;
    channel_limit_stop_probing(connection->channel_limit);
    notify(connection, CONNECTION_LEAVING);
    if (!connection_is_up(connection)) {
        abort_connection(connection, NULL);
        return;
    }
    for (size_t number = 1; number < LENGTH_OF(connection->channels); number++)
        if (connection->channels[number] && connection->channels[number]->state == CHANNEL_CLOSING)
            channel_abort(connection->channels[number]);
    timer_set(&connection->loop->timers, &connection->timer, deadline);
    loop_defer(connection->loop, &connection->cleanup);
}

void connection_init(struct connection *connection, struct loop *loop, struct log *log,
                     const struct connection_settings *settings) {
    *connection = (struct connection){
        .loop = loop,
        .log = log,
        .settings = settings,
        .timer.expired = on_timer,
        .cleanup.run = cleanup,
        .problems = {.loop = loop},
    };
    TAILQ_INIT(&connection->problems.list);
    TAILQ_INIT(&connection->observers);
    TAILQ_INIT(&connection->recovering);
    error_set(&connection->problem, WARREN_UNREACHABLE, "still connecting to %s",
              label(connection));
}

bool connection_is_congested(const struct connection *connection) {
    return connection->transport->operations->is_congested(connection->transport);
}

bool connection_explain_delay(const struct connection *connection, const char *what,
                              warren_error *error) {
    if (!connection_is_up(connection))
        return error_set(error, connection->leaving ? WARREN_CLOSED : WARREN_UNREACHABLE, "%s: %s",
                         what, connection->problem.message);
    if (connection->blocked_by[0])
        return error_set(error, WARREN_TIMEOUT, "%s: the broker has stopped reading (%s)", what,
                         connection->blocked_by);
    if (!pool_may_send(connection->pool))
        return error_set(error, WARREN_TIMEOUT, "%s: queues and bindings are still being restored",
                         what);
    return error_set(error, WARREN_TIMEOUT, "%s: the broker at %s is not keeping up", what,
                     label(connection));
}

/* ---- The transport's events ---- */

/* An unsupported broker is logged once, and not at each reconnect. */
static void note_version(struct connection *connection) {
    const struct broker_version *version = &connection->transport->broker;
    if (rabbitmq_is_unsupported(version) && strcmp(version->text, connection->broker.text) != 0)
        log_write(connection->log, WARREN_LOG_WARNING, NULL,
                  "the broker at %s is RabbitMQ %s; the oldest that Warren supports is %d.%d",
                  label(connection), version->text, OLDEST_RABBITMQ_MAJOR, OLDEST_RABBITMQ_MINOR);
    connection->broker = *version;
}

static void on_connected(void *owner) {
    struct connection *connection = owner;
    /* If the outage was logged, its end is logged at the same level. */
    if (connection->generation > 0 || connection->failures > 0)
        log_write(connection->log, has_started(connection) ? outage_level(connection) : WARREN_LOG_INFO,
                  NULL, "connected to %s", label(connection));
    note_version(connection);
    connection->size_limit = (struct size_limit){0};
    connection->generation++;
    if (!connection->anchor)
        connection->anchor =
            transport_anchor(&connection->settings->addresses[connection->address_index]);
    connection->up_since = clock_now();
    atomic_store(&connection->up, true);
    connection->is_restoring = true;
    connection->has_retried_refused = false;
    connection_note_progress(connection);
    connection_begin_restoring(connection);
    channel_limit_note_connected(connection->channel_limit);
    notify(connection, CONNECTION_UP);
    struct channel *channel = NULL;
    TAILQ_FOREACH(channel, &connection->recovering, link)
        connection_await_channel(channel);
    open_waiting_channels(connection);
    connection_end_restoring(connection);
}

static void on_closed(void *owner, const warren_error *error) {
    go_down(owner, error);
}

static void on_blocked(void *owner, const char *reason) {
    struct connection *connection = owner;
    if (reason && !*reason)
        reason = "no reason given";
    text_format(connection->blocked_by, sizeof connection->blocked_by, "%s", reason ? reason : "");
    if (reason)
        log_write(connection->log, WARREN_LOG_WARNING, NULL,
                  "the broker at %s has stopped reading: %s", label(connection), reason);
    else
        log_write(connection->log, WARREN_LOG_WARNING, NULL, "the broker at %s is reading again",
                  label(connection));
    notify(connection, CONNECTION_BLOCKED);
}

static void on_drained(void *owner) {
    notify(owner, CONNECTION_DRAINED);
}

static struct channel *find(void *owner, channel_number number) {
    const struct connection *connection = owner;
    return number <= CONNECTION_CHANNEL_MAX ? connection->channels[number] : NULL;
}

static struct channel *find_open(void *owner, channel_number number, enum channel_kind kind) {
    struct channel *channel = find(owner, number);
    return channel && channel->is_open && channel->kind == kind ? channel : NULL;
}

static void on_channel_opened(void *owner, channel_number number) {
    struct channel *channel = find(owner, number);
    if (channel)
        channel_on_opened(channel);
    note_if_restored(find(owner, number));
}

static void on_channel_closed(void *owner, channel_number number, const warren_error *error) {
    const struct connection *connection = owner;
    if (error && error->kind == WARREN_FULL)
        notify(connection->pool->primary, CONNECTION_AT_QUEUE_LIMIT);
    struct channel *channel = find(owner, number);
    if (channel)
        channel_on_ended(channel, CHANNEL_END, error);
}

static void on_answer(void *owner, channel_number number, const struct answer *answer) {
    struct channel *channel = find(owner, number);
    if (!channel || !channel->is_open)
        return;
    channel->unanswered--;
    channel->events->answered(channel, answer);
    note_if_restored(find(owner, number));
}

static void on_delivery(void *owner, channel_number number, const struct arrival *arrival) {
    struct channel *channel = find(owner, number);
    if (channel)
        channel_on_delivery(channel, arrival);
}

static void on_cancelled(void *owner, channel_number number) {
    struct channel *channel = find_open(owner, number, CHANNEL_RECEIVING);
    if (channel)
        channel->events->cancelled(channel);
}

static void on_confirm(void *owner, channel_number number, uint64_t sequence, bool through,
                       bool accepted) {
    struct channel *channel = find_open(owner, number, CHANNEL_SENDING);
    if (channel)
        channel->events->confirmed(channel, sequence, through, accepted);
}

static void on_return(void *owner, channel_number number, struct route route,
                      warren_message *message) {
    struct channel *channel = find_open(owner, number, CHANNEL_SENDING);
    if (channel)
        channel->events->returned(channel, route, message);
}

static const struct transport_events own_events = {
    .on_connected = on_connected,
    .on_closed = on_closed,
    .on_blocked = on_blocked,
    .on_drained = on_drained,
    .on_channel_opened = on_channel_opened,
    .on_channel_closed = on_channel_closed,
    .on_answer = on_answer,
    .on_delivery = on_delivery,
    .on_cancelled = on_cancelled,
    .on_confirm = on_confirm,
    .on_return = on_return,
};
