/* Checks a program's message, and has protobuf-c encode it. See walk.h for threads. */
#include "binary.h"
#include "build.h"

#include <endian.h>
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
        return (*pointer = binary_prepare(walk, field.info->type, *pointer)) != NULL;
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

/* protobuf-c takes -0.0 for the default and leaves it out. It does send an unknown field. */
static bool keep_negative_zero(struct walk *walk, struct typed_field field,
                               ProtobufCMessage *copy) {
    const void *member = field_member(field, copy);
    if (field.layout->label != PROTOBUF_C_LABEL_NONE || field_kind(field) != REAL ||
        value_real(field, member) != 0)
        return true;
    const size_t size = field_value_size(field);
    const uint64_t bits = htole64(value_unsigned(field, member));
    ProtobufCMessageUnknownField *fields =
        walk_allocate(walk, (copy->n_unknown_fields + 1) * sizeof *fields);
    uint8_t *data = fields ? copy_of(walk, &bits, size) : NULL;
    if (!data)
        return false;
    for (size_t i = 0; i < copy->n_unknown_fields; i++)
        fields[i] = copy->unknown_fields[i];
    fields[copy->n_unknown_fields++] = (ProtobufCMessageUnknownField){
        field.layout->id,
        size == sizeof bits ? PROTOBUF_C_WIRE_TYPE_64BIT : PROTOBUF_C_WIRE_TYPE_32BIT, size, data};
    copy->unknown_fields = fields;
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
    return holds_pointers(field) ? prepare_value(walk, field, member)
                                 : keep_negative_zero(walk, field, copy);
}

static bool prepare_fields(struct walk *walk, message_type *type, void *copy) {
    for (size_t i = 0; i < type->descriptor->n_fields; i++)
        if (!prepare_field(walk, field_at(type, i), copy))
            return walk_failed_in_field(walk, type->fields[i].name);
    return true;
}

ProtobufCMessage *binary_prepare(struct walk *walk, message_type *type, const void *message) {
    ProtobufCMessage *copy = message ? copy_of(walk, message, type->descriptor->sizeof_message)
                                     : build_message(walk, type);
    if (!copy)
        return NULL;
    copy->descriptor = type->descriptor;
    return walk_enter(walk) && walk_leave(walk, prepare_fields(walk, type, copy)) ? copy : NULL;
}

bool binary_write(struct walk *walk, message_type *type, const void *message,
                  ProtobufCBinaryData *bytes) {
    const ProtobufCMessage *prepared = binary_prepare(walk, type, message);
    bytes->data =
        prepared ? walk_allocate(walk, protobuf_c_message_get_packed_size(prepared)) : NULL;
    bytes->len = bytes->data ? protobuf_c_message_pack(prepared, bytes->data) : 0;
    return bytes->data != NULL;
}
