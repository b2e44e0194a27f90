/* Fills in protobuf-c structs, in a walk's arena. See walk.h for threads. */
#include "build.h"

#include <stdlib.h>
#include <unistr.h>

enum { LEAST_CAPACITY = 4 };

/* A map that has an entry. */
struct built_map {
    struct built_map *next;
    struct typed_field field;
    void *message;
};

void *build_message(struct walk *walk, message_type *type) {
    void *message = walk_allocate(walk, type->descriptor->sizeof_message);
    if (message)
        type->descriptor->message_init(message);
    return message;
}

/* The structs have no room for an array's capacity, so it follows from the count. */
static size_t capacity_for(size_t count) {
    if (count <= LEAST_CAPACITY)
        return count ? LEAST_CAPACITY : 0;
    return (size_t)1 << (sizeof(long long) * CHAR_BIT - (size_t)__builtin_clzll(count - 1));
}

/* Returns the array, which has moved if it had no room for `added` more. */
static void *extend(struct walk *walk, void *array, size_t count, size_t added, size_t size) {
    if (count + added <= capacity_for(count))
        return array;
    void *larger = walk_allocate(walk, capacity_for(count + added) * size);
    return larger && count ? memcpy(larger, array, count * size) : larger;
}

static bool note_map(struct walk *walk, struct typed_field field, void *message) {
    struct built_map *map = walk_allocate(walk, sizeof *map);
    if (map) {
        *map = (struct built_map){walk->maps, field, message};
        walk->maps = map;
    }
    return map != NULL;
}

void *build_elements(struct walk *walk, struct typed_field field, void *message, size_t count) {
    size_t *used = field_quantifier(field, message);
    void **array = field_member(field, message);
    const size_t size = field_value_size(field);
    char *elements = extend(walk, *array, *used, count, size);
    if (!elements || (!*used && field_is_map(field) && !note_map(walk, field, message)))
        return NULL;
    *array = elements;
    *used += count;
    return memset(elements + (*used - count) * size, 0, count * size);
}

void *build_value(struct walk *walk, struct typed_field field, void *message) {
    if (field_is_repeated(field))
        return build_elements(walk, field, message, 1);
    void *member = field_member(field, message);
    if (field_is_in_oneof(field)) {
        if (!field_is_set(field, message))
            memset(member, 0, field_value_size(field));
        *(uint32_t *)field_quantifier(field, message) = field.layout->id;
    } else if (field.layout->quantifier_offset) {
        *(protobuf_c_boolean *)field_quantifier(field, message) = true;
    }
    return member;
}

ProtobufCMessageUnknownField *build_unknown_field(struct walk *walk, ProtobufCMessage *message) {
    ProtobufCMessageUnknownField *fields =
        extend(walk, message->unknown_fields, message->n_unknown_fields, 1, sizeof *fields);
    if (!fields)
        return NULL;
    message->unknown_fields = fields;
    return &fields[message->n_unknown_fields++];
}

bool build_text(struct walk *walk, void *value, const void *data, size_t size) {
    const bool is_plain = text_is_short_ascii(data, size);
    if (!is_plain && u8_check(data, size))
        return walk_fail(walk, "is not valid UTF-8");
    if (!is_plain && memchr(data, '\0', size))
        return walk_fail(walk, "holds a zero byte or half of a surrogate pair");
    char *text = walk_allocate(walk, size + 1);
    if (text)
        *(char *)mempcpy(text, data, size) = '\0';
    *(const char **)value = text;
    return text != NULL;
}

/* ---- Maps ---- */

static int compare_keys(struct typed_field key, const void *left, const void *right) {
    left = field_member(key, left);
    right = field_member(key, right);
    return key.layout->type == PROTOBUF_C_TYPE_STRING ? strcmp(value_text(left), value_text(right))
                                                      : memcmp(left, right, field_value_size(key));
}

/* Orders the places in an array of entries by their keys, and then as in the array. */
static int compare_places(const void *left, const void *right, void *key) {
    void **first = *(void **const *)left;
    void **second = *(void **const *)right;
    const int order = compare_keys(*(const struct typed_field *)key, *first, *second);
    return order ? order : (first > second) - (first < second);
}

static bool drop_replaced_entries(struct walk *walk, const struct built_map *map) {
    struct typed_field key = field_at(map->field.info->type, ENTRY_KEY);
    void **entries = field_element(map->field, map->message, 0);
    const size_t count = field_count(map->field, map->message);
    void ***places = walk_allocate(walk, count * sizeof *places);
    if (!places)
        return false;
    for (size_t i = 0; i < count; i++)
        places[i] = &entries[i];
    qsort_r(places, count, sizeof *places, compare_places, &key);
    for (size_t i = 0; i + 1 < count; i++)
        if (compare_keys(key, *places[i], *places[i + 1]) == 0)
            *places[i] = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (entries[i])
            entries[kept++] = entries[i];
    *(size_t *)field_quantifier(map->field, map->message) = kept;
    return true;
}

static bool add_missing_values(struct walk *walk, const struct built_map *map) {
    const struct typed_field field = field_at(map->field.info->type, ENTRY_VALUE);
    for (size_t i = 0; field.info->type && i < field_count(map->field, map->message); i++) {
        void **value =
            field_member(field, value_message(field_element(map->field, map->message, i)));
        if (!*value && !(*value = build_message(walk, field.info->type)))
            return false;
    }
    return true;
}

bool build_finish(struct walk *walk) {
    for (; walk->maps; walk->maps = walk->maps->next)
        if (!drop_replaced_entries(walk, walk->maps) || !add_missing_values(walk, walk->maps))
            return false;
    return true;
}
