/* Builds the commands for bindings. Any thread.
 *
 * The broker accepts any key and any arguments on every standard exchange, and ignores those that
 * the type has no use for. Such a binding usually matches every message. */
#include "exchange/binding.h"

#include "channel/declaration_attempt.h"
#include "core/error.h"
#include "exchange/exchange.h"
#include "exchange/route.h"

bool arguments_copy(json_t **copy, const json_t *arguments, warren_error *error) {
    *copy = NULL;
    if (!command_check_arguments(arguments, error))
        return false;
    if (json_object_size(arguments) == 0)
        return true;
    *copy = json_deep_copy(arguments);
    return *copy || error_no_memory(error);
}

/* How a headers exchange reads a binding's arguments. */
struct match {
    bool has_mode;
    size_t compared;
    const char *ignored; /* The name of one, or NULL. */
};

static bool read_match(struct match *match, json_t *arguments, warren_error *error) {
    const json_t *mode = json_object_get(arguments, "x-match");
    const char *text = json_is_string(mode) ? json_string_value(mode) : "";
    const bool compares_all = strcmp(text, "all-with-x") == 0 || strcmp(text, "any-with-x") == 0;
    *match = (struct match){.has_mode = mode != NULL};
    if (mode && !compares_all && strcmp(text, "all") != 0 && strcmp(text, "any") != 0)
        return error_set(error, WARREN_INVALID,
                         "x-match must be \"all\", \"any\", \"all-with-x\" or \"any-with-x\"");
    for (void *item = json_object_iter(arguments); item;
         item = json_object_iter_next(arguments, item)) {
        const char *name = json_object_iter_key(item);
        if (strcmp(name, "x-match") == 0)
            continue;
        if (compares_all || !text_starts_with(name, "x-"))
            match->compared++;
        else
            match->ignored = name;
    }
    return true;
}

static bool set_requirement(struct command *binding, warren_node *node, warren_error *error) {
    struct match match;
    if (!read_match(&match, binding->arguments, error))
        return false;
    const bool has_pattern = command_binding_has_pattern(binding);
    if (!match.has_mode && !match.compared) {
        if (has_pattern || match.ignored)
            binding->requirement = REQUIRES_NOT_HEADERS;
        return true;
    }
    if (has_pattern)
        return error_set(error, WARREN_INVALID,
                         "a headers exchange ignores the pattern, and any other ignores the "
                         "arguments: bind to \"%s\" with only one of them",
                         binding->exchange);
    if (match.ignored && !match.compared) {
        binding->requirement = REQUIRES_NOT_HEADERS;
        return binding_refuse_exchange(binding, error);
    }
    if (match.ignored)
        log_write(&node->log, WARREN_LOG_WARNING, NULL,
                  "the exchange \"%s\" ignores the argument \"%s\", unless x-match is all-with-x "
                  "or any-with-x",
                  binding->exchange, match.ignored);
    binding->requirement = REQUIRES_HEADERS;
    return true;
}

/* The delayed-message plugin routes like the type that an argument names. */
static const char *routing_type(const struct command *source) {
    const char *inner = json_string_value(json_object_get(source->arguments, "x-delayed-type"));
    return inner && strcmp(source->exchange_type, "x-delayed-message") == 0
               ? inner
               : command_exchange_type(source);
}

static void warn_of_pattern(warren_node *node, const struct command *binding, const char *type) {
    if (strcmp(type, EXCHANGE_DIRECT) == 0 && route_has_wildcard(binding->key))
        log_write(&node->log, WARREN_LOG_WARNING, NULL,
                  "the direct exchange \"%s\" has no wildcards, so \"%s\" matches only that text",
                  binding->exchange, binding->key);
    if (strcmp(type, EXCHANGE_FANOUT) == 0 && command_binding_has_pattern(binding))
        log_write(
            &node->log, WARREN_LOG_WARNING, NULL,
            "the fanout exchange \"%s\" ignores the pattern \"%s\", and matches every message",
            binding->exchange, binding->key);
}

/* Leaves a requirement in the command only if the broker must be asked. */
static bool check_filter(struct command *binding, warren_node *node, const struct command *source,
                         warren_error *error) {
    const char *type = routing_type(source);
    if (text_starts_with(type, "x-")) /* A plugin gives both a meaning of its own. */
        return true;
    if (!set_requirement(binding, node, error))
        return false;
    if (source->passive && !source->creates_if_missing)
        return true;
    const bool is_headers = strcmp(type, EXCHANGE_HEADERS) == 0;
    if (binding->requirement == (is_headers ? REQUIRES_NOT_HEADERS : REQUIRES_HEADERS))
        return binding_refuse_exchange(binding, error);
    warn_of_pattern(node, binding, type);
    if (!source->passive)
        binding->requirement = REQUIRES_NOTHING;
    return true;
}

bool binding_command(struct command *binding, enum command_kind kind, warren_node *node,
                     const struct command *source, const char *pattern, const json_t *arguments,
                     warren_error *error) {
    if (!exchange_binding(binding, kind, source, !pattern && arguments ? "" : pattern, error) ||
        !arguments_copy(&binding->arguments, arguments, error))
        return false;
    /* Any binding may be removed, whoever made it. */
    if (!command_binds(binding) || check_filter(binding, node, source, error))
        return true;
    json_decref(binding->arguments);
    binding->arguments = NULL;
    return false;
}
