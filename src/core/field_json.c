/* Converts between fields and typed JSON. No state. */
#include "core/field_json.h"

#include "core/container.h"
#include "core/json_placeholder.h"
#include "core/limits.h"
#include "core/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TAG_BYTES "$bytes"
#define TAG_TIMESTAMP "$timestamp"
#define TAG_DECIMAL "$decimal"
#define TAG_TABLE "$table"

enum { DECIMAL_BASE = 10, HEX_BASE = 16 };

static const char hex_digits[] = "0123456789abcdef";

/* Returns the only key of `value` if that is a tag, or else NULL. */
static const char *tag_of(json_t *value) {
    static const char *const tags[] = {TAG_BYTES, TAG_TIMESTAMP, TAG_DECIMAL, TAG_TABLE};
    for (size_t i = 0; i < LENGTH_OF(tags) && json_object_size(value) == 1; i++)
        if (json_object_get(value, tags[i]))
            return tags[i];
    return NULL;
}

/* ---- From JSON ---- */

static bool fail(struct field_parser *parser, warren_error_kind kind, const char *fault) {
    parser->fault_kind = kind;
    parser->fault = fault;
    return false;
}

/* Counting as we go also stops a small JSON value whose arrays share their items many times. */
static bool count_bytes(struct field_parser *parser, size_t size) {
    parser->size += size;
    return parser->size <= LIMIT_HEADERS_SIZE || fail(parser, WARREN_TOO_LARGE, FAULT_LARGE_HEADER);
}

static void *take_memory(struct field_parser *parser, size_t size) {
    void *memory = arena_allocate(&parser->arena, size);
    if (!memory)
        fail(parser, WARREN_NO_RESOURCE, "out of memory");
    return memory;
}

static bool check_text(struct field_parser *parser, const char *text, size_t size) {
    return !json_placeholders_occur(text, size) ||
           fail(parser, WARREN_INVALID,
                "a header cannot hold a number beyond 64 bits, NaN, Infinity or half of a "
                "surrogate pair");
}

static int hex_value(char digit) {
    return (int)(strchr(hex_digits, tolower((unsigned char)digit)) - hex_digits);
}

static bool parse_bytes(struct field_parser *parser, const json_t *value, struct field *field) {
    const char *hex = json_string_value(value);
    const size_t size = json_string_length(value) / 2;
    if (!hex || json_string_length(value) % 2 || strspn(hex, "0123456789abcdefABCDEF") != 2 * size)
        return fail(parser, WARREN_INVALID,
                    "a header's " TAG_BYTES " must be text of two hexadecimal digits a byte");
    char *bytes = count_bytes(parser, size) ? take_memory(parser, size + 1) : NULL;
    if (!bytes)
        return false;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(hex_value(hex[2 * i]) * HEX_BASE + hex_value(hex[2 * i + 1]));
    bytes[size] = '\0';
    field->kind = FIELD_BYTES;
    field->text = bytes;
    field->size = (uint32_t)size;
    return true;
}

static bool parse_timestamp(struct field_parser *parser, const json_t *value, struct field *field) {
    field->kind = FIELD_TIMESTAMP;
    field->integer = json_integer_value(value);
    return (json_is_integer(value) && field->integer >= 0) ||
           fail(parser, WARREN_INVALID,
                "a header's " TAG_TIMESTAMP " must be a whole number of seconds since 1970");
}

/* The digits are signed, as pika and the Java client read them. */
static bool parse_decimal(struct field_parser *parser, const json_t *value, struct field *field) {
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    const char *end = text + json_string_length(value);
    const bool is_negative = *text == '-';
    const int64_t most = (int64_t)INT32_MAX + is_negative;
    const char *point = NULL;
    int64_t digits = 0;
    const char *at = text + is_negative;
    for (const char *first = at; at < end && digits <= most; at++) {
        if (*at == '.' && !point && at > first)
            point = at;
        else if (isdigit((unsigned char)*at))
            digits = digits * DECIMAL_BASE + (*at - '0');
        else
            break;
    }
    const ptrdiff_t places = point ? end - point - 1 : 0;
    if (at == text || at < end || !isdigit((unsigned char)end[-1]) || digits > most ||
        places > UINT8_MAX)
        return fail(parser, WARREN_INVALID,
                    "a header's " TAG_DECIMAL
                    " must be text such as \"19.99\", whose digits fit a 32-bit integer");
    field->kind = FIELD_DECIMAL;
    field->decimal.value = (uint32_t)(is_negative ? -digits : digits);
    field->decimal.places = (uint8_t)places;
    return true;
}

static bool parse_value(struct field_parser *parser, json_t *value, int depth, struct field *field);

/* Returns NULL on failure. */
static struct field *parse_item(struct field_parser *parser, const char *name, json_t *value,
                                int depth) {
    struct field *item = take_memory(parser, sizeof *item);
    if (item)
        *item = (struct field){.name = name};
    return item && parse_value(parser, value, depth, item) ? item : NULL;
}

/* `value` is an array or an object. */
static bool parse_items(struct field_parser *parser, json_t *value, int depth,
                        struct field *field) {
    if (depth > LIMIT_HEADER_DEPTH)
        return fail(parser, WARREN_TOO_LARGE, "the headers are nested over 16 levels deep");
    field->kind = json_is_array(value) ? FIELD_LIST : FIELD_TABLE;
    field->items = NULL;
    struct field **tail = &field->items;
    for (size_t i = 0; i < json_array_size(value); i++, tail = &(*tail)->next) {
        *tail = parse_item(parser, NULL, json_array_get(value, i), depth);
        if (!*tail)
            return false;
    }
    for (void *entry = json_object_iter(value); entry;
         entry = json_object_iter_next(value, entry), tail = &(*tail)->next) {
        const char *name = json_object_iter_key(entry);
        if (strlen(name) > WARREN_NAME_MAX)
            return fail(parser, WARREN_TOO_LARGE, "a name in a header's table is over 255 bytes");
        if (!check_text(parser, name, strlen(name)))
            return false;
        *tail = parse_item(parser, name, json_object_iter_value(entry), depth);
        if (!*tail)
            return false;
    }
    return true;
}

