/*
 * Turns a command's patterns and --match options into bindings. Main thread.
 *
 * To the broker, the number 5 and the text "5" differ, and publishers send both. So a value that
 * can be read either way is bound both ways. A message that matches two bindings arrives once.
 */
#include "bindings.h"

#include "body.h"
#include "foreign.h"
#include "probe.h"
#include "report.h"

#include <string.h>

/* Each such value doubles the bindings. */
enum { MAX_TWO_WAY_VALUES = 8 };

struct pairs bindings_matches;
bool bindings_match_any;

/* Returns a new number or boolean, or NULL if `text` is neither. */
static json_t *typed_value(const char *text) {
    json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    if (json_is_number(value) || json_is_boolean(value))
        return value;
    json_decref(value);
    return NULL;
}

static unsigned count_two_way_values(const struct pair *matches, size_t count) {
    unsigned found = 0;
    for (size_t i = 0; i < count; i++) {
        json_t *value = typed_value(matches[i].value);
        found += value != NULL;
        json_decref(value);
    }
    return found;
}

static bool check_match(const struct pair *match) {
    if (strcmp(match->name, "x-match") == 0)
        return complain("x-match is not a header; --match needs all, or with --match-any one");
    if (!body_is_utf8(match->name, strlen(match->name)) ||
        !body_is_utf8(match->value, strlen(match->value)))
        return complain("--match takes UTF-8 text");
    for (const struct pair *other = bindings_matches.items; other < match; other++)
        if (!bindings_match_any && strcmp(other->name, match->name) == 0)
            return complain("--match has %s twice; to accept either value, add --match-any",
                            match->name);
    return true;
}

bool bindings_check_flags(const char *exchange) {
    const size_t count = bindings_matches.count;
    if (bindings_match_any && !count)
        return complain("--match-any needs --match");
    if (count && !exchange)
        return complain("--match needs --exchange, with the name of a headers exchange");
    for (size_t i = 0; i < count; i++)
        if (!check_match(&bindings_matches.items[i]))
            return false;
    return bindings_match_any ||
           count_two_way_values(bindings_matches.items, count) <= MAX_TWO_WAY_VALUES ||
           complain("--match takes at most %d numbers and booleans", MAX_TWO_WAY_VALUES);
}

static bool has_wildcard(const char *pattern) {
    for (const char *word = pattern;; word++) {
        const size_t length = strcspn(word, ".");
        if (length == 1 && (*word == '*' || *word == '#'))
            return true;
        word += length;
        if (!*word)
            return false;
    }
}

static void warn_of_pattern(const char *exchange, enum exchange_type type, const char *pattern) {
    if (type == EXCHANGE_DIRECT && has_wildcard(pattern))
        complain("warning: the direct exchange \"%s\" has no wildcards, so \"%s\" matches only "
                 "that text",
                 exchange, pattern);
    if (type == EXCHANGE_FANOUT && *pattern && strcmp(pattern, "#") != 0)
        complain("warning: the fanout exchange \"%s\" ignores the pattern \"%s\", and matches "
                 "every message",
                 exchange, pattern);
}

/* The library checks a binding to a headers exchange. It cannot tell the other types apart unless
 * the handle declares the exchange, which is not ours to do. */
warren_exchange *bindings_open_source(warren_node *node, const char *name,
                                      const char *const *patterns, warren_error *error) {
    warren_exchange *source = foreign_exchange_open(node, name, error);
    if (!source || !*name || bindings_matches.count)
        return source;
    const enum exchange_type type = probe_exchange_type(node, name);
    if (!*patterns && type == EXCHANGE_DIRECT) {
        *error = (warren_error){.kind = WARREN_INVALID};
        snprintf(error->message, sizeof error->message,
                 "no binding gets all of a direct exchange: give the routing keys for \"%s\"",
                 name);
        return NULL;
    }
    if (!*patterns && type == EXCHANGE_UNKNOWN)
        complain("warning: the broker does not tell the type of \"%s\"; if it is direct, give "
                 "routing keys, and else '#'",
                 name);
    for (; *patterns; patterns++)
        warn_of_pattern(name, type, *patterns);
    return source;
}

/* The broker skips names that start with "x-" unless it is told not to. */
static const char *mode_for(const struct pair *matches, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strncmp(matches[i].name, "x-", strlen("x-")) == 0)
            return "all-with-x";
    return "all";
}

/* Bit N of `typed` is set if the Nth two-way value is not to be text. */
static json_t *arguments_for(const struct pair *matches, size_t count, unsigned typed) {
    json_t *arguments = json_pack("{ss}", "x-match", mode_for(matches, count));
    for (size_t i = 0; i < count; i++) {
        json_t *value = typed_value(matches[i].value);
        const bool is_text = !value || !(typed & 1);
        typed >>= value != NULL;
        if (is_text) {
            json_decref(value);
            value = json_string(matches[i].value);
        }
        if (json_object_set_new(arguments, matches[i].name, value) != 0) {
            json_decref(arguments);
            return NULL;
        }
    }
    return arguments;
}

struct target {
    binding_change *change;
    void *state;
    warren_error *error;
};

static bool apply_all_of(const struct target *target, const char *pattern,
                         const struct pair *matches, size_t count) {
    const unsigned ways = 1U << count_two_way_values(matches, count);
    for (unsigned typed = 0; typed < ways; typed++) {
        json_t *arguments = arguments_for(matches, count, typed);
        if (!arguments)
            return warren_error_set(target->error, INTERNAL_ERROR, NULL, "out of memory");
        if (!target->change(target->state, pattern, arguments, target->error))
            return false;
    }
    return true;
}

/* --match-any binds each header alone. Unlike the broker's "any", that allows a name twice. */
static bool apply_pattern(const struct target *target, const char *pattern) {
    if (!bindings_matches.count)
        return target->change(target->state, pattern, NULL, target->error);
    const size_t step = bindings_match_any ? 1 : bindings_matches.count;
    for (size_t i = 0; i < bindings_matches.count; i += step)
        if (!apply_all_of(target, pattern, &bindings_matches.items[i], step))
            return false;
    return true;
}

bool bindings_apply(const char *const *patterns, binding_change *change, void *state,
                    warren_error *error) {
    const struct target target = {change, state, error};
    if (!*patterns)
        return apply_pattern(&target, bindings_matches.count ? "" : "#");
    for (; *patterns; patterns++)
        if (!apply_pattern(&target, *patterns))
            return false;
    return true;
}
