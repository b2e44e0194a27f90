/* Decodes a message from JSON, which is untrusted input. See walk.h for threads. */
#include "build.h"
#include "json.h"

#include <math.h>

/* The fields of google.protobuf.Value, by index. */
enum { NULL_VALUE, NUMBER_VALUE, STRING_VALUE, BOOL_VALUE, STRUCT_VALUE, LIST_VALUE };

/* Adds one value to the field. */
static bool read_value(struct walk *walk, struct typed_field field, void *message, json_t *json) {
    void **value = build_value(walk, field, message);
    if (!value || !field.info->type)
        return value && json_read_scalar(walk, field, value, json);
    return (*value = build_message(walk, field.info->type)) &&
           json_read_message(walk, field.info->type, *value, json);
}

static bool read_entry(struct walk *walk, message_type *type, void *entry, const char *key,
                       json_t *json) {
    const struct typed_field key_field = field_at(type, ENTRY_KEY);
    return json_read_key(walk, key_field, build_value(walk, key_field, entry), key) &&
           (read_value(walk, field_at(type, ENTRY_VALUE), entry, json) ||
            walk_failed_in_key(walk, key));
}

static bool read_map(struct walk *walk, struct typed_field field, void *message, json_t *json) {
    if (!json_is_object(json))
        return json_refuse(walk, "an object", json);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(json, key, value) {
        void **entry = build_value(walk, field, message);
        /* An entry counts as a level, as it does in the binary encoding. */
        if (!entry || !(*entry = build_message(walk, field.info->type)) || !walk_enter(walk) ||
            !walk_leave(walk, read_entry(walk, field.info->type, *entry, key, value)))
            return false;
    }
    return true;
}

static bool read_field(struct walk *walk, struct typed_field field, void *message, json_t *json) {
    if (field_is_map(field))
        return read_map(walk, field, message, json);
    if (!field_is_repeated(field))
        return read_value(walk, field, message, json);
    if (!json_is_array(json))
        return json_refuse(walk, "an array", json);
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!read_value(walk, field, message, json_array_get(json, i)))
            return walk_failed_in_element(walk, i);
    return true;
}

/* For any other field, null means that it is not set. */
static bool holds_null(struct typed_field field) {
    return !field_is_repeated(field) &&
           (json_is_null_value(field) ||
            (field.info->type && field.info->type->form == WARREN_PROTOBUF_VALUE));
}

static bool read_member(struct walk *walk, struct typed_field field, void *message,
                        const json_t *object) {
    json_t *by_json_name = json_object_get(object, field.info->json_name);
    json_t *by_name =
        !field.info->has_json_name_only && strcmp(field.info->name, field.info->json_name) != 0
            ? json_object_get(object, field.info->name)
            : NULL;
    json_t *json = by_json_name ? by_json_name : by_name;
    if (by_json_name && by_name)
        return walk_fail(walk, "is given twice, once as %s", field.info->json_name);
    if (!json || (json_is_null(json) && !holds_null(field)))
        return true;
    if (field_is_in_oneof(field) && *(const uint32_t *)field_quantifier(field, message))
        return walk_fail(walk, "cannot be given with another field of the oneof %s",
                         field.info->oneof);
    return read_field(walk, field, message, json);
}

static bool read_object(struct walk *walk, message_type *type, void *message, const json_t *json) {
    if (!json_is_object(json))
        return json_refuse(walk, "an object", json);
    for (size_t i = 0; i < type->descriptor->n_fields; i++)
        if (!read_member(walk, field_at(type, i), message, json))
            return walk_failed_in_field(walk, type->fields[i].name);
    return true;
}

static bool read_dynamic_value(struct walk *walk, message_type *type, void *message, json_t *json) {
    static const size_t fields[] = {
        [JSON_OBJECT] = STRUCT_VALUE, [JSON_ARRAY] = LIST_VALUE,     [JSON_STRING] = STRING_VALUE,
        [JSON_REAL] = NUMBER_VALUE,   [JSON_INTEGER] = NUMBER_VALUE, [JSON_TRUE] = BOOL_VALUE,
        [JSON_FALSE] = BOOL_VALUE,    [JSON_NULL] = NULL_VALUE,
    };
    const size_t index = warren_json_number_text(json) ? NUMBER_VALUE : fields[json_typeof(json)];
    const struct typed_field field = field_at(type, index);
    return read_value(walk, field, message, json) &&
           (index != NUMBER_VALUE || isfinite(value_real(field, field_member(field, message))) ||
            json_refuse(walk, "finite", json));
}

static bool read_form(struct walk *walk, message_type *type, void *message, json_t *json) {
    switch (type->form) {
    case WARREN_PROTOBUF_ONLY_FIELD:
        return read_field(walk, field_at(type, 0), message, json);
    case WARREN_PROTOBUF_VALUE:
        return read_dynamic_value(walk, type, message, json);
    case WARREN_PROTOBUF_ANY:
        return json_read_any(walk, type, message, json);
    case WARREN_PROTOBUF_TIMESTAMP:
        return json_read_timestamp(walk, type, message, json);
    case WARREN_PROTOBUF_DURATION:
        return json_read_duration(walk, type, message, json);
    case WARREN_PROTOBUF_FIELD_MASK:
        return json_read_field_mask(walk, type, message, json);
    default:
        return read_object(walk, type, message, json);
    }
}

bool json_read_message(struct walk *walk, message_type *type, void *message, json_t *json) {
    return walk_enter(walk) && walk_leave(walk, read_form(walk, type, message, json));
}
