/* The message types that the program has linked. Safe on any thread. */
#ifndef PROTOBUF_REGISTRY_H
#define PROTOBUF_REGISTRY_H

#include "field.h"

/* Returns the type with this full name, such as "shop.Order", or NULL. If the program has linked
 * several versions of it, that is the one with the most fields. */
message_type *registry_find(const char *name);

#endif
