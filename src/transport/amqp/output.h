/* The bytes that wait to be written. The loop's thread owns them. */
#ifndef TRANSPORT_AMQP_OUTPUT_H
#define TRANSPORT_AMQP_OUTPUT_H

#include "core/message.h"

/* An evbuffer whose last piece stays open, so that adding a frame only moves a pointer. */
struct output {
    struct evbuffer *buffer;
    uint8_t *start;
    size_t used;
    size_t capacity;
};

bool output_init(struct output *output);
void output_destroy(struct output *output);

/* Room for `size` bytes, which count only after output_advance. NULL without memory. */
uint8_t *output_room(struct output *output, size_t size);

static inline void output_advance(struct output *output, size_t size) {
    output->used += size;
}

/* These two are false without memory. A large part of a body is shared, not copied. */
bool output_add(struct output *output, const void *data, size_t size);
bool output_add_body(struct output *output, warren_message *message, size_t offset, size_t size);

size_t output_size(const struct output *output);

/* Borrowed: all that waits, for the writer to drain. */
struct evbuffer *output_collect(struct output *output);

#endif
