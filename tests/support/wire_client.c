/* A transport driven from a test's thread. The loop's thread writes each field before it raises
 * that field's tally. */
#include "support/wire_client.h"

#include <stdlib.h>

enum { URL_SIZE = 8192 };

static void on_connected(void *owner) {
    tally_add(&((struct wire_client *)owner)->connected);
}

static void on_closed(void *owner, const warren_error *error) {
    struct wire_client *client = owner;
    client->cause = error ? *error : (warren_error){0};
    ck_assert_int_eq(tally_count(&client->closed), 0);
    tally_add(&client->closed);
}

static void on_blocked(void *owner, const char *reason) {
    struct wire_client *client = owner;
    text_format(client->block_reason, NAME_SIZE, "%s", reason ? reason : "");
    tally_add(&client->blocked);
}

static void on_drained(void *owner) {
    tally_add(&((struct wire_client *)owner)->drained);
}

static void on_channel_opened(void *owner, channel_number channel) {
    tally_add(&((struct wire_client *)owner)->answered);
}

static void on_channel_closed(void *owner, channel_number channel, const warren_error *error) {
    struct wire_client *client = owner;
    client->channel_error = error ? *error : (warren_error){0};
    tally_add(&client->channel_closed);
}

static void on_answer(void *owner, channel_number channel, const struct answer *answer) {
    on_channel_opened(owner, channel);
}

static void on_return(void *owner, channel_number channel, struct route route,
                      warren_message *message) {
    struct wire_client *client = owner;
    const long count = tally_count(&client->received);
    if (count < WIRE_MOST_MESSAGES)
        client->messages[count] = warren_message_ref(message);
    tally_add(&client->received);
}

static void on_delivery(void *owner, channel_number channel, const struct arrival *arrival) {
    on_return(owner, channel, arrival->route, arrival->message);
}

static void on_cancelled(void *owner, channel_number channel) {
    tally_add(&((struct wire_client *)owner)->cancelled);
}

static void on_confirm(void *owner, channel_number channel, uint64_t sequence, bool through,
                       bool accepted) {
    struct wire_client *client = owner;
    tally_add(accepted ? &client->accepted : &client->refused);
}

static const struct transport_events events = {
    on_connected, on_closed,   on_blocked,   on_drained, on_channel_opened, on_channel_closed,
    on_answer,    on_delivery, on_cancelled, on_confirm, on_return,
};

static void connect_on_loop(void *argument) {
    struct wire_client *client = argument;
    const unsigned timeout_ms = client->address.connect_timeout_ms;
    const struct transport_setup setup = {&client->loop, &client->address,
                                          test_space(),  timeout_ms ? timeout_ms : PATIENCE_MS,
                                          &events,       client};
    client->transport = transport_open(&setup, NULL);
    ck_assert_ptr_nonnull(client->transport);
}

struct wire_client *wire_client_open(const char *url_format, ...) {
    char url[URL_SIZE];
    va_list arguments;
    va_start(arguments, url_format);
    text_vformat(url, sizeof url, url_format, arguments);
    va_end(arguments);
    struct wire_client *client = calloc(1, sizeof *client);
    warren_error error;
    ck_assert_ptr_nonnull(client);
    assert_ok(address_parse(url, &client->address, &error), &error);
    assert_ok(loop_start(&client->loop, &error), &error);
    loop_call(&client->loop, connect_on_loop, client);
    return client;
}

struct errand {
    enum { OPEN_CHANNEL, CLOSE_CHANNEL, COMMAND, PUBLISH, IS_CONGESTED, CLOSE, DESTROY } kind;
    const struct command *command;
    warren_message *message;
    int copies;
    warren_error *error;
    struct transport *transport;
    bool result;
};

