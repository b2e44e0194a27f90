/*
 * Converts between AMQP field tables and Warren's struct field. No state.
 *
 * rabbitmq-c encodes tables, but Warren decodes them itself. rabbitmq-c allocates for each table,
 * and before 0.14 it recurses without limit, so a publisher could overflow the stack. One pass here
 * both limits the depth and builds the fields.
 */
#include "transport/amqp/table.h"

#include "core/limits.h"

#include <math.h>
#include <stdlib.h>

static enum table_status read_items(struct cursor items, bool named, int depth, struct arena *arena,
                                    struct field **tail);

static enum table_status set_text(struct field *field, enum field_kind kind, const void *data,
                                  size_t size, struct arena *arena) {
    field->kind = kind;
    field->size = (uint32_t)size;
    field->text = arena_copy(arena, data, size);
    return field->text ? TABLE_READ : TABLE_NO_MEMORY;
}

static enum table_status set_integer(struct field *field, enum field_kind kind, int64_t integer) {
    field->kind = kind;
    field->integer = integer;
    return TABLE_READ;
}

static enum table_status read_real(struct cursor *input, size_t width, struct field *field) {
    const uint64_t bits = cursor_number(input, width);
    const amqp_field_value_t wide = {.value.u64 = bits};
    const amqp_field_value_t narrow = {.value.u32 = (uint32_t)bits};
    field->kind = FIELD_REAL;
    field->real = width == sizeof(double) ? wide.value.f64 : narrow.value.f32;
    return TABLE_READ;
}

static enum table_status read_scalar(struct cursor *input, uint8_t kind, struct field *field) {
    switch (kind) {
    case AMQP_FIELD_KIND_VOID:
        return TABLE_READ;
    case AMQP_FIELD_KIND_BOOLEAN:
        field->kind = FIELD_BOOLEAN;
        field->boolean = cursor_number(input, sizeof(uint8_t)) != 0;
        return TABLE_READ;
    case AMQP_FIELD_KIND_I8:
        return set_integer(field, FIELD_INTEGER, (int8_t)cursor_number(input, sizeof(int8_t)));
    case AMQP_FIELD_KIND_I16:
        return set_integer(field, FIELD_INTEGER, (int16_t)cursor_number(input, sizeof(int16_t)));
    case AMQP_FIELD_KIND_I32:
        return set_integer(field, FIELD_INTEGER, (int32_t)cursor_number(input, sizeof(int32_t)));
    case AMQP_FIELD_KIND_I64:
    case AMQP_FIELD_KIND_U64: /* AMQP and RabbitMQ read 'L' as signed, unlike rabbitmq-c. */
        return set_integer(field, FIELD_INTEGER, (int64_t)cursor_number(input, sizeof(int64_t)));
    case AMQP_FIELD_KIND_U8:
        return set_integer(field, FIELD_INTEGER, (uint8_t)cursor_number(input, sizeof(uint8_t)));
    case AMQP_FIELD_KIND_U16:
        return set_integer(field, FIELD_INTEGER, (uint16_t)cursor_number(input, sizeof(uint16_t)));
    case AMQP_FIELD_KIND_U32:
        return set_integer(field, FIELD_INTEGER, (uint32_t)cursor_number(input, sizeof(uint32_t)));
    case AMQP_FIELD_KIND_TIMESTAMP:
        return set_integer(field, FIELD_TIMESTAMP, (int64_t)cursor_number(input, sizeof(int64_t)));
    case AMQP_FIELD_KIND_F32:
        return read_real(input, sizeof(float), field);
    case AMQP_FIELD_KIND_F64:
        return read_real(input, sizeof(double), field);
    case AMQP_FIELD_KIND_DECIMAL:
        field->kind = FIELD_DECIMAL;
        field->decimal.places = (uint8_t)cursor_number(input, sizeof(uint8_t));
        field->decimal.value = (uint32_t)cursor_number(input, sizeof(uint32_t));
        return TABLE_READ;
    default:
        return TABLE_MALFORMED;
    }
}

static enum table_status read_value(struct cursor *input, int depth, struct arena *arena,
                                    struct field *field) {
    const uint8_t kind = (uint8_t)cursor_number(input, sizeof kind);
    if (kind == AMQP_FIELD_KIND_UTF8 || kind == AMQP_FIELD_KIND_BYTES) {
        const struct cursor text = cursor_sized(input, sizeof(uint32_t));
        return set_text(field, kind == AMQP_FIELD_KIND_UTF8 ? FIELD_TEXT : FIELD_BYTES, text.at,
                        text.left, arena);
    }
    if (kind == AMQP_FIELD_KIND_TABLE || kind == AMQP_FIELD_KIND_ARRAY) {
        field->kind = kind == AMQP_FIELD_KIND_TABLE ? FIELD_TABLE : FIELD_LIST;
        return read_items(cursor_sized(input, sizeof(uint32_t)), field->kind == FIELD_TABLE,
                          depth + 1, arena, &field->items);
    }
    field->wire_type = kind;
    return read_scalar(input, kind, field);
}

