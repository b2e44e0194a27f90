/* AMQP's frames: the envelope around a method, a content header, a part of a body or a heartbeat.
 * No state. */
#ifndef TRANSPORT_AMQP_FRAME_H
#define TRANSPORT_AMQP_FRAME_H

#include "transport/amqp/codec.h"
#include "transport/amqp/output.h"

enum {
    FRAME_HEAD_SIZE = 7, /* Type, channel and the payload's size. */
    FRAME_OVERHEAD = FRAME_HEAD_SIZE + 1,
    FRAME_MAX = 128 << 10, /* With the envelope. RabbitMQ offers this much. */
};

struct frame {
    uint8_t type;
    uint16_t channel;
    struct cursor payload; /* Points into the input. */
};

enum frame_status { FRAME_WHOLE, FRAME_PARTIAL, FRAME_MALFORMED };

/* Moves `input` past its first frame if that is whole. */
enum frame_status frame_read(struct cursor *input, struct frame *frame, warren_error *error);

/* Puts the envelope around `size` bytes at `room + FRAME_HEAD_SIZE`. Returns the frame's size. */
size_t frame_wrap(uint8_t *room, uint8_t type, uint16_t channel, size_t size);

/* Encodes a method as a frame in `room`. Returns its size, or 0 if it does not fit. */
size_t frame_encode_method(uint8_t *room, size_t capacity, uint16_t channel,
                           amqp_method_number_t method, void *fields);

/* Adds a body as frames of at most `frame_max` bytes. False without memory. */
bool frame_add_body(struct output *output, uint16_t channel, warren_message *message,
                    size_t frame_max);

#endif
