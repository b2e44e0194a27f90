/* Reads, and can rewrite, the AMQP frames that pass the proxy. The proxy's thread owns it. */
#ifndef SUPPORT_FRAME_FILTER_H
#define SUPPORT_FRAME_FILTER_H

#include <stdbool.h>
#include <stddef.h>

struct evbuffer;

/* For all of a proxy's connections. It does nothing until `on_queue` or `rewrites` is set. */
struct frame_filter {
    void (*on_queue)(const char *name);
    bool rewrites;
    size_t replicas_to_hide;
    bool awaits_refusal;
    long cancels;
};

/* One direction of one connection. */
struct frame_stream {
    bool is_to_broker;
    bool has_protocol_header; /* It precedes a client's first frame. */
    struct evbuffer *unread;  /* The start of a frame that is not whole yet. */
};

/* Takes the stream's next bytes from `input`, and adds to `output` what is to be passed on. */
void frame_filter_pass(struct frame_filter *filter, struct frame_stream *stream,
                       struct evbuffer *input, struct evbuffer *output);

#endif
