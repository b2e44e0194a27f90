/* Warren's own convention for requests and replies, which uses the standard AMQP properties:
 *
 *     the operation's name    type
 *     the reply address       reply_to, the name of a queue
 *     the correlation id      correlation_id, which a reply repeats byte for byte
 *
 * A reply's type is "part" if more replies follow, and "error" for a failure (see failure.h).
 * Safe on any thread. */
#ifndef ENDPOINTS_DIALECTS_WARREN_H
#define ENDPOINTS_DIALECTS_WARREN_H

#include "core/message.h"

/* Another client's correlation id may hold any bytes. `data` is NULL if there is none. */
struct correlation_id {
    const char *data;
    size_t size;
};

/* ---- Encoding. A failure gives the message a fault, which is reported when it is sent. ---- */

/* `operation` may be NULL, for a request that names none. */
void dialect_encode_request(warren_message *request, const char *operation, const char *reply_to,
                            struct correlation_id id);

/* Sets only the reply address. NULL removes it, so that the request gets no reply. */
void dialect_encode_reply_to(warren_message *request, const char *reply_to);

/* Marks `reply` as the answer to `request`. */
void dialect_encode_reply(warren_message *reply, const warren_message *request);

/* Marks `reply` as one part of a streamed reply. */
void dialect_encode_part(warren_message *reply);

/* ---- Decoding. Text is borrowed, and is NULL if it is absent or contains a zero byte. ---- */

const char *dialect_operation(const warren_message *request);
const char *dialect_reply_to(const warren_message *request);
const char *dialect_correlation_text(const warren_message *message);
struct correlation_id dialect_correlation_id(const warren_message *message);
bool dialect_is_part(const warren_message *reply);

/* Fails if the program has set a property that a call needs for itself. */
bool dialect_check_request(const warren_message *request, const char *operation,
                           warren_error *error);

/* Like message_for_sending, for a handler's result or part. It gets a fault if its type would make
 * the caller take it for something else. */
warren_message *dialect_own_reply(warren_message *reply);

#endif
