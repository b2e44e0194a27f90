/* Handles for exchanges: spaces, exchange points, foreign ones and those that users define. Any
 * thread. */
#include "exchange/exchange.h"

#include "core/container.h"
#include "core/error.h"
#include "exchange/binding.h"
#include "exchange/names.h"

#include <string.h>

bool exchange_declaration(struct command *declaration, const warren_node *node,
                          warren_exchange_kind kind, const char *name, warren_error *error) {
    static const char what[] = "exchange name";
    const char *space = node->settings.space;
    *declaration = (struct command){
        .kind = COMMAND_DECLARE_EXCHANGE,
        .exchange_type = EXCHANGE_TOPIC,
        .durable = true,
        .passive = kind == WARREN_FOREIGN_EXCHANGE,
    };
    if (kind == WARREN_FOREIGN_EXCHANGE && name && !*name)
        return true;
    if ((name || kind == WARREN_FOREIGN_EXCHANGE) && !name_check(name, what, error))
        return false;
    switch (kind) {
    case WARREN_TOPIC_SPACE:
    case WARREN_FOREIGN_EXCHANGE:
        return name_format(declaration->exchange, what, error, "%s", name ? name : space);
    case WARREN_EVENT_SPACE:
        return name_format(declaration->exchange, what, error, NAME_OF_EVENTS, name ? name : space);
    case WARREN_POINT:
        return name_format(declaration->exchange, what, error, NAME_OF_POINT, space,
                           name ? name : DEFAULT_POINT);
    }
    return error_set(error, WARREN_INVALID, "%d is not a kind of exchange", (int)kind);
}

bool exchange_choose(struct command *declaration, const warren_node *node,
                     const warren_exchange *chosen, warren_exchange_kind kind,
                     warren_error *error) {
    if (!chosen)
        return exchange_declaration(declaration, node, kind, NULL, error);
    *declaration = chosen->declaration;
    return true;
}

bool key_check(const char *key, const char *what, warren_error *error) {
    if (!key)
        return error_set(error, WARREN_INVALID, "the %s is NULL", what);
    return !*key || name_check(key, what, error);
}

bool exchange_binding(struct command *binding, enum command_kind kind,
                      const struct command *declaration, const char *pattern, warren_error *error) {
    if (!key_check(pattern, "pattern", error))
        return false;
    if (command_is_default_exchange(declaration))
        return error_set(error, WARREN_INVALID,
                         "the default exchange has no bindings: it routes by a queue's name");
    *binding = (struct command){.kind = kind};
    memcpy(binding->exchange, declaration->exchange, NAME_SIZE);
    text_format(binding->key, NAME_SIZE, "%s", pattern);
    return true;
}

static void destroy(struct topology *topology) {
    warren_exchange *exchange = CONTAINER_OF(topology, warren_exchange, topology);
    json_decref(exchange->declaration.arguments);
    free(exchange);
}

/* Takes the declaration's arguments. */
static warren_exchange *open_handle(warren_node *node, const struct command *declaration,
                                    bool is_foreign, warren_error *error) {
    warren_exchange *exchange = allocate(sizeof *exchange, error);
    if (!exchange) {
        json_decref(declaration->arguments);
        return NULL;
    }
    exchange->declaration = *declaration;
    exchange->is_foreign = is_foreign;
    return topology_open(&exchange->topology, node, destroy, error) ? exchange : NULL;
}

warren_exchange *warren_exchange_open(warren_node *node, warren_exchange_kind kind,
                                      const char *name, warren_error *error) {
    struct command declaration;
    return handle_given(node, "node", error) &&
                   exchange_declaration(&declaration, node, kind, name, error)
               ? open_handle(node, &declaration, kind == WARREN_FOREIGN_EXCHANGE, error)
               : NULL;
}

/* RabbitMQ 3 closes the whole connection over an unknown type, so a typing mistake stops here. */
bool exchange_set_type(struct command *declaration, const char *type, warren_error *error) {
    static const char *const standard[] = {EXCHANGE_TOPIC, EXCHANGE_DIRECT, EXCHANGE_FANOUT,
                                           EXCHANGE_HEADERS};
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    bool is_valid = text_starts_with(type, "x-") && !type[strspn(type, allowed)];
    for (size_t i = 0; i < LENGTH_OF(standard); i++)
        is_valid |= strcmp(type, standard[i]) == 0;
    if (is_valid)
        return text_format(declaration->exchange_type, EXCHANGE_TYPE_SIZE, "%s", type) ||
               error_set(error, WARREN_TOO_LARGE, "the exchange type is over %d bytes",
                         EXCHANGE_TYPE_SIZE - 1);
    char shown[EXCHANGE_TYPE_SIZE];
    text_escape(shown, sizeof shown, type);
    return error_set(error, WARREN_INVALID,
                     "unknown exchange type '%s': use topic, direct, fanout, headers, or a "
                     "plugin's type, which starts with x-",
                     shown);
}

