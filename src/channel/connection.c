/* A connection to the broker, which reconnects when it is lost. The I/O thread owns it. */
#include "channel/connection.h"

#include "channel/connection_parts.h"
#include "channel/pool.h"
#include "core/container.h"
#include "core/error.h"

#include <ctype.h>

static const struct transport_events own_events;

void connection_observe(struct connection *connection, struct connection_observer *observer) {
    TAILQ_INSERT_TAIL(&connection->observers, observer, link);
}

void connection_forget(struct connection *connection, struct connection_observer *observer) {
    if (connection->next_observer == observer)
        connection->next_observer = TAILQ_NEXT(observer, link);
    TAILQ_REMOVE(&connection->observers, observer, link);
}

void connection_notify(struct connection *connection, enum connection_event event) {
    for (struct connection_observer *observer = TAILQ_FIRST(&connection->observers); observer;
         observer = connection->next_observer) {
        connection->next_observer = TAILQ_NEXT(observer, link);
        observer->notify(observer, event);
    }
}

static const char *label(const struct connection *connection) {
    return connection->settings->addresses[connection->address_index].label;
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

    if (was_up) {
        channel_limit_note_loss(connection->channel_limit, &connection->problem);
        fatal_declarations_note_loss(&connection->fatal_declarations, &connection->problem);
    }
    connection->probed_exchange.valid_until = 0;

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
    connection_notify(connection, connection->ended ? CONNECTION_ENDED : CONNECTION_DOWN);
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
        connection_note_restoring_stalled(connection);
    else
        connection_start(connection);
}

static void cleanup(struct deferred_call *deferred) {
    struct connection *connection = CONTAINER_OF(deferred, struct connection, cleanup);
    destroy_closed_transport(connection);
    connection_review_restoring(connection);
    if (!connection->leaving || connection->receiving_count || !connection_is_up(connection))
        return;
    atomic_store(&connection->up, false);
    for (size_t number = 1; number < LENGTH_OF(connection->channels); number++)
        if (connection->channels[number])
            connection->channels[number]->is_open = false;
    connection->transport->operations->close(connection->transport);
}

void connection_note_node_closing(struct connection *connection) {
    connection_notify(connection, CONNECTION_NODE_CLOSING);
}

void connection_leave(struct connection *connection, instant deadline) {
    connection->leaving = true;
    channel_limit_stop_probing(connection->channel_limit);
    connection_notify(connection, CONNECTION_LEAVING);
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

static bool is_ascii(const char *text) {
    while (*text && isascii((unsigned char)*text))
        text++;
    return !*text;
}

bool connection_can_refuse(const struct connection *connection, const char *name,
                           size_t other_bytes) {
    enum { LAST_SAFE_MINOR = 10 }; /* Of RabbitMQ 3, as far as it was checked. */
    const char *vhost = connection->settings->addresses[connection->address_index].vhost;
    return !connection->broker.major ||
           rabbitmq_is_before(&connection->broker, 3, LAST_SAFE_MINOR + 1) ||
           (is_ascii(name) && is_ascii(vhost)) ||
           strlen(name) + strlen(vhost) + other_bytes <= WARREN_NAME_MAX;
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
        log_write(connection->log,
                  has_started(connection) ? outage_level(connection) : WARREN_LOG_INFO, NULL,
                  "connected to %s", label(connection));
    note_version(connection);
    connection->size_limit = (struct size_limit){0};
    connection->user_id = (struct accepted_user_id){0};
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
    connection_notify(connection, CONNECTION_UP);
    struct channel *channel = NULL;
    TAILQ_FOREACH(channel, &connection->recovering, link)
        connection_await_channel(channel);
    connection_open_waiting_channels(connection);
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
    connection_notify(connection, CONNECTION_BLOCKED);
}

static void on_drained(void *owner) {
    connection_notify(owner, CONNECTION_DRAINED);
}

static const struct transport_events own_events = {
    .on_connected = on_connected,
    .on_closed = on_closed,
    .on_blocked = on_blocked,
    .on_drained = on_drained,
    .on_channel_opened = connection_on_channel_opened,
    .on_channel_closed = connection_on_channel_closed,
    .on_answer = connection_on_answer,
    .on_delivery = connection_on_delivery,
    .on_cancelled = connection_on_cancelled,
    .on_confirm = connection_on_confirm,
    .on_return = connection_on_return,
};
