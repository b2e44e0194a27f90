/* Reads the fields of a protobuf-c struct through its descriptor. No state. */
#ifndef PROTOBUF_FIELD_H
#define PROTOBUF_FIELD_H

#include <string.h>
#include <warren/protobuf_generated.h>

typedef const warren_protobuf_type message_type;

/* The two descriptions of one field. */
struct typed_field {
    const ProtobufCFieldDescriptor *layout;
    const warren_protobuf_field *info;
};

/* The fields of a map's entry, by index. */
enum { ENTRY_KEY, ENTRY_VALUE };

static inline struct typed_field field_at(message_type *type, size_t index) {
    return (struct typed_field){&type->descriptor->fields[index], &type->fields[index]};
}

static inline bool field_is_repeated(struct typed_field field) {
    return field.layout->label == PROTOBUF_C_LABEL_REPEATED;
}

static inline bool field_is_in_oneof(struct typed_field field) {
    return field.layout->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
}

static inline bool field_is_map(struct typed_field field) {
    return field.info->type && field.info->type->form == WARREN_PROTOBUF_MAP_ENTRY;
}

/* Whether it can tell "not set" from its default value. */
static inline bool field_has_presence(struct typed_field field) {
    return field.layout->label == PROTOBUF_C_LABEL_OPTIONAL || field_is_in_oneof(field) ||
           (field.info->type && !field_is_repeated(field));
}

/* Its member of the struct. As with strchr, it may be changed if `message` may. */
static inline void *field_member(struct typed_field field, const void *message) {
    return (char *)message + field.layout->offset;
}

/* Its other member: the count, the oneof's case, or the has_ flag. */
static inline void *field_quantifier(struct typed_field field, const void *message) {
    return (char *)message + field.layout->quantifier_offset;
}

/* The size of its member, or of one element if it is repeated. */
static inline size_t field_value_size(struct typed_field field) {
    switch (field.layout->type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    default:
        return sizeof(uint32_t);
    }
}

/* These two are for a repeated field. */
static inline size_t field_count(struct typed_field field, const void *message) {
    return *(const size_t *)field_quantifier(field, message);
}

static inline void *field_element(struct typed_field field, const void *message, size_t index) {
    return *(char **)field_member(field, message) + index * field_value_size(field);
}

/* ---- One value: a member or an element ---- */

/* The types that differ only on the wire are one kind. */
enum value_kind { SIGNED, UNSIGNED, REAL, BOOLEAN, ENUMERATED, TEXT, BYTES, MESSAGE };

enum value_kind field_kind(struct typed_field field);

static inline uint64_t value_unsigned(struct typed_field field, const void *value) {
    uint64_t bits = 0;
    uint32_t low = 0;
    if (field_value_size(field) == sizeof bits)
        memcpy(&bits, value, sizeof bits);
    else
        memcpy(&low, value, sizeof low);
    return bits | low;
}

/* Also of an enum or a bool. */
static inline int64_t value_signed(struct typed_field field, const void *value) {
    const uint64_t bits = value_unsigned(field, value);
    return field_value_size(field) == sizeof bits ? (int64_t)bits : (int32_t)bits;
}

double value_real(struct typed_field field, const void *value);

/* Returns the name of an enum's value, or NULL. */
const char *value_enum_name(struct typed_field field, const void *value);

static inline const char *value_text(const void *value) {
    const char *text = *(const char *const *)value;
    return text ? text : "";
}

static inline void *value_message(const void *value) {
    return *(void *const *)value;
}

/* Stores the low bits of a number, as many as the field has. */
static inline void value_set_bits(struct typed_field field, void *value, uint64_t bits) {
    const uint32_t low = (uint32_t)bits;
    if (field_value_size(field) == sizeof bits)
        memcpy(value, &bits, sizeof bits);
    else
        memcpy(value, &low, sizeof low);
}

static inline bool value_is_zero(struct typed_field field, const void *value) {
    if (field.layout->type == PROTOBUF_C_TYPE_STRING)
        return !*value_text(value);
    if (field.layout->type == PROTOBUF_C_TYPE_BYTES)
        return ((const ProtobufCBinaryData *)value)->len == 0;
    return value_unsigned(field, value) == 0;
}

/* Whether the field is sent: it is set, or it has no presence and is not zero or empty. */
static inline bool field_is_set(struct typed_field field, const void *message) {
    const void *member = field_member(field, message);
    if (field_is_repeated(field))
        return field_count(field, message) > 0;
    if (field_is_in_oneof(field))
        return *(const uint32_t *)field_quantifier(field, message) == field.layout->id;
    if (field.info->type)
        return value_message(member) != NULL;
    if (field.layout->label != PROTOBUF_C_LABEL_OPTIONAL)
        return field.layout->label == PROTOBUF_C_LABEL_REQUIRED || !value_is_zero(field, member);
    if (field.layout->type != PROTOBUF_C_TYPE_STRING)
        return *(const protobuf_c_boolean *)field_quantifier(field, message);
    const char *text = *(const char *const *)member;
    return text && text != field.layout->default_value;
}

enum { KEY_TEXT_SIZE = sizeof "-9223372036854775808" };

/* Returns the key of a map's entry as JSON writes it, in `buffer` unless it is a string. */
const char *entry_key_text(message_type *type, const void *entry, char buffer[KEY_TEXT_SIZE]);

#endif
