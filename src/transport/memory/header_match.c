/* The rule by which a headers exchange matches a binding to a message. No state. */
#include "transport/memory/header_match.h"

#include "core/container.h"
#include "transport/memory/arguments.h"
#include "transport/memory/refusal.h"

#include <string.h>

#define MATCH_ARGUMENT "x-match"

static const struct mode {
    const char *name;
    bool any;    /* One header is enough. */
    bool with_x; /* Names that start with "x-" count too. */
} modes[] = {{"all"}, {"any", true}, {"all-with-x", false, true}, {"any-with-x", true, true}};

/* Returns NULL if x-match is invalid. */
static const struct mode *mode_of(const json_t *arguments) {
    const json_t *value = json_object_get(arguments, MATCH_ARGUMENT);
    for (size_t i = 0; i < LENGTH_OF(modes); i++)
        if (!value ||
            (json_is_string(value) && strcmp(json_string_value(value), modes[i].name) == 0))
            return &modes[i];
    return NULL;
}

bool mem_headers_check_binding(const json_t *arguments, warren_error *error) {
    if (mode_of(arguments))
        return true;
    const json_t *value = json_object_get(arguments, MATCH_ARGUMENT);
    if (!json_is_string(value))
        return mem_refuse_precondition(error, "Invalid x-match field type %s; expected longstr",
                                       mem_argument_type(value));
    return mem_refuse_precondition(
        error,
        "Invalid x-match field value <<\"%s\">>; expected all, any, all-with-x, or any-with-x",
        json_string_value(value));
}

static bool equals(const json_t *value, const struct field *field);

/* RabbitMQ compares nested values with their types, and a table's entries in order. A binding's
 * entries are sent sorted by name. */
static bool items_equal(const json_t *value, const struct field *items) {
    size_t count = 0;
    for (const struct field *item = items; item; item = item->next, count++) {
        const json_t *wanted =
            item->name ? json_object_get(value, item->name) : json_array_get(value, count);
        if (!wanted || item->kind == FIELD_BYTES || !equals(wanted, item) ||
            (item->name && item->next && strcmp(item->name, item->next->name) >= 0))
            return false;
    }
    return count == json_array_size(value) + json_object_size(value);
}

/* RabbitMQ 3.10 also takes 1.0 or a timestamp for the integer 1, but 4.x does not. */
static bool equals(const json_t *value, const struct field *field) {
    switch (field->kind) {
    case FIELD_NULL:
        return json_is_null(value);
    case FIELD_BOOLEAN:
        return json_is_boolean(value) && json_is_true(value) == field->boolean;
    case FIELD_INTEGER:
        return json_is_integer(value) && json_integer_value(value) == field->integer;
    case FIELD_REAL:
        return json_is_real(value) && json_real_value(value) == field->real;
    case FIELD_TEXT:
    case FIELD_BYTES:
        return json_is_string(value) && json_string_length(value) == field->size &&
               memcmp(json_string_value(value), field->text, field->size) == 0;
    case FIELD_LIST:
        return json_is_array(value) && items_equal(value, field->items);
    case FIELD_TABLE:
        return json_is_object(value) && items_equal(value, field->items);
    case FIELD_DECIMAL:
    case FIELD_TIMESTAMP:
        break;
    }
    return false;
}

bool mem_headers_match(json_t *arguments, const struct field *headers) {
    const struct mode *mode = mode_of(arguments);
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach(arguments, name, value) {
        if (mode->with_x ? strcmp(name, MATCH_ARGUMENT) == 0 : strncmp(name, "x-", 2) == 0)
            continue;
        /* A null asks only that the header is there. */
        const struct field *header = field_find(headers, name);
        const bool matches = header && (json_is_null(value) || equals(value, header));
        if (matches == mode->any)
            return matches;
    }
    return !mode->any;
}
