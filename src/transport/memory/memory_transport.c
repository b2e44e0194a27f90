/*
 * A connection to a mem:// broker. Its loop's thread owns it.
 *
 * Operations are queued as requests, and run under one lock of the broker at the end of the loop's
 * turn. The events that they cause are raised once in that turn, and any further ones in the next.
 * So an endless cycle of operations and events cannot starve the loop's other work.
 */
#include "transport/memory/memory_transport.h"

#include "core/container.h"
#include "core/error.h"
#include "core/limits.h"
#include "transport/memory/commands.h"
#include "transport/memory/publish.h"

enum { CONGESTED_REQUESTS = 8192 };

struct request {
    enum { REQUEST_OPEN, REQUEST_CLOSE, REQUEST_COMMAND, REQUEST_PUBLISH, REQUEST_SETTLE } kind;
    channel_number channel;
    bool mandatory;
    union {
        struct command *command;
        struct mem_routed_message routed;
        struct {
            uint64_t tag;
            enum settlement settlement;
        };
    };
};

struct connection {
    struct transport transport;
    const struct transport_events *events;
    void *owner;
    struct deferred_call submit;
    struct mem_batch requests;
    struct mem_batch notices; /* Being raised, while `peer` collects the next batch. */
    struct mem_labels labels;
    bool congested;
    bool out_of_memory;
    bool closing;
    bool destroyed;
    bool muted[MEM_CHANNEL_MAX + 1]; /* From close_channel to on_channel_closed. */
    struct mem_peer peer;
};

static struct connection *connection_of(struct transport *transport) {
    return CONTAINER_OF(transport, struct connection, transport);
}

static void request_release(const struct request *request) {
    if (request->kind == REQUEST_PUBLISH) {
        mem_routed_message_release(request->routed);
    } else if (request->kind == REQUEST_COMMAND) {
        json_decref(request->command->arguments);
        free(request->command);
    }
}

static void drop_requests(struct connection *connection) {
    const struct request *requests = connection->requests.items;
    for (size_t i = 0; i < connection->requests.count; i++)
        request_release(&requests[i]);
    mem_batch_reset(&connection->requests);
}

static void submit_soon(struct connection *connection) {
    if (connection->peer.broker)
        loop_defer_write(connection->peer.loop, &connection->submit);
}

static void run_out_of_memory(struct connection *connection) {
    connection->out_of_memory = true;
    submit_soon(connection);
}

/* Takes ownership of the request's message or command. */
static void enqueue(struct connection *connection, const struct request *request) {
    struct request *room =
        connection->out_of_memory ? NULL : mem_batch_add(&connection->requests, sizeof *room);
    if (!room) {
        request_release(request);
        run_out_of_memory(connection);
        return;
    }
    *room = *request;
    submit_soon(connection);
}

static bool carry_out(struct mem_peer *peer, const struct request *request, warren_error *error) {
    struct mem_session *session = peer->sessions[request->channel];
    if (!session) {
        if (request->kind == REQUEST_OPEN)
            mem_session_open(peer, request->channel);
        return true;
    }
    switch (request->kind) {
    case REQUEST_PUBLISH:
        return mem_publish(session, request->routed, request->mandatory, error);
    case REQUEST_SETTLE:
        return mem_session_settle(session, request->tag, request->settlement, error);
    case REQUEST_COMMAND:
        peer->broker->routed = NULL;
        return mem_command_run(session, request->command, error);
    case REQUEST_CLOSE:
        mem_session_close(session, NULL, false);
        break;
    case REQUEST_OPEN:
        break;
    }
    return true;
}

static void submit(struct deferred_call *deferred) {
    struct connection *connection = CONTAINER_OF(deferred, struct connection, submit);
    struct mem_peer *peer = &connection->peer;
    const struct request *requests = connection->requests.items;
    warren_error error;
    mem_broker_lock(peer);
    for (size_t i = 0; i < connection->requests.count && !peer->failure; i++) {
        if (!carry_out(peer, &requests[i], &error))
            mem_session_close(peer->sessions[requests[i].channel], &error,
                              requests[i].kind == REQUEST_COMMAND);
        mem_broker_catch_up(peer->broker);
    }
    mem_sessions_confirm(peer);
    if (connection->congested)
        mem_peer_notify(peer, &(struct mem_notice){.kind = MEM_DRAINED});
    if (connection->out_of_memory)
        mem_peer_starve(peer);
    if (connection->closing)
        mem_peer_rouse(peer);
    mem_broker_unlock(peer);
    connection->congested = false;
    drop_requests(connection);
}

static void raise_event(struct connection *connection, const struct mem_notice *notice) {
    const struct transport_events *events = connection->events;
    void *owner = connection->owner;
    const channel_number channel = notice->channel;
    switch (notice->kind) {
    case MEM_CONNECTED:
        events->on_connected(owner);
        break;
    case MEM_DRAINED:
        events->on_drained(owner);
        break;
    case MEM_CHANNEL_OPENED:
        events->on_channel_opened(owner, channel);
        break;
    case MEM_CHANNEL_CLOSED:
        connection->muted[channel] = false;
        connection->transport.refused_command = notice->refused_command;
        events->on_channel_closed(owner, channel, notice->error);
        break;
    case MEM_ANSWERED:
        events->on_answer(owner, channel, &notice->answer);
        break;
    case MEM_DELIVERED:
        events->on_delivery(owner, channel,
                            &(struct arrival){notice->routed.label->route, notice->routed.message,
                                              notice->number, notice->redelivered});
        break;
    case MEM_CANCELLED:
        events->on_cancelled(owner, channel);
        break;
    case MEM_CONFIRMED:
        events->on_confirm(owner, channel, notice->number, true, true);
        break;
    case MEM_REFUSED:
        events->on_confirm(owner, channel, notice->number, false, false);
        break;
    case MEM_RETURNED:
        events->on_return(owner, channel, notice->routed.label->route, notice->routed.message);
        break;
    }
}

