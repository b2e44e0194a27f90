/* Decodes binary protobuf, which is untrusted input. See walk.h for threads.
 *
 * protobuf-c's own decoder cannot be given such input. It recurses without a limit, and it takes
 * quadratic time and loses fields when a message field occurs twice. It also cuts a string at a
 * zero byte, accepts any bytes as UTF-8, and does not say where it failed. */
#include "binary.h"
#include "build.h"
#include "wire_type.h"

#include <endian.h>
#include <inttypes.h>

struct input {
    const uint8_t *next;
    const uint8_t *end;
};

struct tag {
    uint32_t number;
    enum wire_type wire_type;
};

static bool is_cut_short(struct walk *walk) {
    return walk_fail(walk, "is malformed protobuf: it ends in the middle of a value");
}

static inline bool read_varint(struct walk *walk, struct input *input, uint64_t *number) {
    if (input->next != input->end && !(*input->next & VARINT_CONTINUES)) {
        *number = *input->next++;
        return true;
    }
    *number = 0;
    for (unsigned shift = 0; shift < sizeof *number * CHAR_BIT; shift += VARINT_BITS) {
        if (input->next == input->end)
            return is_cut_short(walk);
        const uint8_t byte = *input->next++;
        *number |= (uint64_t)(byte & (VARINT_CONTINUES - 1)) << shift;
        if (!(byte & VARINT_CONTINUES))
            return true;
    }
    return walk_fail(walk, "is malformed protobuf: a number has over ten bytes");
}

static inline bool take(struct walk *walk, struct input *input, uint64_t size, struct input *part) {
    *part = (struct input){input->next, input->next};
    if (size > (size_t)(input->end - input->next))
        return is_cut_short(walk);
    part->end = input->next += size;
    return true;
}

static inline bool read_delimited(struct walk *walk, struct input *input, struct input *part) {
    uint64_t size = 0;
    return read_varint(walk, input, &size) && take(walk, input, size, part);
}

static inline bool read_number(struct walk *walk, struct input *input, enum wire_type wire_type,
                               uint64_t *bits) {
    if (wire_type == VARINT)
        return read_varint(walk, input, bits);
    const size_t size = wire_type == FIXED_64 ? sizeof(uint64_t) : sizeof(uint32_t);
    struct input part;
    uint64_t little_endian = 0;
    if (!take(walk, input, size, &part))
        return false;
    memcpy(&little_endian, part.next, size);
    *bits = le64toh(little_endian);
    return true;
}

static inline bool read_tag(struct walk *walk, struct input *input, struct tag *tag) {
    uint64_t bits = 0;
    if (!read_varint(walk, input, &bits))
        return false;
    *tag = (struct tag){(uint32_t)(bits >> WIRE_TYPE_BITS), bits & ((1 << WIRE_TYPE_BITS) - 1)};
    return (tag->number && bits <= UINT32_MAX && tag->wire_type <= FIXED_32) ||
           walk_fail(walk, "is malformed protobuf: %" PRIu64 " is not a field's tag", bits);
}

/* ---- Fields that the type does not have ---- */

static bool skip_value(struct walk *walk, struct input *input, struct tag tag);

static bool skip_group(struct walk *walk, struct input *input, uint32_t number) {
    for (struct tag tag = {0}; read_tag(walk, input, &tag);) {
        if (tag.wire_type == GROUP_END && tag.number == number)
            return true;
        if (!skip_value(walk, input, tag))
            break;
    }
    return false;
}

static bool skip_value(struct walk *walk, struct input *input, struct tag tag) {
    struct input part;
    uint64_t bits = 0;
    switch (tag.wire_type) {
    case DELIMITED:
        return read_delimited(walk, input, &part);
    case GROUP_START:
        return walk_enter(walk) && walk_leave(walk, skip_group(walk, input, tag.number));
    case GROUP_END:
        return walk_fail(walk, "is malformed protobuf: a group ends that has not begun");
    default:
        return read_number(walk, input, tag.wire_type, &bits);
    }
}

/* They are kept, so that a program which passes the message on loses nothing of a newer version. */
static bool keep_unknown(struct walk *walk, struct input *input, struct tag tag, void *message) {
    const uint8_t *start = input->next;
    ProtobufCMessageUnknownField *field =
        skip_value(walk, input, tag) ? build_unknown_field(walk, message) : NULL;
    if (field)
        *field = (ProtobufCMessageUnknownField){tag.number, (ProtobufCWireType)tag.wire_type,
                                                (size_t)(input->next - start), (uint8_t *)start};
    return field != NULL;
}

