/* Sends one declaration or binding, in as many forms as it takes. The I/O thread owns it. */
#include "channel/declaration_attempt.h"

#include "channel/broker_error.h"
#include "channel/connection.h"
#include "core/error.h"

enum {
    PROBE_VALID_MS = 1000,
    MOST_NODE_DOWN_REPEATS = 3,
    NOT_FOUND_BYTES = sizeof "NOT_FOUND - no exchange '' in vhost ''",
    WRONG_TYPE_BYTES = 170,
};

/* Not the real key. A consistent-hash exchange would accept that as a weight, and removing the
 * probe would then take the real binding's share along. */
static const char probe_key[] = "warren-type-probe";

static bool mentions(const warren_error *error, const char *words) {
    return strstr(error->message, words) != NULL;
}

static bool refuse_for_memory(struct channel *channel) {
    warren_error error;
    error_no_memory(&error);
    return channel_refuse(channel, &error);
}

/* ---- Bindings ---- */

bool binding_refuse_exchange(const struct command *binding, warren_error *error) {
    char key[NAME_SIZE];
    text_escape(key, sizeof key, binding->key);
    if (binding->requirement == REQUIRES_HEADERS)
        return error_set(error, WARREN_INVALID,
                         "only a headers exchange matches a binding's arguments, and \"%s\" is not "
                         "one: bind with a pattern instead",
                         binding->exchange);
    if (!command_binding_has_pattern(binding))
        return error_set(error, WARREN_INVALID,
                         "arguments that start with x- need x-match all-with-x or any-with-x, or "
                         "the headers exchange \"%s\" matches every message",
                         binding->exchange);
    return error_set(error, WARREN_INVALID,
                     "a headers exchange ignores patterns and would match every message: bind to "
                     "\"%s\" with arguments instead of \"%s\"",
                     binding->exchange, key);
}

static bool was_probed(const struct connection *connection, const struct command *binding) {
    const struct probed_exchange *probed = &connection->probed_exchange;
    return probed->meets == binding->requirement && strcmp(probed->name, binding->exchange) == 0 &&
           clock_now() < probed->valid_until;
}

static void note_probed(struct connection *connection, const struct command *binding) {
    struct probed_exchange *probed = &connection->probed_exchange;
    memcpy(probed->name, binding->exchange, NAME_SIZE);
    probed->meets = binding->requirement;
    probed->valid_until = clock_after_ms(PROBE_VALID_MS);
}

static bool send_with_probe(struct declaration_attempt *attempt, struct channel *channel,
                            const struct command *binding) {
    struct command probe = *binding;
    text_format(probe.key, sizeof probe.key, "%s", probe_key);
    probe.arguments = json_pack("{s:s}", "x-match", probe_key);
    if (!probe.arguments)
        return refuse_for_memory(channel);
    struct command removal = probe;
    removal.kind = binding->kind == COMMAND_BIND ? COMMAND_UNBIND : COMMAND_UNBIND_EXCHANGE;
    bool is_sent = false;
    if (attempt->probe == PROBE_LEFT_BEHIND) {
        attempt->other_answers = 1;
        is_sent =
            channel_command(channel, &removal, NULL) && channel_command(channel, binding, NULL);
    } else if (binding->requirement == REQUIRES_HEADERS) {
        warren_error accepted;
        binding_refuse_exchange(binding, &accepted);
        *attempt = (struct declaration_attempt){.probe = PROBE_SENT, .other_answers = 2};
        is_sent = channel_command(channel, &probe, NULL) &&
                  channel_command(channel, &removal, NULL) && channel_refuse(channel, &accepted);
    } else {
        /* The removal comes last, because an auto-delete exchange goes with its last binding. */
        *attempt = (struct declaration_attempt){.probe = PROBE_SENT, .other_answers = 2};
        is_sent = channel_command(channel, &probe, NULL) &&
                  channel_command(channel, binding, NULL) &&
                  channel_command(channel, &removal, NULL);
    }
    json_decref(probe.arguments);
    return is_sent;
}

static bool retry_binding(struct declaration_attempt *attempt, struct connection *connection,
                          const struct command *binding, warren_error *error) {
    if (attempt->answers) {
        attempt->probe = PROBE_LEFT_BEHIND;
        return attempt->answers == 1 && binding->requirement != REQUIRES_HEADERS;
    }
    /* A topic permission, or a plugin's rule for keys, also shows that it is of another type. */
    if (!mentions(error, "PRECONDITION_FAILED") && !mentions(error, "access to topic"))
        return false;
    if (mentions(error, "x-match") != (binding->requirement == REQUIRES_HEADERS))
        return binding_refuse_exchange(binding, error);
    attempt->probe = PROBE_NOT_NEEDED;
    note_probed(connection, binding);
    return true;
}

/* ---- Queues and exchanges ---- */

