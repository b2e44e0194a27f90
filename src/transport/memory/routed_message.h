/*
 * A message together with the route that it was published on. Both are reference-counted, and any
 * thread may hold them.
 */
#ifndef TRANSPORT_MEMORY_ROUTED_MESSAGE_H
#define TRANSPORT_MEMORY_ROUTED_MESSAGE_H

#include "transport/transport.h"

/* A label is a reference-counted copy of a route, shared by the messages on that route. */
struct mem_label {
    struct refcount refs;
    struct route route;
    warren_message *more_keys; /* NULL, or a message whose CC and BCC headers add routing keys. */
    char text[];
};

struct mem_routed_message {
    warren_message *message;
    struct mem_label *label;
};

/* Takes its own reference to `more_keys`. Returns NULL if out of memory. */
struct mem_label *mem_label_new(struct route route, warren_message *more_keys);

enum { MEM_RECENT_LABELS = 256 };

/* A cache of recently used labels. One thread uses it at a time. */
struct mem_labels {
    struct mem_label *last;
    struct mem_label *recent[MEM_RECENT_LABELS];
};

/* Returns a label that is borrowed until the next call, or NULL if out of memory. */
struct mem_label *mem_labels_get(struct mem_labels *labels, struct route route);
void mem_labels_free(struct mem_labels *labels);

struct mem_routed_message mem_routed_message_ref(struct mem_routed_message routed);

/* Either part may be NULL. */
void mem_routed_message_release(struct mem_routed_message routed);

/* Returns a sealed copy with one more header and the same body, or NULL if out of memory. */
warren_message *mem_message_with_header(warren_message *message, const char *name, int64_t value);

#endif
