/* Reads the fields of a protobuf-c struct through its descriptor. No state. */
#include "field.h"

#include <inttypes.h>
#include <stdio.h>

enum value_kind field_kind(struct typed_field field) {
    switch (field.layout->type) {
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FIXED32:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
        return UNSIGNED;
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_DOUBLE:
        return REAL;
    case PROTOBUF_C_TYPE_BOOL:
        return BOOLEAN;
    case PROTOBUF_C_TYPE_ENUM:
        return ENUMERATED;
    case PROTOBUF_C_TYPE_STRING:
        return TEXT;
    case PROTOBUF_C_TYPE_BYTES:
        return BYTES;
    case PROTOBUF_C_TYPE_MESSAGE:
        return MESSAGE;
    default:
        return SIGNED;
    }
}

double value_real(struct typed_field field, const void *value) {
    return field.layout->type == PROTOBUF_C_TYPE_FLOAT ? *(const float *)value
                                                       : *(const double *)value;
}

const char *value_enum_name(struct typed_field field, const void *value) {
    const ProtobufCEnumDescriptor *values = field.layout->descriptor;
    const int number = (int)value_signed(field, value);
    /* protobuf-c's search overflows at the largest int. */
    const ProtobufCEnumValue *last = &values->values[values->n_values - 1];
    const ProtobufCEnumValue *found =
        last->value == number ? last : protobuf_c_enum_descriptor_get_value(values, number);
    return found ? found->name : NULL;
}

const char *entry_key_text(message_type *type, const void *entry, char buffer[KEY_TEXT_SIZE]) {
    const struct typed_field field = field_at(type, ENTRY_KEY);
    const void *key = field_member(field, entry);
    switch (field_kind(field)) {
    case TEXT:
        return value_text(key);
    case BOOLEAN:
        return value_signed(field, key) ? "true" : "false";
    case UNSIGNED:
        snprintf(buffer, KEY_TEXT_SIZE, "%" PRIu64, value_unsigned(field, key));
        return buffer;
    default:
        snprintf(buffer, KEY_TEXT_SIZE, "%" PRId64, value_signed(field, key));
        return buffer;
    }
}
