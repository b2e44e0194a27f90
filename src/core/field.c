/* The typed value of a header. A field belongs to the message that holds it. */
#include "core/field.h"

#include "core/text.h"

#include <math.h>
#include <string.h>

/* A name's length byte, a type byte, and the widest scalar or a length. */
enum { FIELD_OVERHEAD = 1 + 1 + 8 };

const struct field *field_find(const struct field *fields, const char *name) {
    /* Each delivery is searched for headers that it rarely has. The first byte saves most calls. */
    while (fields && (fields->name[0] != name[0] || strcmp(fields->name, name) != 0))
        fields = fields->next;
    return fields;
}

const char *field_text(const struct field *field) {
    return field && field_has_text(field) && strlen(field->text) == field->size ? field->text
                                                                                : NULL;
}

bool field_integer(const struct field *field, int64_t *value) {
    if (!field)
        return false;
    if (field->kind != FIELD_INTEGER)
        return field_has_text(field) && text_to_integer(field->text, field->size, value);
    *value = field->integer;
    return true;
}

static double decimal_to_real(const struct field *field) {
    return (int32_t)field->decimal.value / exp10(field->decimal.places);
}

bool field_real(const struct field *field, double *value) {
    const enum field_kind kind = field ? field->kind : FIELD_NULL;
    if (kind == FIELD_REAL)
        *value = field->real;
    else if (kind == FIELD_DECIMAL)
        *value = decimal_to_real(field);
    else if (kind == FIELD_INTEGER)
        *value = (double)field->integer;
    else
        return false;
    return true;
}

static bool items_equal(const struct field *a, const struct field *b) {
    while (a && b && field_equals(a, b)) {
        a = a->next;
        b = b->next;
    }
    return !a && !b;
}

bool field_equals(const struct field *a, const struct field *b) {
    if (a->kind != b->kind || (a->name && strcmp(a->name, b->name) != 0))
        return false;
    switch (a->kind) {
    case FIELD_BOOLEAN:
        return a->boolean == b->boolean;
    case FIELD_INTEGER:
    case FIELD_TIMESTAMP:
    case FIELD_REAL: /* By its bits, so that a NaN that was received equals itself. */
        return a->integer == b->integer;
    case FIELD_DECIMAL:
        return a->decimal.value == b->decimal.value && a->decimal.places == b->decimal.places;
    case FIELD_TEXT:
    case FIELD_BYTES:
        return a->size == b->size && memcmp(a->text, b->text, a->size) == 0;
    case FIELD_LIST:
    case FIELD_TABLE:
        return items_equal(a->items, b->items);
    case FIELD_NULL:
        break;
    }
    return true;
}

/* A stream drops arrays and tables, but RabbitMQ 4 converts those whose names start with "x-". */
static bool has_decimal(const struct field *fields, bool is_nested) {
    for (const struct field *field = fields; field; field = field->next) {
        if (field->kind == FIELD_DECIMAL ||
            (field_has_items(field) && (is_nested || text_starts_with(field->name, "x-")) &&
             has_decimal(field->items, true)))
            return true;
    }
    return false;
}

bool fields_have_stored_decimal(const struct field *headers) {
    return has_decimal(headers, false);
}

struct field *field_copy(struct arena *arena, const struct field *field) {
    struct field *copy = arena_allocate(arena, sizeof *copy);
    if (!copy)
        return NULL;
    *copy = *field;
    copy->next = NULL;
    if (field->name) {
        copy->name = arena_copy(arena, field->name, strlen(field->name));
        if (!copy->name)
            return NULL;
    }
    if (field_has_text(field)) {
        copy->text = arena_copy(arena, field->text, field->size);
        return copy->text ? copy : NULL;
    }
    struct field **tail = &copy->items;
    for (const struct field *item = field_has_items(field) ? field->items : NULL; item;
         item = item->next) {
        *tail = field_copy(arena, item);
        if (!*tail)
            return NULL;
        tail = &(*tail)->next;
    }
    return copy;
}

size_t fields_size(const struct field *fields) {
    size_t size = 0;
    for (const struct field *field = fields; field; field = field->next) {
        size += FIELD_OVERHEAD + (field->name ? strlen(field->name) : 0);
        if (field_has_text(field))
            size += field->size;
        else if (field_has_items(field))
            size += fields_size(field->items);
    }
    return size;
}

static json_t *value_to_json(const struct field *field);

static json_t *list_to_json(const struct field *items) {
    json_t *array = json_array();
    for (const struct field *item = items; item; item = item->next) {
        if (json_array_append_new(array, value_to_json(item)) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static json_t *value_to_json(const struct field *field) {
    switch (field->kind) {
    case FIELD_BOOLEAN:
        return json_boolean(field->boolean);
    case FIELD_INTEGER:
    case FIELD_TIMESTAMP:
        return json_integer(field->integer);
    case FIELD_REAL:
        return isfinite(field->real) ? json_real(field->real) : json_null();
    case FIELD_DECIMAL:
        return json_real(decimal_to_real(field));
    case FIELD_TEXT:
    case FIELD_BYTES:
        return text_to_json(field->text, field->size);
    case FIELD_LIST:
        return list_to_json(field->items);
    case FIELD_TABLE:
        return fields_to_json(field->items);
    case FIELD_NULL:
        break;
    }
    return json_null();
}

json_t *fields_to_json(const struct field *fields) {
    json_t *object = json_object();
    for (const struct field *field = fields; field && object; field = field->next) {
        json_t *name = text_to_json(field->name, strlen(field->name));
        if (json_object_set_new(object, json_string_value(name), value_to_json(field)) != 0) {
            json_decref(object);
            object = NULL;
        }
        json_decref(name);
    }
    return object;
}
