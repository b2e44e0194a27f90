/* Encodes a program's message as binary protobuf. See walk.h for threads.
 *
 * It writes from the end to the front, so that the length of a nested message is known when it is
 * needed. That takes one pass, where protobuf-c needs a checked copy and two more. */
#include "binary.h"
#include "build.h"
#include "prepare.h"
#include "wire_type.h"

#include <endian.h>
#include <unistr.h>

enum { SPARE_CAPACITY = 256, MOST_VARINT_SIZE = 10, MOST_HEAD_SIZE = 2 * MOST_VARINT_SIZE };

/* What is written lies from `front` to `end`. */
struct output {
    struct walk *walk;
    uint8_t *start;
    uint8_t *front;
    uint8_t *end;
};

static size_t size_of(const struct output *output) {
    return (size_t)(output->end - output->front);
}

__attribute__((cold)) static bool grow(struct output *output, size_t added) {
    const size_t size = size_of(output);
    /* An absurd length must fail at the arena's limit, and not wrap around. */
    const size_t capacity = added < SIZE_MAX / 2 ? 2 * size + added + SPARE_CAPACITY : SIZE_MAX / 2;
    uint8_t *start = walk_allocate(output->walk, capacity);
    if (!start)
        return false;
    output->front = memcpy(start + capacity - size, output->front, size);
    output->start = start;
    output->end = start + capacity;
    return true;
}

/* Makes room for `size` bytes, a tag and a length. */
static inline bool reserve(struct output *output, size_t size) {
    const size_t room = (size_t)(output->front - output->start);
    return (room >= MOST_HEAD_SIZE && room - MOST_HEAD_SIZE >= size) || grow(output, size);
}

/* ---- Into reserved room ---- */

static inline void put_varint(struct output *output, uint64_t number) {
    if (number < VARINT_CONTINUES) {
        *--output->front = (uint8_t)number;
        return;
    }
    const size_t bits = sizeof(long long) * CHAR_BIT - (size_t)__builtin_clzll(number);
    uint8_t *at = output->front -= (bits + VARINT_BITS - 1) / VARINT_BITS;
    for (; number >= VARINT_CONTINUES; number >>= VARINT_BITS)
        *at++ = (uint8_t)(number | VARINT_CONTINUES);
    *at = (uint8_t)number;
}

static inline void put_bytes(struct output *output, const void *data, size_t size) {
    if (size)
        memcpy(output->front -= size, data, size);
}

static inline void put_tag(struct output *output, uint32_t number, unsigned wire_type) {
    put_varint(output, (uint64_t)number << WIRE_TYPE_BITS | wire_type);
}

static inline void put_scalar(struct output *output, struct typed_field field, const void *value) {
    const int64_t number = value_signed(field, value);
    switch (field.layout->type) {
    case PROTOBUF_C_TYPE_BOOL:
        put_varint(output, number != 0);
        break;
    case PROTOBUF_C_TYPE_UINT32:
        put_varint(output, (uint32_t)number);
        break;
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SINT64:
        put_varint(output, (uint64_t)number << 1 ^ -(uint64_t)(number < 0)); /* ZigZag */
        break;
    default:
        if (wire_type_of(field) == VARINT)
            put_varint(output, (uint64_t)number);
        else
            put_bytes(output, &(uint64_t){htole64((uint64_t)number)}, field_value_size(field));
    }
}

/* ---- These return false for an invalid message without saying why ---- */

static bool write_message(struct output *output, message_type *type, const void *message);

static inline bool write_delimited(struct output *output, const void *data, size_t size) {
    if ((size && !data) || !reserve(output, size))
        return false;
    put_bytes(output, data, size);
    put_varint(output, size);
    return true;
}

static inline bool write_text(struct output *output, const char *text) {
    const size_t size = strlen(text);
    return (text_is_short_ascii(text, size) || !u8_check((const uint8_t *)text, size)) &&
           write_delimited(output, text, size);
}

