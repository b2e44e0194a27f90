/* Typed services and messages from a .proto file, in the library warren-protobuf.
 *
 * Include the header that Warren's plugin for protoc writes, which includes this one. It declares
 * the typed functions, and typed.md lists them. They follow the conventions of api.h. */
#ifndef WARREN_PROTOBUF_H
#define WARREN_PROTOBUF_H

#include <protobuf-c/protobuf-c.h>
#include <warren/warren.h>

WARREN_BEGIN_API

/* Frees the result of a typed blocking call, with all that it points to. Every other message that
 * Warren decodes is borrowed. Never pass one to protobuf-c's own functions for freeing. */
void warren_protobuf_free(const void *result);

WARREN_END_API

#endif
