/* Messages: a body with its content type and headers. A message is reference counted, and cannot be
 * changed after it is sent.
 *
 * Creating a message never returns NULL, and you need not check the functions that change one. If a
 * message could not be built, it stores the reason, and the function that sends it fails with that
 * reason.
 *
 * A function that sends a message treats NULL as an empty message. A NULL json_t is an error, which
 * the send reports, so you need not check the result of json_pack.
 *
 * Sending takes one reference. To send a message twice, or to forward one that you received, pass
 * warren_message_ref(message). The body is shared, and your own headers are kept. The headers that
 * Warren manages, such as the deadline, actor and sequence number, are set again for each send. */
#ifndef WARREN_MESSAGE_H
#define WARREN_MESSAGE_H

#include <jansson.h>
#include <warren/error.h>

WARREN_BEGIN_API

/* A reference-counted message. */
typedef struct warren_message warren_message;

/* Returns a new message whose body is `value` as JSON. Takes `value`. */
warren_message *warren_message_from_json(json_t *value);

/* Returns a new message with a copy of the bytes, which are sent unchanged. `content_type` may be
 * NULL. */
warren_message *warren_message_from_bytes(const void *data, size_t size, const char *content_type);

/* Returns a new message with a copy of `text`, as text/plain. */
warren_message *warren_message_from_text(const char *text);

/* Returns a new message with the body and content type of `other`, but none of its headers. The
 * body is shared, not copied. */
warren_message *warren_message_from_body(warren_message *other);

/* Returns a new reference to the same message. */
warren_message *warren_message_ref(warren_message *message);

/* Releases one reference. Releasing the last one frees the message. */
void warren_message_release(warren_message *message);

/* These set or remove a header, set the id, or replace the body. They copy their arguments. Call
 * them only from the thread that is building the message. If the message was already sent or
 * received, they return false and change nothing. */
bool warren_message_set_header(warren_message *message, const char *name, const char *value);
bool warren_message_set_header_integer(warren_message *message, const char *name, int64_t value);
bool warren_message_remove_header(warren_message *message, const char *name);
bool warren_message_set_id(warren_message *message, const char *id);
bool warren_message_set_body(warren_message *message, const void *data, size_t size,
                             const char *content_type);

/* Return the body's bytes (borrowed) and its size. A zero byte follows the last byte, so a text
 * body is a C string. */
const void *warren_message_data(const warren_message *message);
size_t warren_message_size(const warren_message *message);

/* Returns the body as JSON, or NULL if it is not JSON. The body is parsed on first use. The result
 * is borrowed and shared with every other reader, so json_deep_copy it before you change it. */
json_t *warren_message_json(warren_message *message, warren_error *error);

/* Each result is borrowed, and is NULL if the message has no such value. */
const char *warren_message_content_type(const warren_message *message);
const char *warren_message_id(const warren_message *message);
const char *warren_message_header(const warren_message *message, const char *name); /* if text */

/* Reads a header that is an integer of any width or a decimal string. Returns false if there is no
 * such header. */
bool warren_message_header_integer(const warren_message *message, const char *name, int64_t *value);

/* Returns a new JSON object with every header, of any type. Bytes that are not UTF-8 become
 * U+FFFD. */
json_t *warren_message_headers(const warren_message *message);

WARREN_END_API

#endif