static void run_on_loop(void *argument) {
    struct errand *errand = argument;
    struct transport *transport = errand->transport;
    const struct transport_operations *operations = transport->operations;
    switch (errand->kind) {
    case OPEN_CHANNEL:
        operations->open_channel(transport, WIRE_CHANNEL);
        break;
    case CLOSE_CHANNEL:
        operations->close_channel(transport, WIRE_CHANNEL);
        break;
    case COMMAND:
        operations->command(transport, WIRE_CHANNEL, errand->command);
        break;
    case PUBLISH:
        for (int i = 0; i < errand->copies; i++)
            errand->result =
                operations->publish(transport, WIRE_CHANNEL, (struct route){"", test_space()},
                                    errand->message, false, errand->error);
        break;
    case IS_CONGESTED:
        errand->result = operations->is_congested(transport);
        break;
    case CLOSE:
        operations->close(transport);
        break;
    case DESTROY:
        operations->destroy(transport);
        break;
    }
}

static bool run(struct wire_client *client, struct errand errand) {
    errand.transport = client->transport;
    loop_call(&client->loop, run_on_loop, &errand);
    return errand.result;
}

void wire_client_destroy(struct wire_client *client) {
    run(client, (struct errand){DESTROY});
    loop_stop(&client->loop);
    loop_destroy(&client->loop);
    address_free(&client->address);
    for (size_t i = 0; i < WIRE_MOST_MESSAGES; i++)
        warren_message_release(client->messages[i]);
    free(client);
}

void wire_client_open_channel(struct wire_client *client) {
    run(client, (struct errand){OPEN_CHANNEL});
}

void wire_client_close_channel(struct wire_client *client) {
    run(client, (struct errand){CLOSE_CHANNEL});
}

void wire_client_command(struct wire_client *client, const struct command *command) {
    run(client, (struct errand){COMMAND, command});
}

bool wire_client_is_congested(struct wire_client *client) {
    return run(client, (struct errand){IS_CONGESTED});
}

void wire_client_close(struct wire_client *client) {
    run(client, (struct errand){CLOSE});
}

bool wire_client_publish(struct wire_client *client, warren_message *message, int copies,
                         warren_error *error) {
    message_seal(message);
    const bool sent = run(client, (struct errand){PUBLISH, NULL, message, copies, error});
    warren_message_release(message);
    return sent;
}

void wire_client_consume(struct wire_client *client) {
    assert_eventually(tally_count(&client->connected) || tally_count(&client->closed));
    ck_assert_msg(tally_count(&client->connected), "%s", client->cause.message);
    struct command command = {COMMAND_DECLARE_QUEUE, .exclusive = true};
    text_format(command.queue, sizeof command.queue, "%s", test_space());
    wire_client_open_channel(client);
    tally_await(&client->answered, 1);
    wire_client_command(client, &command);
    tally_await(&client->answered, 2);
    command.kind = COMMAND_CONSUME;
    wire_client_command(client, &command);
    tally_await(&client->answered, 3);
}

warren_message *wire_noise(size_t size) {
    warren_message *message = message_new(size);
    uint64_t seed = size;
    for (size_t i = 0; i < size; i++)
        message->body[i] = (char)test_random(&seed, UINT8_MAX + 1);
    return message;
}

warren_message *wire_client_echo(struct wire_client *client, warren_message *message) {
    const long before = tally_count(&client->received);
    warren_error error;
    ck_assert_int_lt(before, WIRE_MOST_MESSAGES);
    assert_ok(wire_client_publish(client, warren_message_ref(message), 1, &error), &error);
    tally_await(&client->received, before + 1);
    warren_message *arrived = client->messages[before];
    ck_assert_uint_eq(arrived->size, message->size);
    ck_assert(memcmp(arrived->body, message->body, message->size) == 0);
    warren_message_release(message);
    return arrived;
}

long wire_client_congest(struct wire_client *client) {
    warren_message *message = wire_noise(1 << 20);
    long sent = 0;
    for (; !wire_client_is_congested(client); sent++) {
        ck_assert_int_lt(sent, 200);
        ck_assert(wire_client_publish(client, warren_message_ref(message), 1, NULL));
    }
    warren_message_release(message);
    return sent;
}