/* ---- Values ---- */

static inline bool read_scalar(struct walk *walk, struct input *input, struct typed_field field,
                               void *value) {
    const ProtobufCType type = field.layout->type;
    uint64_t bits = 0;
    if (!read_number(walk, input, wire_type_of(field), &bits))
        return false;
    if (type == PROTOBUF_C_TYPE_SINT32)
        bits = (uint32_t)bits;
    if (type == PROTOBUF_C_TYPE_SINT32 || type == PROTOBUF_C_TYPE_SINT64)
        bits = bits >> 1 ^ -(bits & 1); /* ZigZag */
    value_set_bits(field, value, type == PROTOBUF_C_TYPE_BOOL ? bits != 0 : bits);
    return true;
}

static bool read_value(struct walk *walk, struct input *input, struct typed_field field,
                       void *value) {
    if (wire_type_of(field) != DELIMITED)
        return read_scalar(walk, input, field, value);
    struct input part;
    if (!read_delimited(walk, input, &part))
        return false;
    const ProtobufCBinaryData bytes = {(size_t)(part.end - part.next), (uint8_t *)part.next};
    if (field.layout->type == PROTOBUF_C_TYPE_STRING)
        return build_text(walk, value, bytes.data, bytes.len);
    if (field.layout->type == PROTOBUF_C_TYPE_BYTES) {
        *(ProtobufCBinaryData *)value = bytes;
        return true;
    }
    /* A message that occurs again is merged into the first. */
    void **message = value;
    return (*message || (*message = build_message(walk, field.info->type))) &&
           binary_read(walk, field.info->type, *message, bytes);
}

static size_t count_packed(struct input part, struct typed_field field) {
    if (wire_type_of(field) != VARINT)
        return (size_t)(part.end - part.next) / field_value_size(field);
    size_t count = 0;
    for (; part.next < part.end; part.next++)
        count += !(*part.next & VARINT_CONTINUES);
    return count;
}

static bool read_packed(struct walk *walk, struct input *input, struct typed_field field,
                        void *message) {
    struct input part;
    if (!read_delimited(walk, input, &part))
        return false;
    const size_t count = count_packed(part, field);
    char *elements = count ? build_elements(walk, field, message, count) : NULL;
    for (size_t i = 0; i < count; i++)
        if (!elements || !read_scalar(walk, &part, field, elements + i * field_value_size(field)))
            return false;
    return part.next == part.end || is_cut_short(walk);
}

static bool read_field(struct walk *walk, struct input *input, enum wire_type wire_type,
                       struct typed_field field, void *message) {
    if (wire_type != wire_type_of(field))
        return wire_type == DELIMITED && field_is_repeated(field)
                   ? read_packed(walk, input, field, message)
                   : walk_fail(walk,
                               "(field %" PRIu32 ") has the wire type %d, where its type has %d",
                               field.layout->id, wire_type, wire_type_of(field));
    void *value = build_value(walk, field, message);
    return value && (read_value(walk, input, field, value) ||
                     (field_is_repeated(field) &&
                      walk_failed_in_item(walk, field, message, field_count(field, message) - 1)));
}

/* Most messages have no gaps in their field numbers. */
static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *descriptor,
                                                  uint32_t number) {
    return number <= descriptor->n_fields && descriptor->fields[number - 1].id == number
               ? &descriptor->fields[number - 1]
               : protobuf_c_message_descriptor_get_field(descriptor, number);
}

static bool read_fields(struct walk *walk, message_type *type, void *message, struct input input) {
    const ProtobufCMessageDescriptor *descriptor = type->descriptor;
    while (input.next < input.end) {
        struct tag tag;
        if (!read_tag(walk, &input, &tag))
            return false;
        const ProtobufCFieldDescriptor *layout = find_field(descriptor, tag.number);
        if (!layout) {
            if (!keep_unknown(walk, &input, tag, message))
                return false;
            continue;
        }
        const struct typed_field field = field_at(type, (size_t)(layout - descriptor->fields));
        if (!read_field(walk, &input, tag.wire_type, field, message))
            return walk_failed_in_member(walk, type, field);
    }
    return true;
}

bool binary_read(struct walk *walk, message_type *type, void *message, ProtobufCBinaryData bytes) {
    return walk_enter(walk) &&
           walk_leave(walk, !bytes.len ||
                                read_fields(walk, type, message,
                                            (struct input){bytes.data, bytes.data + bytes.len}));
}
