/* Reads, and can rewrite, the AMQP frames that pass the proxy. The proxy's thread owns it. */
#include "support/frame_filter.h"

#include "transport/amqp/frame.h"
#include "transport/command.h"

#include <event2/buffer.h>
#include <string.h>

enum { PROTOCOL_HEADER = 8, SIZE_AT = 3, METHOD_AT = 7, NAME_LENGTH_AT = 13, ENVELOPE = 8 };

static uint32_t big_endian(const uint8_t *bytes) {
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

static uint32_t method_of(const uint8_t *frame) {
    return frame[0] == AMQP_FRAME_METHOD ? big_endian(frame + METHOD_AT) : 0;
}

static void report(struct frame_filter *filter, const uint8_t *frame) {
    filter->cancels += method_of(frame) == AMQP_BASIC_CANCEL_OK_METHOD;
    if (method_of(frame) == AMQP_QUEUE_DECLARE_METHOD && filter->on_queue) {
        char name[NAME_SIZE] = "";
        memcpy(name, frame + NAME_LENGTH_AT + 1, frame[NAME_LENGTH_AT]);
        filter->on_queue(name);
    }
}

/* A wrong name has the broker close the channel, and its reason is then replaced. */
static void rewrite(struct frame_filter *filter, const struct frame_stream *stream, uint8_t *frame,
                    size_t size, struct evbuffer *output) {
    static const char offset[] = "x-stream-offset";
    static const char refusal[] =
        "\0\0\0\x54\0\x14\0\x28\x01\x96\x49"
        "PRECONDITION_FAILED - queue 'q' does not have a replica on the local node\0\x3c\0\x14\xCE";
    if (method_of(frame) == AMQP_BASIC_CONSUME_METHOD && filter->replicas_to_hide &&
        memmem(frame, size, offset, sizeof offset - 1)) {
        filter->replicas_to_hide--;
        filter->awaits_refusal = true;
        frame[NAME_LENGTH_AT + 1] = '?';
    }
    const bool is_refusal = method_of(frame) == AMQP_CHANNEL_CLOSE_METHOD &&
                            filter->awaits_refusal && !stream->is_to_broker;
    evbuffer_add(output, frame, is_refusal ? SIZE_AT : size);
    if (is_refusal) {
        evbuffer_add(output, refusal, sizeof refusal - 1);
        filter->awaits_refusal = false;
    }
}

void frame_filter_pass(struct frame_filter *filter, struct frame_stream *stream,
                       struct evbuffer *input, struct evbuffer *output) {
    struct evbuffer *unread = stream->unread;
    if (!filter->rewrites && filter->on_queue)
        evbuffer_add(unread, evbuffer_pullup(input, -1), evbuffer_get_length(input));
    evbuffer_add_buffer(filter->rewrites ? unread : output, input);
    if (stream->is_to_broker && !stream->has_protocol_header &&
        evbuffer_get_length(unread) >= PROTOCOL_HEADER) {
        if (filter->rewrites)
            evbuffer_add(output, evbuffer_pullup(unread, PROTOCOL_HEADER), PROTOCOL_HEADER);
        stream->has_protocol_header = evbuffer_drain(unread, PROTOCOL_HEADER) == 0;
    }
    for (uint8_t *frame = NULL; (frame = evbuffer_pullup(unread, ENVELOPE));) {
        const size_t size = big_endian(frame + SIZE_AT) + ENVELOPE;
        frame = evbuffer_pullup(unread, (ssize_t)size);
        if (!frame)
            return;
        report(filter, frame);
        if (filter->rewrites)
            rewrite(filter, stream, frame, size, output);
        evbuffer_drain(unread, size);
    }
}
