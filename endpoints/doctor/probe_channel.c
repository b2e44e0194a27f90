/* A channel for one blocking request at a time. See probe_channel.h for who owns what. */
#include "endpoints/doctor/probe_channel.h"

#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"

/* On the requesting thread's stack. The I/O thread owns it from `begin` to `end`. */
struct probe_request {
    struct probe_channel *probe;
    const struct command *command; /* NULL if it only waits. */
    struct route route;
    warren_message *message; /* Published ahead of the command. */
    unsigned copies;
    warren_future *done;
    struct answer answer;
    warren_message *received;
    warren_error *error;
    bool has_succeeded;
};

static struct probe_channel *probe_of(struct channel *channel) {
    return CONTAINER_OF(channel, struct probe_channel, channel);
}

/* ---- On the I/O thread ---- */

static void complete(struct probe_channel *probe, const warren_error *error) {
    struct probe_request *request = probe->request;
    if (!request)
        return;
    probe->request = NULL;
    probe->size_limit = probe->node->connection.size_limit.limit;
    request->has_succeeded = !error || error_copy(request->error, error);
    future_complete(request->done, NULL, NULL);
}

static void fail(struct probe_channel *probe, const warren_error *error) {
    probe->failure = *error;
    complete(probe, error);
}

static void send_request(struct channel *channel) {
    const struct probe_request *request = probe_of(channel)->request;
    if (!request)
        return;
    warren_error error;
    bool is_sent = true;
    for (unsigned i = 0; i < request->copies && is_sent; i++)
        is_sent = channel_publish(channel, request->route, request->message, false, &error);
    if (!is_sent || !channel_command(channel, request->command, &error))
        complete(probe_of(channel), &error);
}

static void on_answered(struct channel *channel, const struct answer *answer) {
    struct probe_request *request = probe_of(channel)->request;
    if (!request || !request->command || request->command->kind == COMMAND_CONSUME)
        return;
    request->answer = *answer;
    complete(probe_of(channel), NULL);
}

/* Closing the channel ends the consumer. The request is complete once it has closed. */
static void on_delivered(struct channel *channel, const struct arrival *arrival) {
    struct probe_request *request = probe_of(channel)->request;
    if (request)
        request->received = warren_message_ref(arrival->message);
    channel_abort(channel);
}

/* on_connection reports a lost connection. */
static void on_ended(struct channel *channel, const warren_error *error) {
    if (channel->state == CHANNEL_RECOVERING)
        channel_close(channel);
    else
        complete(probe_of(channel), error);
}

/* Between requests `failure` is the other thread's, so `begin` looks again. */
static void check_connection(struct probe_channel *probe) {
    const struct connection *connection = &probe->node->connection;
    warren_error error;
    if (!probe->request)
        return;
    if (!connection_is_up(connection)) {
        fail(probe, &connection->problem);
    } else if (connection->generation > 1) {
        error_set(&error, WARREN_UNREACHABLE, "the connection was lost during the checks");
        fail(probe, &error);
    } else if (connection->blocked_by[0]) {
        probe->is_blocked = true;
        error_set(&error, WARREN_TIMEOUT, "the broker has stopped reading (%s)",
                  connection->blocked_by);
        fail(probe, &error);
    }
}

static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct probe_channel *probe = CONTAINER_OF(observer, struct probe_channel, observer);
    if (event == CONNECTION_LEAVING)
        channel_abort(&probe->channel);
    else
        check_connection(probe);
}

static void begin(void *argument) {
    struct probe_request *request = argument;
    struct probe_channel *probe = request->probe;
    warren_error error;
    probe->request = request;
    check_connection(probe);
    if (!probe->request || !request->command)
        return;
    if (probe->channel.is_open)
        send_request(&probe->channel);
    else if (!channel_open(&probe->channel, &error))
        fail(probe, &error);
}

static void end(void *argument) {
    const struct probe_request *request = argument;
    warren_error error;
    if (!request->command) {
        complete(request->probe, NULL);
    } else if (request->probe->request) {
        connection_explain_delay(&request->probe->node->connection, "no answer came", &error);
        fail(request->probe, &error);
    }
}

struct opening {
    struct probe_channel *probe;
    struct probe_connection facts;
};

static void observe(void *argument) {
    struct opening *opening = argument;
    struct connection *connection = &opening->probe->node->connection;
    connection_observe(connection, &opening->probe->observer);
    opening->facts = (struct probe_connection){
        .address = &connection->settings->addresses[connection->address_index],
        .version = connection->broker,
        .channel_max = connection->transport ? connection->transport->channel_max : 0,
    };
}

/* ---- On the requesting thread ---- */

struct probe_connection probe_channel_open(struct probe_channel *probe, warren_node *node) {
    static const struct channel_events events = {
        .opened = send_request,
        .ended = on_ended,
        .answered = on_answered,
        .delivered = on_delivered,
        .cancelled = channel_abort,
    };
    *probe = (struct probe_channel){.node = node, .observer.notify = on_connection};
    channel_init(&probe->channel, &node->connection, CHANNEL_RECEIVING, &events);
    struct opening opening = {probe};
    loop_call(&node->loop, observe, &opening);
    return opening.facts;
}

static bool run(struct probe_request *request, unsigned timeout_ms) {
    struct probe_channel *probe = request->probe;
    request->done = probe_has_failed(probe) ? NULL : warren_future_new(&probe->failure);
    if (!request->done)
        return error_copy(request->error, &probe->failure);
    loop_call(&probe->node->loop, begin, request);
    future_block(request->done, clock_after_ms(timeout_ms));
    loop_call(&probe->node->loop, end, request);
    warren_future_release(request->done);
    return request->has_succeeded;
}

bool probe_command(struct probe_channel *probe, const struct command *command,
                   struct answer *answer, warren_error *error) {
    struct probe_request request = {.probe = probe, .command = command, .error = error};
    const bool has_succeeded = run(&request, probe->node->settings.timeout_ms);
    warren_message_release(request.received);
    if (answer)
        *answer = request.answer;
    return has_succeeded;
}

bool probe_publish(struct probe_channel *probe, struct route route, warren_message *message,
                   unsigned copies, warren_error *error) {
    /* A channel works in order, so the answer to any command follows the messages. */
    static const struct command command = {.kind = COMMAND_PREFETCH, .prefetch = 1};
    struct probe_request request = {probe, &command, route, message, copies, .error = error};
    message_seal(message);
    const bool has_succeeded = (message_is_sound(message) || error_no_memory(error)) &&
                               run(&request, probe->node->settings.timeout_ms);
    warren_message_release(message);
    return has_succeeded;
}

warren_message *probe_receive(struct probe_channel *probe, const char *queue, warren_error *error) {
    struct command command = {.kind = COMMAND_CONSUME};
    text_format(command.queue, sizeof command.queue, "%s", queue);
    struct probe_request request = {.probe = probe, .command = &command, .error = error};
    if (run(&request, probe->node->settings.timeout_ms) && !request.received)
        error_set(error, WARREN_NOT_FOUND, "the broker cancelled the consumer of \"%s\"", queue);
    return request.received;
}

void probe_wait(struct probe_channel *probe, unsigned wait_ms) {
    run(&(struct probe_request){.probe = probe}, wait_ms);
}
