/* Reads and writes AMQP frames: method, content header, body and heartbeat. No state. */
#ifndef TRANSPORT_AMQP_FRAME_H
#define TRANSPORT_AMQP_FRAME_H

#include "transport/amqp/codec.h"
#include "transport/amqp/output.h"

enum {
    FRAME_HEAD_SIZE = 7, /* Type, channel and the payload's size. */
    FRAME_OVERHEAD = FRAME_HEAD_SIZE + 1,
    FRAME_MAX = 128 << 10, /* Includes the overhead. This is RabbitMQ's default frame_max. */
};

struct frame {
    uint8_t type;
    uint16_t channel;
    struct cursor payload; /* Points into the input. */
    size_t
        missing; /* Of the payload of a partial frame. If it is 0, the other fields may be unset. */
};

enum frame_status { FRAME_WHOLE, FRAME_PARTIAL, FRAME_MALFORMED };

/* Reads the first frame of `input`. Advances `input` only if the result is FRAME_WHOLE. */
enum frame_status frame_read(struct cursor *input, struct frame *frame, warren_error *error);

/* Reads the byte that follows a payload. */
bool frame_read_end(struct cursor *input, warren_error *error);

/*
 * Writes the frame header and end byte around a payload of `size` bytes that is already at `buffer
 * + FRAME_HEAD_SIZE`. Returns the frame's size.
 */
size_t frame_wrap(uint8_t *buffer, uint8_t type, uint16_t channel, size_t size);

/* Encodes a method frame into `buffer`. Returns its size, or 0 if it does not fit. */
size_t frame_encode_method(uint8_t *buffer, size_t capacity, uint16_t channel,
                           amqp_method_number_t method, void *fields);

/* Appends the body as frames of at most `frame_max` bytes. Returns false if out of memory. */
bool frame_add_body(struct output *output, uint16_t channel, warren_message *message,
                    size_t frame_max);

#endif
