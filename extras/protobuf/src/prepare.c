/* Checks a program's message. See walk.h for threads. */
#include "prepare.h"

#include "build.h"

#include <unistr.h>

static void *copy_of(struct walk *walk, const void *data, size_t size) {
    void *copy = walk_allocate(walk, size);
    return copy ? memcpy(copy, data, size) : NULL;
}

static bool prepare_value(struct walk *walk, struct typed_field field, void *value) {
    if (field.layout->type == PROTOBUF_C_TYPE_BYTES) {
        const ProtobufCBinaryData *bytes = value;
        return bytes->data || !bytes->len || walk_fail(walk, "has a length, but its data is NULL");
    }
    void **pointer = value;
    if (!*pointer)
        return walk_fail(walk, "is NULL");
    if (field.info->type)
        return (*pointer = prepare_message(walk, field.info->type, *pointer)) != NULL;
    return !u8_check(*pointer, strlen(*pointer)) || walk_fail(walk, "is not valid UTF-8");
}

static bool holds_pointers(struct typed_field field) {
    return field.info->type || field.layout->type == PROTOBUF_C_TYPE_STRING ||
           field.layout->type == PROTOBUF_C_TYPE_BYTES;
}

static bool prepare_elements(struct walk *walk, struct typed_field field, void *copy) {
    const size_t count = field_count(field, copy);
    void **array = field_member(field, copy);
    if (!*array)
        return walk_fail(walk, "has a count of %zu, but is NULL", count);
    if (field.info->type && !(*array = copy_of(walk, *array, count * sizeof(void *))))
        return false;
    for (size_t i = 0; holds_pointers(field) && i < count; i++)
        if (!prepare_value(walk, field, field_element(field, copy, i)))
            return walk_failed_in_element(walk, i);
    return true;
}

static bool prepare_field(struct walk *walk, struct typed_field field, void *copy) {
    if (field.info->type && field.layout->label == PROTOBUF_C_LABEL_REQUIRED)
        return prepare_value(walk, field, field_member(field, copy));
    if (!field_is_set(field, copy))
        return true;
    if (field_is_repeated(field))
        return prepare_elements(walk, field, copy);
    void *member = field_member(field, copy);
    if (field.layout->type == PROTOBUF_C_TYPE_STRING)
        *(const char **)member = value_text(member);
    return !holds_pointers(field) || prepare_value(walk, field, member);
}

static bool prepare_fields(struct walk *walk, message_type *type, void *copy) {
    for (size_t i = 0; i < type->descriptor->n_fields; i++)
        if (!prepare_field(walk, field_at(type, i), copy))
            return walk_failed_in_field(walk, type->fields[i].name);
    return true;
}

ProtobufCMessage *prepare_message(struct walk *walk, message_type *type, const void *message) {
    ProtobufCMessage *copy = message ? copy_of(walk, message, type->descriptor->sizeof_message)
                                     : build_message(walk, type);
    if (!copy)
        return NULL;
    copy->descriptor = type->descriptor;
    return walk_enter(walk) && walk_leave(walk, prepare_fields(walk, type, copy)) ? copy : NULL;
}
