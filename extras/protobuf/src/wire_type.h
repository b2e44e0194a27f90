/* What the binary decoder and encoder share. No state. */
#ifndef PROTOBUF_WIRE_TYPE_H
#define PROTOBUF_WIRE_TYPE_H

#include "field.h"

enum wire_type { VARINT, FIXED_64, DELIMITED, GROUP_START, GROUP_END, FIXED_32 };

enum { WIRE_TYPE_BITS = 3, VARINT_BITS = 7, VARINT_CONTINUES = 0x80 };

static inline enum wire_type wire_type_of(struct typed_field field) {
    switch (field.layout->type) {
    case PROTOBUF_C_TYPE_SFIXED32:
    case PROTOBUF_C_TYPE_FIXED32:
    case PROTOBUF_C_TYPE_FLOAT:
        return FIXED_32;
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return FIXED_64;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return DELIMITED;
    default:
        return VARINT;
    }
}

#endif
