/* Checks a program's message. It fails by recording the cause in the walk. */
#ifndef PROTOBUF_PREPARE_H
#define PROTOBUF_PREPARE_H

#include "walk.h"

/* Checks a program's message, which may be NULL, and returns a shallow copy of it and of the
 * messages in it. The copies have their descriptors, so a program need not use protobuf-c's INIT
 * macros. */
ProtobufCMessage *prepare_message(struct walk *walk, message_type *type, const void *message);

#endif
