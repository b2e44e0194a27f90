/* The bytes that wait to be written. The loop's thread owns them. */
#include "transport/amqp/output.h"

#include <event2/buffer.h>
#include <string.h>

/* With libevent's own header a piece comes to just under 16 KiB, which is also one TLS record. */
enum { PIECE_SIZE = 16000, WORTH_SHARING = 8 << 10 };

bool output_init(struct output *output) {
    *output = (struct output){.buffer = evbuffer_new()};
    return output->buffer != NULL;
}

void output_destroy(struct output *output) {
    if (output->buffer)
        evbuffer_free(output->buffer);
}

struct evbuffer *output_collect(struct output *output) {
    struct evbuffer_iovec piece = {.iov_base = output->start, .iov_len = output->used};
    if (output->used)
        evbuffer_commit_space(output->buffer, &piece, 1);
    *output = (struct output){.buffer = output->buffer};
    return output->buffer;
}

uint8_t *output_room(struct output *output, size_t size) {
    if (size > output->capacity - output->used) {
        struct evbuffer_iovec piece;
        const size_t wanted = size > PIECE_SIZE ? size : PIECE_SIZE;
        if (evbuffer_reserve_space(output_collect(output), (ev_ssize_t)wanted, &piece, 1) != 1)
            return NULL;
        output->start = piece.iov_base;
        output->capacity = piece.iov_len;
    }
    return output->start + output->used;
}

bool output_add(struct output *output, const void *data, size_t size) {
    uint8_t *room = output_room(output, size);
    if (!room)
        return false;
    memcpy(room, data, size);
    output_advance(output, size);
    return true;
}

static void release_body(const void *data, size_t size, void *message) {
    warren_message_release(message);
}

bool output_add_body(struct output *output, warren_message *message, size_t offset, size_t size) {
    const char *part = message->body + offset;
    if (size < WORTH_SHARING)
        return output_add(output, part, size);
    if (evbuffer_add_reference(output_collect(output), part, size, release_body, message) != 0)
        return false;
    warren_message_ref(message);
    return true;
}

size_t output_size(const struct output *output) {
    return evbuffer_get_length(output->buffer) + output->used;
}
