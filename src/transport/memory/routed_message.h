/* A message with the route that it was sent on. Both are shared by reference among all threads. */
#ifndef TRANSPORT_MEMORY_ROUTED_MESSAGE_H
#define TRANSPORT_MEMORY_ROUTED_MESSAGE_H

#include "transport/transport.h"

/* One copy of a route serves all the messages that take it. */
struct mem_label {
    struct refcount refs;
    struct route route;
    char text[];
};

struct mem_routed_message {
    warren_message *message;
    struct mem_label *label;
};

enum { MEM_RECENT_LABELS = 256 };

/* The routes that one thread used lately. */
struct mem_labels {
    struct mem_label *last;
    struct mem_label *recent[MEM_RECENT_LABELS];
};

/* Borrowed until the next call. NULL without memory. */
struct mem_label *mem_labels_get(struct mem_labels *labels, struct route route);
void mem_labels_free(struct mem_labels *labels);

struct mem_routed_message mem_routed_message_ref(struct mem_routed_message routed);

/* Either part may be NULL. */
void mem_routed_message_release(struct mem_routed_message routed);

/* New and sealed: `message` with one more header, sharing its body. NULL without memory. */
warren_message *mem_message_with_header(warren_message *message, const char *name, int64_t value);

#endif
