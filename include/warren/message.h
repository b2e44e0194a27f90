/* A body with its content type and headers. It is reference counted, and immutable once sent.
 *
 * Making a message never returns NULL and changing one needs no check. A message that could not be
 * built remembers why, and the function that would send it fails with that reason.
 *
 * Where a message is sent, NULL is an empty one. A NULL json_t is a fault, so the result of
 * json_pack needs no check.
 *
 * Sending takes one reference. To send a message twice, or to pass on one that you received, give
 * it warren_message_ref(message): the body is shared and your own headers travel along, while
 * those that Warren manages (deadline, actor, sequence number and the like) are set afresh.
 */
#ifndef WARREN_MESSAGE_H
#define WARREN_MESSAGE_H

#include <jansson.h>
#include <warren/error.h>

WARREN_BEGIN_API

/* Counted by reference. */
typedef struct warren_message warren_message;

/* New, holding `value` as JSON. Takes `value`. */
warren_message *warren_message_from_json(json_t *value);

/* New, holding a copy of the bytes, which pass through untouched. `content_type` may be NULL. */
warren_message *warren_message_from_bytes(const void *data, size_t size, const char *content_type);

/* New, holding a copy of `text` as text/plain. */
warren_message *warren_message_from_text(const char *text);

/* New, with the body and content type of `other` but none of its headers. Copies no bytes. */
warren_message *warren_message_from_body(warren_message *other);

/* A new reference to the same message. */
warren_message *warren_message_ref(warren_message *message);

/* Gives back one reference. The last frees it. */
void warren_message_release(warren_message *message);

/* These set or remove a header, the id or the whole body, and copy what they are given. Call them
 * from the one thread that is building the message. On one that was sent or received they return
 * false and change nothing. */
bool warren_message_set_header(warren_message *message, const char *name, const char *value);
bool warren_message_set_header_integer(warren_message *message, const char *name, int64_t value);
bool warren_message_remove_header(warren_message *message, const char *name);
bool warren_message_set_id(warren_message *message, const char *id);
bool warren_message_set_body(warren_message *message, const void *data, size_t size,
                             const char *content_type);

/* The body's bytes, which are borrowed, and their number. A zero byte follows the last one, so a
 * text body is a C string. */
const void *warren_message_data(const warren_message *message);
size_t warren_message_size(const warren_message *message);

/* The body as JSON, parsed when first asked for, or NULL if it is not JSON. Borrowed and shared
 * with every other reader: json_deep_copy it before you change it. */
json_t *warren_message_json(warren_message *message, warren_error *error);

/* Each is borrowed, and NULL if the message has none. */
const char *warren_message_content_type(const warren_message *message);
const char *warren_message_id(const warren_message *message);
const char *warren_message_header(const warren_message *message, const char *name); /* if text */

/* Reads a header that is an integer of any width or a decimal string. False if there is none. */
bool warren_message_header_integer(const warren_message *message, const char *name, int64_t *value);

/* New: every header, of whatever type, as a JSON object. Bytes that are not UTF-8 become U+FFFD. */
json_t *warren_message_headers(const warren_message *message);

WARREN_END_API

#endif