static enum table_status read_name(struct cursor *input, struct arena *arena, struct field *field) {
    const struct cursor name = cursor_sized(input, sizeof(uint8_t));
    /* Refuse a zero byte: as a C string, "actor\0x" would be mistaken for "actor". */
    if (memchr(name.at, '\0', name.left))
        return TABLE_MALFORMED;
    field->name = arena_copy(arena, name.at, name.left);
    return field->name ? TABLE_READ : TABLE_NO_MEMORY;
}

static enum table_status read_items(struct cursor items, bool named, int depth, struct arena *arena,
                                    struct field **tail) {
    *tail = NULL;
    if (depth > LIMIT_HEADER_DEPTH)
        return TABLE_TOO_DEEP;
    for (; items.left; tail = &(*tail)->next) {
        *tail = arena_allocate(arena, sizeof **tail);
        if (!*tail)
            return TABLE_NO_MEMORY;
        **tail = (struct field){.kind = FIELD_NULL};
        enum table_status status = named ? read_name(&items, arena, *tail) : TABLE_READ;
        if (status == TABLE_READ)
            status = read_value(&items, depth, arena, *tail);
        if (status != TABLE_READ)
            return status;
    }
    return items.overrun ? TABLE_MALFORMED : TABLE_READ;
}

enum table_status table_read(struct cursor entries, struct arena *arena, struct field **fields) {
    return read_items(entries, true, 1, arena, fields);
}

amqp_field_value_t table_text(const char *text) {
    return (amqp_field_value_t){AMQP_FIELD_KIND_UTF8, {.bytes = amqp_cstring_bytes(text)}};
}

amqp_field_value_t table_integer(int64_t integer) {
    if (integer < INT32_MIN || integer > INT32_MAX)
        return (amqp_field_value_t){AMQP_FIELD_KIND_I64, {.i64 = integer}};
    return (amqp_field_value_t){AMQP_FIELD_KIND_I32, {.i32 = (int32_t)integer}};
}

/* An integer that was received keeps its width and signedness. */
static amqp_field_value_t integer_from_field(const struct field *field) {
    const uint8_t type = field->wire_type;
    switch (type) {
    case AMQP_FIELD_KIND_I8:
    case AMQP_FIELD_KIND_U8:
        return (amqp_field_value_t){type, {.u8 = (uint8_t)field->integer}};
    case AMQP_FIELD_KIND_I16:
    case AMQP_FIELD_KIND_U16:
        return (amqp_field_value_t){type, {.u16 = (uint16_t)field->integer}};
    case AMQP_FIELD_KIND_U32:
        return (amqp_field_value_t){type, {.u32 = (uint32_t)field->integer}};
    case AMQP_FIELD_KIND_I64:
    case AMQP_FIELD_KIND_U64:
        return (amqp_field_value_t){type, {.i64 = field->integer}};
    default:
        return table_integer(field->integer);
    }
}

static amqp_field_value_t real_from_field(const struct field *field) {
    if (field->wire_type == AMQP_FIELD_KIND_F32)
        return (amqp_field_value_t){AMQP_FIELD_KIND_F32, {.f32 = (float)field->real}};
    return (amqp_field_value_t){AMQP_FIELD_KIND_F64, {.f64 = field->real}};
}

static size_t count_of(const struct field *fields) {
    size_t count = 0;
    for (; fields; fields = fields->next)
        count++;
    return count;
}

static bool value_from_field(const struct field *field, amqp_pool_t *pool,
                             amqp_field_value_t *value);

/* The pool returns NULL for an empty array, which is not a failure. */
static bool array_from_fields(const struct field *items, amqp_pool_t *pool, amqp_array_t *array) {
    *array =
        (amqp_array_t){.entries = amqp_pool_alloc(pool, count_of(items) * sizeof *array->entries)};
    for (const struct field *item = items; item; item = item->next)
        if (!array->entries || !value_from_field(item, pool, &array->entries[array->num_entries++]))
            return false;
    return true;
}

