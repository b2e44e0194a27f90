/* The buffer of bytes that wait to be written to a socket. The loop's thread owns it. */
#include "transport/amqp/output.h"

#include "core/spool.h"

#include <event2/buffer.h>
#include <string.h>

/* With libevent's own header, a chunk is just under 16 KiB, which is also one TLS record. */
enum { CHUNK_SIZE = 16000, MIN_REFERENCED_SIZE = 8 << 10 };

/* Enough for the end of one body frame and the start of the next. */
enum { BETWEEN_FRAMES_SIZE = 64 };

bool output_init(struct output *output) {
    *output = (struct output){.buffer = evbuffer_new()};
    return output->buffer != NULL;
}

void output_destroy(struct output *output) {
    if (output->buffer)
        evbuffer_free(output->buffer);
}

struct evbuffer *output_collect(struct output *output) {
    struct evbuffer_iovec chunk = {.iov_base = output->start, .iov_len = output->used};
    if (output->used)
        evbuffer_commit_space(output->buffer, &chunk, 1);
    *output = (struct output){.buffer = output->buffer};
    return output->buffer;
}

static bool begin_chunk(struct output *output, size_t size) {
    struct evbuffer_iovec chunk;
    if (evbuffer_reserve_space(output_collect(output), (ev_ssize_t)size, &chunk, 1) != 1)
        return false;
    output->start = chunk.iov_base;
    output->capacity = chunk.iov_len;
    return true;
}

uint8_t *output_reserve(struct output *output, size_t size) {
    if (size > output->capacity - output->used &&
        !begin_chunk(output, size > CHUNK_SIZE ? size : CHUNK_SIZE))
        return NULL;
    return output->start + output->used;
}

bool output_add(struct output *output, const void *data, size_t size) {
    uint8_t *buffer = output_reserve(output, size);
    if (!buffer)
        return false;
    memcpy(buffer, data, size);
    output_advance(output, size);
    return true;
}

static void release_body(const void *data, size_t size, void *message) {
    spool_evict(message, data, size);
    warren_message_release(message);
}

bool output_add_body(struct output *output, warren_message *message, size_t offset, size_t size) {
    const char *part = message->body + offset;
    if (size < MIN_REFERENCED_SIZE && !spool_limit_of(message))
        return output_add(output, part, size);
    if (evbuffer_add_reference(output_collect(output), part, size, release_body, message) != 0)
        return false;
    warren_message_ref(message);
    /* A whole chunk for each frame of a large body would add up to an eighth of its size. */
    return offset + size == message->size || begin_chunk(output, BETWEEN_FRAMES_SIZE);
}

size_t output_size(const struct output *output) {
    return evbuffer_get_length(output->buffer) + output->used;
}
