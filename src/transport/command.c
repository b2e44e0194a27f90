/* Checks that a command's arguments can be sent as an AMQP table. Any thread. */
#include "transport/command.h"

#include "core/error.h"
#include "core/limits.h"

#include <string.h>

/* A name's length byte, a type byte, and the widest scalar or a length. */
enum { VALUE_OVERHEAD = 1 + 1 + 8 };

struct walk {
    size_t size; /* An upper bound on the encoded size of what was seen so far. */
    warren_error *error;
};

static bool check_value(struct walk *walk, const json_t *value, int depth);

static bool check_object(struct walk *walk, json_t *object, int depth) {
    for (void *item = json_object_iter(object); item; item = json_object_iter_next(object, item)) {
        const size_t length = strlen(json_object_iter_key(item));
        if (length > WARREN_NAME_MAX)
            return error_set(walk->error, WARREN_INVALID,
                             "an argument's name has %zu bytes; the limit is %d", length,
                             WARREN_NAME_MAX);
        walk->size += length;
        if (!check_value(walk, json_object_iter_value(item), depth + 1))
            return false;
    }
    return true;
}

static bool check_value(struct walk *walk, const json_t *value, int depth) {
    walk->size += VALUE_OVERHEAD + json_string_length(value);
    if (walk->size > LIMIT_HEADERS_SIZE)
        return error_set(walk->error, WARREN_TOO_LARGE, "the arguments are over %d bytes",
                         LIMIT_HEADERS_SIZE);
    if (!json_is_object(value) && !json_is_array(value))
        return true;
    if (depth > LIMIT_HEADER_DEPTH)
        return error_set(walk->error, WARREN_INVALID, "the arguments are nested more than %d deep",
                         LIMIT_HEADER_DEPTH);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!check_value(walk, json_array_get(value, i), depth + 1))
            return false;
    return check_object(walk, (json_t *)value, depth);
}

bool command_check_arguments(const json_t *arguments, warren_error *error) {
    if (arguments && !json_is_object(arguments))
        return error_set(error, WARREN_INVALID, "the arguments must be a JSON object");
    return !arguments || check_value(&(struct walk){.error = error}, arguments, 1);
}