static bool value_from_field(const struct field *field, amqp_pool_t *pool,
                             amqp_field_value_t *value) {
    *value = (amqp_field_value_t){AMQP_FIELD_KIND_VOID};
    switch (field->kind) {
    case FIELD_NULL:
        break;
    case FIELD_BOOLEAN:
        *value = (amqp_field_value_t){AMQP_FIELD_KIND_BOOLEAN, {.boolean = field->boolean}};
        break;
    case FIELD_INTEGER:
        *value = integer_from_field(field);
        break;
    case FIELD_REAL:
        /* Erlang has no NaN or infinity, and RabbitMQ closes a connection that sends one. */
        if (isfinite(field->real))
            *value = real_from_field(field);
        break;
    case FIELD_DECIMAL:
        value->kind = AMQP_FIELD_KIND_DECIMAL;
        value->value.decimal = (amqp_decimal_t){field->decimal.places, field->decimal.value};
        break;
    case FIELD_TIMESTAMP:
        *value = (amqp_field_value_t){AMQP_FIELD_KIND_TIMESTAMP, {.i64 = field->integer}};
        break;
    case FIELD_TEXT:
    case FIELD_BYTES:
        value->kind = field->kind == FIELD_TEXT ? AMQP_FIELD_KIND_UTF8 : AMQP_FIELD_KIND_BYTES;
        value->value.bytes = (amqp_bytes_t){field->size, (void *)field->text};
        break;
    case FIELD_LIST:
        value->kind = AMQP_FIELD_KIND_ARRAY;
        return array_from_fields(field->items, pool, &value->value.array);
    case FIELD_TABLE:
        value->kind = AMQP_FIELD_KIND_TABLE;
        return table_from_fields(field->items, pool, &value->value.table);
    }
    return true;
}

/* Makes an empty table with space for `count` + 1 entries. */
static bool table_init(amqp_table_t *table, size_t count, amqp_pool_t *pool) {
    *table = (amqp_table_t){.entries = amqp_pool_alloc(pool, (count + 1) * sizeof *table->entries)};
    return table->entries != NULL;
}

bool table_from_fields(const struct field *fields, amqp_pool_t *pool, amqp_table_t *table) {
    if (!table_init(table, count_of(fields), pool))
        return false;
    for (const struct field *field = fields; field; field = field->next) {
        amqp_table_entry_t *entry = &table->entries[table->num_entries++];
        entry->key = amqp_cstring_bytes(field->name);
        if (!value_from_field(field, pool, &entry->value))
            return false;
    }
    return true;
}

static bool value_from_json(json_t *json, amqp_pool_t *pool, amqp_field_value_t *value);

static bool array_from_json(const json_t *items, amqp_pool_t *pool, amqp_array_t *array) {
    const size_t count = json_array_size(items);
    *array = (amqp_array_t){(int)count, amqp_pool_alloc(pool, count * sizeof *array->entries)};
    for (size_t i = 0; i < count; i++)
        if (!array->entries || !value_from_json(json_array_get(items, i), pool, &array->entries[i]))
            return false;
    return true;
}

static bool value_from_json(json_t *json, amqp_pool_t *pool, amqp_field_value_t *value) {
    *value = (amqp_field_value_t){AMQP_FIELD_KIND_VOID};
    switch (json_typeof(json)) {
    case JSON_NULL:
        break;
    case JSON_TRUE:
    case JSON_FALSE:
        *value = (amqp_field_value_t){AMQP_FIELD_KIND_BOOLEAN, {.boolean = json_is_true(json)}};
        break;
    case JSON_INTEGER:
        *value = table_integer(json_integer_value(json));
        break;
    case JSON_REAL:
        *value = (amqp_field_value_t){AMQP_FIELD_KIND_F64, {.f64 = json_real_value(json)}};
        break;
    case JSON_STRING:
        value->kind = AMQP_FIELD_KIND_UTF8;
        value->value.bytes =
            (amqp_bytes_t){json_string_length(json), (void *)json_string_value(json)};
        break;
    case JSON_ARRAY:
        value->kind = AMQP_FIELD_KIND_ARRAY;
        return array_from_json(json, pool, &value->value.array);
    case JSON_OBJECT:
        value->kind = AMQP_FIELD_KIND_TABLE;
        return table_from_json(json, pool, &value->value.table);
    }
    return true;
}

static int compare_keys(const void *left, const void *right) {
    return strcmp(((const amqp_table_entry_t *)left)->key.bytes,
                  ((const amqp_table_entry_t *)right)->key.bytes);
}

bool table_from_json(json_t *object, amqp_pool_t *pool, amqp_table_t *table) {
    if (!table_init(table, json_object_size(object), pool))
        return false;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(object, key, value) {
        amqp_table_entry_t *entry = &table->entries[table->num_entries++];
        entry->key = amqp_cstring_bytes(key);
        if (!value_from_json(value, pool, &entry->value))
            return false;
    }
    /* RabbitMQ compares nested tables in order, and equal JSON must name the same binding. */
    qsort(table->entries, (size_t)table->num_entries, sizeof *table->entries, compare_keys);
    return true;
}