static void raise_events(struct connection *connection, struct mem_batch *batch) {
    const struct mem_notice *notices = batch->items;
    for (size_t i = 0; i < batch->count; i++) {
        if (!connection->closing &&
            (!connection->muted[notices[i].channel] || notices[i].kind == MEM_CHANNEL_CLOSED))
            raise_event(connection, &notices[i]);
        mem_notice_release(&notices[i]);
    }
    mem_batch_reset(batch);
}

static void disconnect(struct connection *connection) {
    connection->closing = true;
    deferred_cancel(&connection->submit);
    if (connection->peer.broker)
        mem_broker_leave(&connection->peer);
    raise_events(connection, &connection->peer.notices);
    drop_requests(connection);
}

static void connection_free(struct connection *connection) {
    mem_batch_free(&connection->requests);
    mem_batch_free(&connection->notices);
    mem_batch_free(&connection->peer.notices);
    mem_labels_free(&connection->labels);
    free(connection);
}

static void end(struct connection *connection, const char *failure) {
    warren_error error;
    if (failure)
        error_set(&error, WARREN_UNREACHABLE, "the connection to mem://%s %s",
                  connection->peer.broker->name, failure);
    disconnect(connection);
    connection->events->on_closed(connection->owner, failure ? &error : NULL);
}

static void on_wake_up(struct work *work) {
    struct mem_peer *peer = CONTAINER_OF(work, struct mem_peer, wake_up);
    struct connection *connection = CONTAINER_OF(peer, struct connection, peer);
    if (!peer->broker) {
        peer->roused = false;
        if (connection->destroyed)
            connection_free(connection);
        return;
    }
    mem_broker_lock(peer);
    const struct mem_batch notices = peer->notices;
    const char *failure = peer->failure;
    peer->notices = connection->notices;
    connection->notices = notices;
    peer->roused = false;
    mem_broker_unlock(peer);
    raise_events(connection, &connection->notices);
    if (failure || (connection->closing && !connection->submit.list))
        end(connection, failure);
}

static void on_timer(struct timer *timer) {
    submit_soon(CONTAINER_OF(timer, struct connection, peer.timer));
}

static void open_channel(struct transport *transport, channel_number channel) {
    enqueue(connection_of(transport), &(struct request){REQUEST_OPEN, channel});
}

static void close_channel(struct transport *transport, channel_number channel) {
    connection_of(transport)->muted[channel] = true;
    enqueue(connection_of(transport), &(struct request){REQUEST_CLOSE, channel});
}

static void send_command(struct transport *transport, channel_number channel,
                         const struct command *command) {
    struct command *copy = malloc(sizeof *copy);
    if (!copy) {
        run_out_of_memory(connection_of(transport));
        return;
    }
    *copy = *command;
    json_incref(copy->arguments);
    struct request request = {REQUEST_COMMAND, channel};
    request.command = copy;
    enqueue(connection_of(transport), &request);
}

static bool publish(struct transport *transport, channel_number channel, struct route route,
                    warren_message *message, bool mandatory, warren_error *error) {
    struct connection *connection = connection_of(transport);
    if (strlen(route.exchange) > WARREN_NAME_MAX || strlen(route.key) > WARREN_NAME_MAX)
        return error_set(error, WARREN_TOO_LARGE,
                         "the exchange name or routing key is over %d bytes", WARREN_NAME_MAX);
    if (!message_check(message, LIMIT_BODY_SIZE, error))
        return false;
    const struct mem_routed_message routed = {message, mem_labels_get(&connection->labels, route)};
    if (!routed.label)
        return error_no_memory(error);
    enqueue(connection, &(struct request){REQUEST_PUBLISH, channel, mandatory,
                                          .routed = mem_routed_message_ref(routed)});
    return true;
}

static void settle(struct transport *transport, channel_number channel, uint64_t tag,
                   enum settlement settlement) {
    enqueue(connection_of(transport),
            &(struct request){REQUEST_SETTLE, channel, .tag = tag, .settlement = settlement});
}

static bool is_congested(struct transport *transport) {
    struct connection *connection = connection_of(transport);
    connection->congested = connection->requests.count >= CONGESTED_REQUESTS;
    return connection->congested;
}

static void close_connection(struct transport *transport) {
    connection_of(transport)->closing = true;
    submit_soon(connection_of(transport));
}

static void destroy(struct transport *transport) {
    struct connection *connection = connection_of(transport);
    disconnect(connection);
    /* Posted work cannot be cancelled, so a pending wake-up frees the connection instead. */
    if (connection->peer.roused)
        connection->destroyed = true;
    else
        connection_free(connection);
}

static const struct transport_operations operations = {
    .open_channel = open_channel,
    .close_channel = close_channel,
    .command = send_command,
    .publish = publish,
    .settle = settle,
    .is_congested = is_congested,
    .close = close_connection,
    .destroy = destroy,
};

struct transport *memory_transport_open(const struct transport_setup *setup, warren_error *error) {
    struct connection *connection = malloc(sizeof *connection);
    if (connection) {
        *connection = (struct connection){
            .transport = {&operations, MEM_CHANNEL_MAX},
            .events = setup->events,
            .owner = setup->owner,
            .submit.run = submit,
            .peer = {.loop = setup->loop, .wake_up.run = on_wake_up, .timer.expired = on_timer},
        };
        if (mem_broker_join(setup->address, &connection->peer))
            return &connection->transport;
    }
    free(connection);
    error_no_memory(error);
    return NULL;
}