static bool send_as_classic(struct channel *channel, struct command command) {
    json_t *others = command.arguments;
    command.arguments = json_pack("{s:s}", "x-queue-type", "classic");
    const bool is_sent =
        command.arguments && (!others || json_object_update(command.arguments, others) == 0)
            ? channel_command(channel, &command, NULL)
            : refuse_for_memory(channel);
    json_decref(command.arguments);
    return is_sent;
}

static bool send_declaration(const struct declaration_attempt *attempt, struct channel *channel,
                             const struct command *command) {
    struct command creation = *command;
    creation.passive = attempt->lost_race;
    return attempt->states_classic ? send_as_classic(channel, creation)
                                   : channel_command(channel, &creation, NULL);
}

/* Only RabbitMQ has a disk. */
static bool notes_creation(const struct connection *connection, const struct command *command) {
    return command->notes_creation && !command->passive && connection->broker.major &&
           connection_can_refuse(connection, command->queue, WRONG_TYPE_BYTES);
}

static bool states_type(const struct command *command) {
    return json_object_get(command->arguments, "x-queue-type") != NULL;
}

/* If the queue turns out not to be classic, it goes on as after a lost race. */
static bool send_noting_creation(struct declaration_attempt *attempt, struct channel *channel,
                                 const struct command *command) {
    struct command declaration = *command;
    declaration.passive = !attempt->was_missing || attempt->lost_race;
    attempt->other_answers = !declaration.passive && !states_type(command);
    return channel_command(channel, &declaration, NULL) &&
           (!attempt->other_answers || send_as_classic(channel, declaration));
}

static bool retry_declaration(struct declaration_attempt *attempt, const struct command *command,
                              const warren_error *error) {
    if (command->passive && !attempt->was_missing) {
        attempt->was_missing = command->creates_if_missing && error->kind == WARREN_NOT_FOUND;
        return attempt->was_missing;
    }
    if (command->notes_creation && !attempt->was_missing && error->kind == WARREN_NOT_FOUND) {
        attempt->was_missing = true;
        return true;
    }
    if (command->kind == COMMAND_DECLARE_QUEUE && broker_error_is_node_down(error))
        return attempt->node_down_repeats++ < MOST_NODE_DOWN_REPEATS;
    if (attempt->lost_race || error->kind != WARREN_CONFLICT)
        return false;
    if (attempt->was_missing && mentions(error, "inequivalent arg")) {
        attempt->lost_race = true;
        return true;
    }
    if (attempt->states_classic || !json_object_get(command->arguments, "x-max-priority") ||
        json_object_get(command->arguments, "x-queue-type"))
        return false;
    attempt->states_classic = mentions(error, "invalid arg 'x-max-priority'") ||
                              mentions(error, "inequivalent arg 'x-queue-type'");
    return attempt->states_classic;
}

/* ---- Any command ---- */

bool declaration_attempt_send(struct declaration_attempt *attempt, struct channel *channel,
                              const struct command *command) {
    attempt->answers = attempt->other_answers = 0;
    if (command->kind == COMMAND_DELETE_EXCHANGE)
        channel->connection->probed_exchange.valid_until = 0;
    if (notes_creation(channel->connection, command))
        return send_noting_creation(attempt, channel, command);
    const char *name = command->kind == COMMAND_DECLARE_QUEUE ? command->queue : command->exchange;
    if (command->creates_if_missing &&
        !connection_can_refuse(channel->connection, name, NOT_FOUND_BYTES))
        attempt->was_missing = true;
    if (attempt->was_missing || attempt->states_classic)
        return send_declaration(attempt, channel, command);
    if (attempt->probe == PROBE_NEEDED && was_probed(channel->connection, command))
        attempt->probe = PROBE_NOT_NEEDED;
    return command->requirement && attempt->probe != PROBE_NOT_NEEDED
               ? send_with_probe(attempt, channel, command)
               : channel_command(channel, command, NULL);
}

bool declaration_attempt_note_answer(struct declaration_attempt *attempt,
                                     struct connection *connection, const struct command *command) {
    if (attempt->answers++ < attempt->other_answers)
        return false;
    if (attempt->probe == PROBE_SENT)
        note_probed(connection, command);
    if (command->notes_creation && attempt->was_missing &&
        (attempt->lost_race || states_type(command)))
        connection->new_queues_saved_at = clock_after_ms(QUORUM_QUEUE_SAVE_MS);
    *attempt = (struct declaration_attempt){0};
    return true;
}

bool declaration_attempt_retry(struct declaration_attempt *attempt, struct connection *connection,
                               const struct command *command, warren_error *error) {
    const bool must_retry = attempt->probe == PROBE_SENT
                                ? retry_binding(attempt, connection, command, error)
                                : retry_declaration(attempt, command, error);
    if (!must_retry)
        *attempt = (struct declaration_attempt){0};
    return must_retry;
}