warren_exchange *warren_exchange_define(warren_node *node, const char *name,
                                        const warren_exchange_options *options,
                                        warren_error *error) {
    static const warren_exchange_options defaults;
    options = options ? options : &defaults;
    struct command declaration;
    if (!handle_given(node, "node", error) || !options_known(options, error) ||
        !exchange_declaration(&declaration, node, WARREN_FOREIGN_EXCHANGE, name, error))
        return NULL;
    if (command_is_default_exchange(&declaration) && !options->existing) {
        error_set(error, WARREN_INVALID,
                  "the default exchange cannot be declared: open \"\" as a foreign exchange");
        return NULL;
    }
    declaration.passive = declaration.creates_if_missing = options->existing;
    declaration.durable = !options->transient;
    declaration.auto_delete = options->auto_delete;
    declaration.internal = options->internal;
    return (!options->type || exchange_set_type(&declaration, options->type, error)) &&
                   arguments_copy(&declaration.arguments, options->arguments, error)
               ? open_handle(node, &declaration, true, error)
               : NULL;
}

void warren_exchange_close(warren_exchange *exchange) {
    if (exchange)
        topology_close(&exchange->topology);
}

const char *warren_exchange_name(const warren_exchange *exchange) {
    return exchange ? exchange->declaration.exchange : NULL;
}

bool warren_exchange_declare(warren_exchange *exchange, warren_error *error) {
    return handle_given(exchange, "exchange", error) &&
           (command_is_default_exchange(&exchange->declaration) ||
            topology_change(&exchange->topology, &exchange->declaration, 1, NULL, error));
}

static bool change_binding(warren_exchange *destination, enum command_kind kind,
                           const warren_exchange *source, const char *pattern,
                           const json_t *arguments, warren_error *error) {
    if (!handle_given(destination, "destination exchange", error) ||
        !handle_given(source, "source exchange", error))
        return false;
    if (command_is_default_exchange(&destination->declaration))
        return error_set(error, WARREN_INVALID, "the default exchange cannot be bound to another");
    /* With both ends in its record, the handle restores the binding whatever other handles do. */
    struct command commands[] = {destination->declaration, source->declaration, {0}};
    struct command *binding = &commands[2];
    if (!binding_command(binding, kind, destination->topology.node, &source->declaration, pattern,
                         arguments, error))
        return false;
    memcpy(binding->destination, destination->declaration.exchange, NAME_SIZE);
    const bool is_changed =
        command_binds(binding)
            ? topology_change(&destination->topology, commands, LENGTH_OF(commands), NULL, error)
            : topology_change(&destination->topology, binding, 1, NULL, error);
    json_decref(binding->arguments);
    return is_changed;
}

bool warren_exchange_bind(warren_exchange *destination, const warren_exchange *source,
                          const char *pattern, json_t *arguments, warren_error *error) {
    const bool is_bound =
        change_binding(destination, COMMAND_BIND_EXCHANGE, source, pattern, arguments, error);
    json_decref(arguments);
    return is_bound;
}

bool warren_exchange_unbind(warren_exchange *destination, const warren_exchange *source,
                            const char *pattern, json_t *arguments, warren_error *error) {
    const bool is_unbound =
        change_binding(destination, COMMAND_UNBIND_EXCHANGE, source, pattern, arguments, error);
    json_decref(arguments);
    return is_unbound;
}

bool warren_exchange_delete(warren_exchange *exchange, warren_error *error) {
    if (!handle_given(exchange, "exchange", error))
        return false;
    if (command_is_default_exchange(&exchange->declaration))
        return error_set(error, WARREN_INVALID, "the default exchange cannot be deleted");
    struct command deletion = exchange->declaration;
    deletion.kind = COMMAND_DELETE_EXCHANGE;
    return topology_change(&exchange->topology, &deletion, 1, NULL, error);
}
