/* The binary encoding of a message. Each function fails by recording the cause in the walk. */
#ifndef PROTOBUF_BINARY_H
#define PROTOBUF_BINARY_H

#include "walk.h"

/* Adds the fields in `bytes` to `message`. Its bytes fields and unknown fields point into those.
 * Call build_finish afterwards. */
bool binary_read(struct walk *walk, message_type *type, void *message, ProtobufCBinaryData bytes);

/* Checks a program's message, which may be NULL, and returns a shallow copy of it and of the
 * messages in it. The copies have their descriptors, so a program need not use protobuf-c's INIT
 * macros. */
ProtobufCMessage *binary_prepare(struct walk *walk, message_type *type, const void *message);

/* Encodes a program's message, in the walk's arena. */
bool binary_write(struct walk *walk, message_type *type, const void *message,
                  ProtobufCBinaryData *bytes);

#endif
