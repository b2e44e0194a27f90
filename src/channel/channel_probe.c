/* Counts the channels that the broker would still open. The I/O thread owns it.
 *
 * RabbitMQ's count lags behind an open, so a quick series can pass the limit. Only the last channel
 * proves anything, by opening after a pause. If one is refused, the probe starts again on a new
 * connection, and asks for no more than it got. */
#include "channel/channel_probe.h"

#include "channel/broker_error.h"
#include "channel/connection.h"
#include "core/container.h"

enum { LAG_MS = 250 };

static void enter(struct channel_probe *probe, enum probe_step step, int64_t for_ms) {
    probe->step = step;
    timer_set(&probe->connection->loop->timers, &probe->timer, clock_after_ms(for_ms));
}

static void await_answer(struct channel_probe *probe) {
    enter(probe, PROBE_WAITING, probe->connection->settings->connect_timeout_ms);
}

static void open_next(struct channel_probe *probe) {
    probe->transport->operations->open_channel(probe->transport,
                                               (channel_number)(probe->opened + 1));
    await_answer(probe);
}

static void on_connected(void *owner) {
    struct channel_probe *probe = owner;
    probe->is_connected = probe->result.has_connected = true;
    if (probe->wanted > probe->transport->channel_max)
        probe->wanted = probe->transport->channel_max;
    open_next(probe);
}

static void on_channel_opened(void *owner, channel_number number) {
    struct channel_probe *probe = owner;
    if (++probe->opened == probe->wanted) {
        probe->result.free_channels = probe->opened;
        probe->transport->operations->close(probe->transport);
        await_answer(probe);
    } else if (probe->opened + 1 == probe->wanted) {
        enter(probe, PROBE_PAUSING, LAG_MS);
    } else {
        open_next(probe);
    }
}

static void on_closed(void *owner, const warren_error *error) {
    struct channel_probe *probe = owner;
    uint64_t stated = 0;
    const bool is_refusal = error && broker_error_read_channel_limit(error, &stated);
    if (is_refusal)
        probe->result.stated_limit = stated;
    probe->wanted = is_refusal ? probe->opened : 0;
    /* The transport cannot be destroyed inside its own event. */
    enter(probe, PROBE_ENDED, probe->wanted ? LAG_MS : 0);
}

static void on_channel_closed(void *owner, channel_number number, const warren_error *error) {
    struct channel_probe *probe = owner;
    probe->transport->operations->close(probe->transport);
    await_answer(probe);
}

/* The node's own connection hears the same, and acts on it. */
static void on_blocked(void *owner, const char *reason) {
}

static void on_drained(void *owner) {
}

/* It has no consumer, and publishes nothing. A broker that says otherwise is not believed. */
static void on_delivery(void *owner, channel_number number, const struct arrival *arrival) {
}

static void on_cancelled(void *owner, channel_number number) {
}

static void on_confirm(void *owner, channel_number number, uint64_t sequence, bool through,
                       bool accepted) {
}

static void on_return(void *owner, channel_number number, struct route route,
                      warren_message *message) {
}

static void destroy_transport(struct channel_probe *probe) {
    if (probe->transport)
        probe->transport->operations->destroy(probe->transport);
    probe->transport = NULL;
}

static void connect_again(struct channel_probe *probe) {
    static const struct transport_events events = {
        .on_connected = on_connected,
        .on_closed = on_closed,
        .on_blocked = on_blocked,
        .on_drained = on_drained,
        .on_channel_opened = on_channel_opened,
        .on_channel_closed = on_channel_closed,
        .on_delivery = on_delivery,
        .on_cancelled = on_cancelled,
        .on_confirm = on_confirm,
        .on_return = on_return,
    };
    destroy_transport(probe);
    probe->opened = 0;
    probe->transport = connection_open_transport(probe->connection, &events, probe, NULL);
    if (probe->transport)
        await_answer(probe);
    else
        on_closed(probe, NULL);
}

static void on_timer(struct timer *timer) {
    struct channel_probe *probe = CONTAINER_OF(timer, struct channel_probe, timer);
    if (probe->step == PROBE_PAUSING) {
        open_next(probe);
    } else if (probe->step == PROBE_ENDED && probe->wanted) {
        connect_again(probe);
    } else {
        channel_probe_stop(probe);
        probe->done(probe, &probe->result);
    }
}

void channel_probe_start(struct channel_probe *probe, struct connection *connection,
                         size_t wanted) {
    *probe = (struct channel_probe){
        .done = probe->done, .connection = connection, .wanted = wanted, .timer.expired = on_timer};
    connect_again(probe);
}

void channel_probe_stop(struct channel_probe *probe) {
    if (!channel_probe_is_running(probe))
        return;
    destroy_transport(probe);
    timer_clear(&probe->connection->loop->timers, &probe->timer);
    probe->is_connected = false;
    probe->connection = NULL;
}
