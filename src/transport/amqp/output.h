/* The buffer of bytes that wait to be written to a socket. The loop's thread owns it. */
#ifndef TRANSPORT_AMQP_OUTPUT_H
#define TRANSPORT_AMQP_OUTPUT_H

#include "core/message.h"

/* An evbuffer with space reserved at its end, so that adding a frame only advances `used`. */
struct output {
    struct evbuffer *buffer;
    uint8_t *start;
    size_t used;
    size_t capacity;
};

bool output_init(struct output *output);
void output_destroy(struct output *output);

/*
 * Returns space for `size` bytes, or NULL if out of memory. What is written there becomes output
 * only after output_advance.
 */
uint8_t *output_reserve(struct output *output, size_t size);

static inline void output_advance(struct output *output, size_t size) {
    output->used += size;
}

/* These two return false if out of memory. A large body is referenced instead of copied. */
bool output_add(struct output *output, const void *data, size_t size);
bool output_add_body(struct output *output, warren_message *message, size_t offset, size_t size);

size_t output_size(const struct output *output);

/* Commits the reserved space and returns all pending output. The caller drains it. */
struct evbuffer *output_collect(struct output *output);

#endif
