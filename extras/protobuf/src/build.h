/* Fills in protobuf-c structs, in a walk's arena. Both decoders use it. Each function returns NULL
 * or false after it has recorded a failure in the walk. */
#ifndef PROTOBUF_BUILD_H
#define PROTOBUF_BUILD_H

#include "walk.h"

/* The most memory for the message that is decoded from `size` bytes. Two of those can make a whole
 * struct, so a limit on bodies is not enough. */
static inline size_t build_limit(size_t size) {
    enum { BASE = 16 << 20, PER_BYTE = 32 };
    return BASE + size * PER_BYTE;
}

/* Returns a message with no field set. */
void *build_message(struct walk *walk, message_type *type);

/* Returns where the field's next value goes: a new element, or its member, which now counts as set.
 * A message is NULL there, unless the field has one already. */
void *build_value(struct walk *walk, struct typed_field field, void *message);

/* Adds `count` elements to a repeated field, and returns the first. */
void *build_elements(struct walk *walk, struct typed_field field, void *message, size_t count);

ProtobufCMessageUnknownField *build_unknown_field(struct walk *walk, ProtobufCMessage *message);

/* Stores a copy of a string. It must be UTF-8, and a C string must be able to hold it. */
bool build_text(struct walk *walk, void *value, const void *data, size_t size);

/* Call it after the last field. In each map it leaves only the last entry with each key, and gives
 * an empty message to an entry that has none. */
bool build_finish(struct walk *walk);

#endif