static bool parse_object(struct field_parser *parser, json_t *object, int depth,
                         struct field *field) {
    const char *tag = tag_of(object);
    json_t *value = tag ? json_object_get(object, tag) : object;
    if (!tag || strcmp(tag, TAG_TABLE) == 0)
        return json_is_object(value)
                   ? parse_items(parser, value, depth + 1, field)
                   : fail(parser, WARREN_INVALID, "a header's " TAG_TABLE " must be an object");
    if (strcmp(tag, TAG_BYTES) == 0)
        return parse_bytes(parser, value, field);
    return strcmp(tag, TAG_DECIMAL) == 0 ? parse_decimal(parser, value, field)
                                         : parse_timestamp(parser, value, field);
}

/* `depth` is that of the table or list that holds the value. */
static bool parse_value(struct field_parser *parser, json_t *value, int depth,
                        struct field *field) {
    if (!count_bytes(parser, 1 + json_string_length(value)))
        return false;
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        return parse_object(parser, value, depth, field);
    case JSON_ARRAY:
        return parse_items(parser, value, depth + 1, field);
    case JSON_STRING:
        if (!check_text(parser, json_string_value(value), json_string_length(value)))
            return false;
        field->kind = FIELD_TEXT;
        field->text = json_string_value(value);
        field->size = (uint32_t)json_string_length(value);
        break;
    case JSON_INTEGER:
        field->kind = FIELD_INTEGER;
        field->integer = json_integer_value(value);
        break;
    case JSON_REAL:
        field->kind = FIELD_REAL;
        field->real = json_real_value(value);
        break;
    case JSON_TRUE:
    case JSON_FALSE:
        field->kind = FIELD_BOOLEAN;
        field->boolean = json_is_true(value);
        break;
    case JSON_NULL:
        field->kind = FIELD_NULL;
        break;
    }
    return true;
}

bool field_from_json(struct field_parser *parser, json_t *value, struct field *field) {
    return value ? parse_value(parser, value, 1, field)
                 : fail(parser, WARREN_INVALID,
                        "a header's JSON value is NULL, as jansson makes it for a wrong format, "
                        "text that is not UTF-8, or NaN");
}

/* ---- To JSON ---- */

/* Takes `value`. */
static json_t *tagged(const char *tag, json_t *value) {
    json_t *object = json_object();
    if (json_object_set_new(object, tag, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *bytes_to_json(const struct field *field) {
    const size_t size = field->size;
    char *hex = malloc(2 * size + 1);
    for (size_t i = 0; hex && i < size; i++) {
        hex[2 * i] = hex_digits[(uint8_t)field->text[i] / HEX_BASE];
        hex[2 * i + 1] = hex_digits[(uint8_t)field->text[i] % HEX_BASE];
    }
    json_t *value = hex ? json_stringn_nocheck(hex, 2 * size) : NULL;
    free(hex);
    return tagged(TAG_BYTES, value);
}

static json_t *decimal_to_json(const struct field *field) {
    const int64_t value = (int32_t)field->decimal.value;
    const int places = field->decimal.places;
    char digits[UINT8_MAX + sizeof "0"];
    text_format(digits, sizeof digits, "%0*" PRId64, places + 1, value < 0 ? -value : value);
    const int whole = (int)strlen(digits) - places;
    return tagged(TAG_DECIMAL, json_sprintf("%s%.*s%s%s", value < 0 ? "-" : "", whole, digits,
                                            places ? "." : "", digits + whole));
}

static bool add_item(json_t *container, const struct field *item) {
    if (json_is_array(container))
        return json_array_append_new(container, field_to_typed_json(item)) == 0;
    json_t *name = text_to_json(item->name, strlen(item->name));
    const int status =
        json_object_set_new(container, json_string_value(name), field_to_typed_json(item));
    json_decref(name);
    return status == 0;
}

static json_t *items_to_json(const struct field *field) {
    json_t *container = field->kind == FIELD_LIST ? json_array() : json_object();
    for (const struct field *item = field->items; item && container; item = item->next) {
        if (!add_item(container, item)) {
            json_decref(container);
            return NULL;
        }
    }
    return tag_of(container) ? tagged(TAG_TABLE, container) : container;
}

json_t *field_to_typed_json(const struct field *field) {
    switch (field->kind) {
    case FIELD_BOOLEAN:
        return json_boolean(field->boolean);
    case FIELD_INTEGER:
        return json_integer(field->integer);
    case FIELD_REAL:
        return isfinite(field->real) ? json_real(field->real) : json_null();
    case FIELD_DECIMAL:
        return decimal_to_json(field);
    case FIELD_TIMESTAMP:
        return tagged(TAG_TIMESTAMP, json_integer(field->integer));
    case FIELD_TEXT: {
        json_t *text = json_stringn(field->text, field->size);
        return text ? text : bytes_to_json(field);
    }
    case FIELD_BYTES:
        return bytes_to_json(field);
    case FIELD_LIST:
    case FIELD_TABLE:
        return items_to_json(field);
    case FIELD_NULL:
        break;
    }
    return json_null();
}
