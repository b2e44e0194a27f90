/* Reads and writes AMQP frames: method, content header, body and heartbeat. No state. */
#include "transport/amqp/frame.h"

#include "core/error.h"
#include "core/limits.h"

static bool is_known_type(uint8_t type) {
    return type == AMQP_FRAME_METHOD || type == AMQP_FRAME_HEADER || type == AMQP_FRAME_BODY ||
           type == AMQP_FRAME_HEARTBEAT;
}

bool frame_read_end(struct cursor *input, warren_error *error) {
    return cursor_number(input, sizeof(uint8_t)) == AMQP_FRAME_END ||
           error_set(error, WARREN_UNREACHABLE, "a frame without its end mark");
}

enum frame_status frame_read(struct cursor *input, struct frame *frame, warren_error *error) {
    frame->missing = 0;
    if (input->left < FRAME_HEAD_SIZE)
        return FRAME_PARTIAL;
    struct cursor rest = *input;
    frame->type = (uint8_t)cursor_number(&rest, sizeof(uint8_t));
    frame->channel = (uint16_t)cursor_number(&rest, sizeof(uint16_t));
    const size_t size = cursor_number(&rest, sizeof(uint32_t));
    if (!is_known_type(frame->type)) {
        error_set(error, WARREN_UNREACHABLE, "a frame of unknown type %u", frame->type);
        return FRAME_MALFORMED;
    }
    /*
     * A header frame cannot be split, so RabbitMQ sends it whole even if it exceeds the negotiated
     * frame_max. That happens when the broker adds headers of its own, or when the message was
     * published over another protocol.
     */
    const size_t max_size = frame->type == AMQP_FRAME_HEADER ? LIMIT_BODY_SIZE : FRAME_MAX;
    if (size > max_size) {
        error_set(error, WARREN_UNREACHABLE, "a frame of %zu bytes; the limit is %zu", size,
                  max_size);
        return FRAME_MALFORMED;
    }
    frame->missing = size > rest.left ? size - rest.left : 0;
    frame->payload = cursor_take(&rest, size - frame->missing);
    if (!rest.left)
        return FRAME_PARTIAL;
    if (!frame_read_end(&rest, error))
        return FRAME_MALFORMED;
    *input = rest;
    return FRAME_WHOLE;
}

static void put_head(uint8_t *at, uint8_t type, uint16_t channel, size_t size) {
    at = put_number(at, type, sizeof type);
    at = put_number(at, channel, sizeof channel);
    put_number(at, size, sizeof(uint32_t));
}

size_t frame_wrap(uint8_t *buffer, uint8_t type, uint16_t channel, size_t size) {
    put_head(buffer, type, channel, size);
    buffer[FRAME_HEAD_SIZE + size] = AMQP_FRAME_END;
    return size + FRAME_OVERHEAD;
}

size_t frame_encode_method(uint8_t *buffer, size_t capacity, uint16_t channel,
                           amqp_method_number_t method, void *fields) {
    const amqp_bytes_t space = {
        .bytes = put_number(buffer + FRAME_HEAD_SIZE, method, sizeof method),
        .len = capacity - FRAME_OVERHEAD - sizeof method,
    };
    const int size = amqp_encode_method(method, fields, space);
    return size < 0 ? 0
                    : frame_wrap(buffer, AMQP_FRAME_METHOD, channel, sizeof method + (size_t)size);
}

bool frame_add_body(struct output *output, uint16_t channel, warren_message *message,
                    size_t frame_max) {
    static const uint8_t end = AMQP_FRAME_END;
    const size_t max_size = frame_max - FRAME_OVERHEAD;
    for (size_t offset = 0; offset < message->size; offset += max_size) {
        const size_t size = message->size - offset < max_size ? message->size - offset : max_size;
        uint8_t head[FRAME_HEAD_SIZE];
        put_head(head, AMQP_FRAME_BODY, channel, size);
        if (!output_add(output, head, sizeof head) ||
            !output_add_body(output, message, offset, size) ||
            !output_add(output, &end, sizeof end))
            return false;
    }
    return true;
}