/* The length of what was written since the output had `earlier_size`. */
static inline bool write_length(struct output *output, size_t earlier_size) {
    if (!reserve(output, 0))
        return false;
    put_varint(output, size_of(output) - earlier_size);
    return true;
}

static inline bool write_scalar(struct output *output, struct typed_field field,
                                const void *value) {
    if (!reserve(output, 0))
        return false;
    put_scalar(output, field, value);
    return true;
}

/* With its tag. */
static inline bool write_value(struct output *output, struct typed_field field, const void *value) {
    const ProtobufCBinaryData *bytes = value;
    const size_t earlier_size = size_of(output);
    bool is_written = false;
    if (field.layout->type == PROTOBUF_C_TYPE_STRING)
        is_written = write_text(output, value_text(value));
    else if (field.layout->type == PROTOBUF_C_TYPE_BYTES)
        is_written = write_delimited(output, bytes->data, bytes->len);
    else if (field.layout->type == PROTOBUF_C_TYPE_MESSAGE)
        is_written = value_message(value) &&
                     write_message(output, field.info->type, value_message(value)) &&
                     write_length(output, earlier_size);
    else
        is_written = write_scalar(output, field, value);
    if (is_written)
        put_tag(output, field.layout->id, wire_type_of(field));
    return is_written;
}

static bool write_packed(struct output *output, struct typed_field field, const void *message) {
    const size_t earlier_size = size_of(output);
    for (size_t i = field_count(field, message); i-- > 0;)
        if (!write_scalar(output, field, field_element(field, message, i)))
            return false;
    if (!write_length(output, earlier_size))
        return false;
    put_tag(output, field.layout->id, DELIMITED);
    return true;
}

static bool write_elements(struct output *output, struct typed_field field, const void *message) {
    if (!value_message(field_member(field, message)))
        return false;
    if (field.layout->flags & PROTOBUF_C_FIELD_FLAG_PACKED)
        return write_packed(output, field, message);
    for (size_t i = field_count(field, message); i-- > 0;) {
        const void *element = field_element(field, message, i);
        if ((field.layout->type == PROTOBUF_C_TYPE_STRING && !*(const char *const *)element) ||
            !write_value(output, field, element))
            return false;
    }
    return true;
}

static bool write_fields(struct output *output, message_type *type,
                         const ProtobufCMessage *message) {
    for (size_t i = message->n_unknown_fields; i-- > 0;) {
        const ProtobufCMessageUnknownField *unknown = &message->unknown_fields[i];
        if (!reserve(output, unknown->len))
            return false;
        put_bytes(output, unknown->data, unknown->len);
        put_tag(output, unknown->tag, unknown->wire_type);
    }
    for (size_t i = type->descriptor->n_fields; i-- > 0;) {
        const struct typed_field field = field_at(type, i);
        if (field.layout->label != PROTOBUF_C_LABEL_REQUIRED && !field_is_set(field, message))
            continue;
        if (!(field_is_repeated(field) ? write_elements(output, field, message)
                                       : write_value(output, field, field_member(field, message))))
            return false;
    }
    return true;
}

static bool write_message(struct output *output, message_type *type, const void *message) {
    return walk_enter(output->walk) &&
           walk_leave(output->walk, write_fields(output, type, message));
}

bool binary_write(struct walk *walk, message_type *type, const void *message,
                  ProtobufCBinaryData *bytes) {
    const unsigned depth = walk->depth;
    if (!message && !(message = build_message(walk, type)))
        return false;
    /* It starts in the room that the arena has left, and takes only what it has used of that. */
    struct limited_arena *arena = walk->arena;
    struct output output = {walk, (uint8_t *)arena->next, (uint8_t *)arena->end,
                            (uint8_t *)arena->end};
    const uint8_t *const first_start = output.start;
    if (write_message(&output, type, message)) {
        if (output.start == first_start)
            arena->end = (char *)output.front;
        *bytes = (ProtobufCBinaryData){size_of(&output), output.front};
        return true;
    }
    /* This names the first invalid field. If it finds none, the failure to allocate stands. */
    walk->depth = depth;
    prepare_message(walk, type, message);
    return false;
}
