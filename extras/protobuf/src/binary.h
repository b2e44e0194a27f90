/* The binary encoding of a message. Each function fails by recording the cause in the walk. */
#ifndef PROTOBUF_BINARY_H
#define PROTOBUF_BINARY_H

#include "walk.h"

/* Adds the fields in `bytes` to `message`. Its bytes fields and unknown fields point into those.
 * Call build_finish afterwards. */
bool binary_read(struct walk *walk, message_type *type, void *message, ProtobufCBinaryData bytes);

/* Encodes a program's message, which may be NULL, in the walk's arena. It refuses what
 * prepare_message does. */
bool binary_write(struct walk *walk, message_type *type, const void *message,
                  ProtobufCBinaryData *bytes);

#endif
