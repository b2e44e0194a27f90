/* The steps that conformance tests are made of. The test's thread. */
#include "support/probe_steps.h"

#include "core/container.h"

#include <stdlib.h>
#include <string.h>

const char *spaced(const char *name) {
    static char names[8][NAME_SIZE];
    static size_t count;
    if (!*name || strncmp(name, "amq.", strlen("amq.")) == 0)
        return name;
    char *full = names[count++ % LENGTH_OF(names)];
    text_format(full, NAME_SIZE, "%s.%s", test_space(), name);
    return full;
}

struct command command_on(enum command_kind kind, const char *queue, const char *exchange) {
    return keyed_command(kind, queue ? queue : "", exchange ? exchange : "", "");
}

struct command keyed_command(enum command_kind kind, const char *queue, const char *exchange,
                             const char *key) {
    struct command command = {kind};
    text_format(command.queue, NAME_SIZE, "%s", spaced(queue));
    text_format(command.exchange, NAME_SIZE, "%s", spaced(exchange));
    text_format(command.key, NAME_SIZE, "%s", key);
    return command;
}

struct command exchange_command(const char *exchange, const char *type) {
    struct command command = command_on(COMMAND_DECLARE_EXCHANGE, NULL, exchange);
    text_format(command.exchange_type, sizeof command.exchange_type, "%s", type);
    return command;
}

struct command passive_command(const char *queue) {
    struct command command = command_on(COMMAND_DECLARE_QUEUE, queue, NULL);
    command.passive = true;
    return command;
}

static struct command queue_command(const char *queue, json_t *arguments, bool exclusive) {
    struct command command = command_on(COMMAND_DECLARE_QUEUE, queue, NULL);
    command.exclusive = exclusive;
    command.durable = !exclusive;
    command.arguments = arguments;
    return command;
}

struct command private_queue(const char *queue, json_t *arguments) {
    return queue_command(queue, arguments, true);
}

struct command shared_queue(const char *queue, json_t *arguments) {
    return queue_command(queue, arguments, false);
}

json_t *quoted_json(const char *text) {
    if (!text)
        return NULL;
    char *copy = strdup(text);
    ck_assert_ptr_nonnull(copy);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *value = json_loads(copy, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    free(copy);
    ck_assert_msg(value, "not JSON: %s", text);
    return value;
}

struct command with_arguments(struct command command, const char *arguments) {
    command.arguments = quoted_json(arguments);
    return command;
}

struct command exchange_link(enum command_kind kind, const char *source, const char *destination,
                             const char *key) {
    return keyed_command(kind, destination, source, key);
}

void declare_bound(struct probe *probe, const char *queue, const char *exchange, const char *key) {
    probe_ask(probe, 1, private_queue(queue, NULL));
    probe_ask(probe, 1, keyed_command(COMMAND_BIND, queue, exchange, key));
}

void start_consuming(struct probe *probe, channel_number channel, const char *queue,
                     uint16_t prefetch) {
    probe_ask(probe, channel, (struct command){COMMAND_PREFETCH, .prefetch = prefetch});
    probe_ask(probe, channel, command_on(COMMAND_CONSUME, queue, NULL));
}

struct answer counts_of(struct probe *probe, const char *queue) {
    return probe_ask(probe, 1, passive_command(queue));
}

void send_letters(struct probe *probe, const char *queue, const char *letters) {
    for (; *letters; letters++)
        probe_publish(probe, 1, (struct route){"", spaced(queue)},
                      warren_message_from_bytes(letters, 1, NULL), false);
}

void send_with_headers(struct probe *probe, const char *exchange, const char *key,
                       const char *letter, const char *headers) {
    warren_message *message = warren_message_from_text(letter);
    json_t *object = quoted_json(headers);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(object, name, value)
        ck_assert(warren_message_set_header_json(message, name, json_incref(value)));
    json_decref(object);
    probe_publish(probe, 1, (struct route){spaced(exchange), key}, message, false);
}

const struct happening *expect_letters(struct probe *probe, channel_number channel,
                                       const char *letters) {
    const struct happening *delivery = NULL;
    for (const char *letter = letters; *letter; letter++) {
        delivery = probe_await(probe, DELIVERED, channel);
        ck_assert_msg(delivery->message->size == 1 && *delivery->message->body == *letter,
                      "expected the '%c' of \"%s\"; got \"%s\"", *letter, letters,
                      delivery->message->body);
    }
    return delivery;
}

void expect_contents(struct probe *probe, const char *queue, const char *letters) {
    assert_eventually(counts_of(probe, queue).messages == strlen(letters));
    start_consuming(probe, 3, queue, 0);
    const struct happening *last = expect_letters(probe, 3, letters);
    if (last)
        probe_settle(probe, 3, last->number, SETTLE_ACK_THROUGH);
    probe_ask(probe, 3, (struct command){COMMAND_CANCEL});
    ck_assert_uint_eq(probe_pending(probe, DELIVERED, 3), 0);
}
