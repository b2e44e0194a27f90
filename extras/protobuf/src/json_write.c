/* Encodes a message as JSON. See walk.h for threads. */
#include "build.h"
#include "json.h"

#include <math.h>

static json_t *write_value(struct walk *walk, struct typed_field field, const void *value) {
    return field.info->type ? json_write_message(walk, field.info->type, value_message(value))
                            : json_write_scalar(walk, field, value);
}

static bool add_entry(struct walk *walk, json_t *object, message_type *type, const void *entry) {
    const struct typed_field field = field_at(type, ENTRY_VALUE);
    char buffer[KEY_TEXT_SIZE];
    json_t *value = write_value(walk, field, field_member(field, entry));
    return value && (json_object_set_new(object, entry_key_text(type, entry, buffer), value) == 0 ||
                     walk_lack_memory(walk));
}

static bool add_element(struct walk *walk, json_t *array, struct typed_field field,
                        const void *element) {
    json_t *value = write_value(walk, field, element);
    return value && (json_array_append_new(array, value) == 0 || walk_lack_memory(walk));
}

static json_t *write_field(struct walk *walk, struct typed_field field, const void *message) {
    if (!field_is_repeated(field))
        return write_value(walk, field, field_member(field, message));
    json_t *json = json_checked(walk, field_is_map(field) ? json_object() : json_array());
    for (size_t i = 0; json && i < field_count(field, message); i++) {
        const void *element = field_element(field, message, i);
        if (field_is_map(field) ? add_entry(walk, json, field.info->type, value_message(element))
                                : add_element(walk, json, field, element))
            continue;
        walk_failed_in_item(walk, field, message, i);
        json_decref(json);
        return NULL;
    }
    return json;
}

static json_t *write_object(struct walk *walk, message_type *type, const void *message) {
    json_t *object = json_checked(walk, json_object());
    for (size_t i = 0; object && i < type->descriptor->n_fields; i++) {
        const struct typed_field field = field_at(type, i);
        if (!field_is_set(field, message))
            continue;
        json_t *value = write_field(walk, field, message);
        if (value && (json_object_set_new(object, field.info->json_name, value) == 0 ||
                      walk_lack_memory(walk)))
            continue;
        walk_failed_in_field(walk, field.info->name);
        json_decref(object);
        return NULL;
    }
    return object;
}

/* A whole number has no point, so that JSON which passes through a Struct stays as it was. */
static json_t *write_dynamic_number(struct walk *walk, double number) {
    if (!isfinite(number)) {
        walk_fail(walk, "is not finite, which a google.protobuf.Value must be in JSON");
        return NULL;
    }
    const bool is_whole = number == trunc(number) && fabs(number) < LEAST_INEXACT_INTEGER &&
                          (number != 0 || !signbit(number));
    return json_checked(walk, is_whole ? json_integer((json_int_t)number) : json_real(number));
}

static json_t *write_dynamic_value(struct walk *walk, message_type *type, const void *message) {
    for (size_t i = 0; i < type->descriptor->n_fields; i++) {
        const struct typed_field field = field_at(type, i);
        if (field_is_set(field, message))
            return field_kind(field) == REAL
                       ? write_dynamic_number(walk, value_real(field, field_member(field, message)))
                       : write_field(walk, field, message);
    }
    return json_null();
}

static json_t *write_form(struct walk *walk, message_type *type, const void *message) {
    switch (type->form) {
    case WARREN_PROTOBUF_ONLY_FIELD:
        return write_field(walk, field_at(type, 0), message);
    case WARREN_PROTOBUF_VALUE:
        return write_dynamic_value(walk, type, message);
    case WARREN_PROTOBUF_ANY:
        return json_write_any(walk, type, message);
    case WARREN_PROTOBUF_TIMESTAMP:
        return json_write_timestamp(walk, type, message);
    case WARREN_PROTOBUF_DURATION:
        return json_write_duration(walk, type, message);
    case WARREN_PROTOBUF_FIELD_MASK:
        return json_write_field_mask(walk, type, message);
    default:
        return write_object(walk, type, message);
    }
}

json_t *json_write_message(struct walk *walk, message_type *type, const void *message) {
    /* Only the value of a map's entry can be NULL. */
    if (!(message = message ? message : build_message(walk, type)) || !walk_enter(walk))
        return NULL;
    json_t *json = write_form(walk, type, message);
    walk_leave(walk, json != NULL);
    return json;
}
