/* A worker's side of a streaming reply. Whoever answers the request numbers the parts; the I/O
 * thread sends them, counts the caller's credit and notices its silence. */
#ifndef ENDPOINTS_RPC_SERVER_REPLY_STREAM_H
#define ENDPOINTS_RPC_SERVER_REPLY_STREAM_H

#include "endpoints/rpc/server/server_control.h"

/* Before the handler of an operation that streams. Fails unless the call is a streaming one. */
bool reply_stream_begin(struct delivery *delivery, warren_error *error);

static inline bool request_streams(const struct delivery *delivery) {
    return attachment_peek(&delivery->conversation.attachments[CONVERSATION_REPLY_STREAM]) != NULL;
}

enum stream_fate {
    STREAM_WHOLE,
    STREAM_BROKEN, /* It must not end in success, since parts may be missing. */
    STREAM_LOST,   /* The broker has given the request to another worker. */
};

/* Once a request that streams is being settled. Unless the stream is whole, it says why. */
enum stream_fate reply_stream_end(struct delivery *delivery, warren_error *reason);

/* Marks a part, or the end, as what follows the parts that such a request has sent. */
void reply_stream_number(const struct delivery *delivery, warren_message *message);

/* On the I/O thread. */
void reply_stream_note_credit(struct server_control *control, const warren_message *notice);
void reply_stream_break_off_all(struct server_control *control);

/* On the I/O thread: the broker refused a part, so the handler is to stop. */
void reply_stream_note_refusal(struct delivery *delivery);

#endif
