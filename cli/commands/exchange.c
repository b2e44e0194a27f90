/* `warren exchange`: declares, binds and deletes an exchange. Main thread. */
#include "bindings.h"
#include "command.h"
#include "connection.h"
#include "declare_flags.h"
#include "foreign.h"
#include "output.h"

#include <limits.h>

static warren_exchange_options options;
static const char *source_name;

static const struct flag declare_flags[] = {
    {"type", "TYPE", flag_text, &options.type, "direct, fanout, topic, headers, or a plugin's."},
    {"internal", NULL, flag_switch, &options.internal,
     "It takes messages only from other exchanges."},
    DECLARE_FLAGS(options, "binding"),
    {0},
};

static const struct flag binding_flags[] = {
    {"to", "SOURCE", flag_text, &source_name, "The exchange that the messages come from."},
    MATCH_FLAGS,
    {0},
};

static const struct flag no_flags[] = {{0}};

static enum exit_status run_declare(const char *const *operands) {
    if (!options.type) {
        complain("exchange declare needs --type direct, fanout, topic or headers");
        return EXIT_USAGE;
    }
    options.arguments = declare_arguments;
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    warren_exchange_declare(warren_exchange_define(node, operands[0], &options, &error), &error);
    declare_add_hint(&error, options.transient);
    return connection_close(node, &error);
}

/* The broker does not say that there was nothing to delete, so this looks first. */
static enum exit_status run_delete(const char *const *operands) {
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    warren_exchange *exchange =
        warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, operands[0], &error);
    if (warren_exchange_declare(exchange, &error))
        warren_exchange_delete(exchange, &error);
    return connection_close(node, &error);
}

struct link {
    warren_exchange *destination;
    const warren_exchange *source;
};

static bool add_binding(void *state, const char *pattern, json_t *arguments, warren_error *error) {
    const struct link *link = state;
    return warren_exchange_bind(link->destination, link->source, pattern, arguments, error);
}

static bool remove_binding(void *state, const char *pattern, json_t *arguments,
                           warren_error *error) {
    const struct link *link = state;
    return warren_exchange_unbind(link->destination, link->source, pattern, arguments, error);
}

static bool check_binding_flags(void) {
    if (!source_name)
        return complain("--to is missing; it names the exchange that the messages come from");
    return bindings_check_flags(source_name);
}

static enum exit_status run_binding(const char *const *operands, binding_change *change) {
    if (!check_binding_flags())
        return EXIT_USAGE;
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    struct link link = {.destination = foreign_exchange_open(node, operands[0], &error)};
    if (link.destination)
        link.source = bindings_open_source(node, source_name, operands + 1, &error);
    /* "--to" can be read either way, so this says which way the messages go. */
    if (link.source && bindings_apply(operands + 1, change, &link, &error))
        output_json(json_pack("{ssss}", "source", source_name, "destination", operands[0]));
    return output_finish(connection_close(node, &error));
}

static enum exit_status run_bind(const char *const *operands) {
    return run_binding(operands, add_binding);
}

static enum exit_status run_unbind(const char *const *operands) {
    return run_binding(operands, remove_binding);
}

const struct command exchange_declare_command = {
    .name = "exchange declare",
    .operands = "NAME --type TYPE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Creates an exchange, or checks that it has these settings.",
    .notes = "NAME is the whole name at the broker.\n"
             "Example: warren exchange declare orders --type topic",
    .flags = declare_flags,
    .run = run_declare,
};

const struct command exchange_bind_command = {
    .name = "exchange bind",
    .operands = "DESTINATION --to SOURCE [PATTERN]...",
    .min_operands = 1,
    .max_operands = INT_MAX,
    .summary = "Has an exchange get the matching messages of another.",
    .notes = "Messages go from SOURCE into DESTINATION, as into a queue that is bound to it.\n"
             "Example: warren exchange bind audit --to orders 'order.#'",
    .flags = binding_flags,
    .run = run_bind,
};

const struct command exchange_unbind_command = {
    .name = "exchange unbind",
    .operands = "DESTINATION --to SOURCE [PATTERN]...",
    .min_operands = 1,
    .max_operands = INT_MAX,
    .summary = "Removes what exchange bind has added.",
    .notes = "Example: warren exchange unbind audit --to orders 'order.#'",
    .flags = binding_flags,
    .run = run_unbind,
};

const struct command exchange_delete_command = {
    .name = "exchange delete",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Deletes an exchange with its bindings.",
    .notes = "Example: warren exchange delete orders",
    .flags = no_flags,
    .run = run_delete,
};
