/*
 * Converts between AMQP field tables and Warren's struct field. No state.
 *
 * rabbitmq-c encodes a command's arguments, but not a message's headers. It allocates for each
 * table, and before 0.14 its decoder recurses without limit, so a publisher could overflow the
 * stack. One pass here both limits the depth and builds the fields.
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

/* How a value begins on the wire: a type, and a number of `width` bytes. Where text or items
 * follow, that number is their length. */
struct value_head {
    uint8_t type;
    uint8_t width;
    uint64_t number;
};

/* An integer that was received keeps its width and signedness. */
static struct value_head head_of_integer(const struct field *field) {
    const uint64_t bits = (uint64_t)field->integer;
    switch (field->wire_type) {
    case AMQP_FIELD_KIND_I8:
    case AMQP_FIELD_KIND_U8:
        return (struct value_head){field->wire_type, sizeof(uint8_t), bits};
    case AMQP_FIELD_KIND_I16:
    case AMQP_FIELD_KIND_U16:
        return (struct value_head){field->wire_type, sizeof(uint16_t), bits};
    case AMQP_FIELD_KIND_U32:
        return (struct value_head){field->wire_type, sizeof(uint32_t), bits};
    case AMQP_FIELD_KIND_I64:
    case AMQP_FIELD_KIND_U64:
        return (struct value_head){field->wire_type, sizeof(uint64_t), bits};
    default:
        return table_integer(field->integer).kind == AMQP_FIELD_KIND_I64
                   ? (struct value_head){AMQP_FIELD_KIND_I64, sizeof(int64_t), bits}
                   : (struct value_head){AMQP_FIELD_KIND_I32, sizeof(int32_t), bits};
    }
}

static struct value_head head_of_real(const struct field *field) {
    /* Erlang has no NaN or infinity, and RabbitMQ closes a connection that sends one. */
    if (!isfinite(field->real))
        return (struct value_head){AMQP_FIELD_KIND_VOID};
    const amqp_field_value_t wide = {.value.f64 = field->real};
    if (field->wire_type != AMQP_FIELD_KIND_F32)
        return (struct value_head){AMQP_FIELD_KIND_F64, sizeof(double), wide.value.u64};
    const amqp_field_value_t narrow = {.value.f32 = (float)field->real};
    return (struct value_head){AMQP_FIELD_KIND_F32, sizeof(float), narrow.value.u32};
}

/* For a list or a table, it leaves the length to the caller. */
static inline struct value_head head_of(const struct field *field) {
    switch (field->kind) {
    case FIELD_NULL:
        break;
    case FIELD_BOOLEAN:
        return (struct value_head){AMQP_FIELD_KIND_BOOLEAN, sizeof(uint8_t), field->boolean};
    case FIELD_INTEGER:
        return head_of_integer(field);
    case FIELD_REAL:
        return head_of_real(field);
    case FIELD_DECIMAL:
        return (struct value_head){AMQP_FIELD_KIND_DECIMAL, sizeof(uint8_t) + sizeof(uint32_t),
                                   (uint64_t)field->decimal.places << sizeof(uint32_t) * CHAR_BIT |
                                       field->decimal.value};
    case FIELD_TIMESTAMP:
        return (struct value_head){AMQP_FIELD_KIND_TIMESTAMP, sizeof(int64_t),
                                   (uint64_t)field->integer};
    case FIELD_TEXT:
        return (struct value_head){AMQP_FIELD_KIND_UTF8, sizeof(uint32_t), field->size};
    case FIELD_BYTES:
        return (struct value_head){AMQP_FIELD_KIND_BYTES, sizeof(uint32_t), field->size};
    case FIELD_LIST:
        return (struct value_head){AMQP_FIELD_KIND_ARRAY};
    case FIELD_TABLE:
        return (struct value_head){AMQP_FIELD_KIND_TABLE};
    }
    return (struct value_head){AMQP_FIELD_KIND_VOID};
}

static size_t items_size(const struct field *items, bool named) {
    size_t size = sizeof(uint32_t);
    for (const struct field *field = items; field; field = field->next) {
        size += (named ? sizeof(uint8_t) + strlen(field->name) : 0) + sizeof(uint8_t) +
                head_of(field).width;
        if (field_has_text(field))
            size += field->size;
        else if (field_has_items(field))
            size += items_size(field->items, field->kind == FIELD_TABLE);
    }
    return size;
}

size_t table_size(const struct field *fields) {
    return items_size(fields, true);
}

static uint8_t *put_items(uint8_t *start, const struct field *items, bool named) {
    uint8_t *at = start + sizeof(uint32_t);
    for (const struct field *field = items; field; field = field->next) {
        if (named)
            at = put_sized(at, field->name, strlen(field->name), sizeof(uint8_t));
        const struct value_head head = head_of(field);
        *at++ = head.type;
        at = put_number(at, head.number, head.width);
        if (field_has_text(field))
            at = mempcpy(at, field->text, field->size);
        else if (field_has_items(field))
            at = put_items(at, field->items, field->kind == FIELD_TABLE);
    }
    put_number(start, (size_t)(at - start) - sizeof(uint32_t), sizeof(uint32_t));
    return at;
}

uint8_t *table_write(uint8_t *at, const struct field *fields) {
    return put_items(at, fields, true);
}

/* Makes an empty table with space for `count` + 1 entries. */
static bool table_init(amqp_table_t *table, size_t count, amqp_pool_t *pool) {
    *table = (amqp_table_t){.entries = amqp_pool_alloc(pool, (count + 1) * sizeof *table->entries)};
    return table->entries != NULL;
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
