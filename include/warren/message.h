/* Messages: a body with its properties and headers. A message is reference counted, and cannot be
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
 * Warren manages, such as the deadline, actor and sequence number, are set again for each send. To
 * pass a message on exactly as it came, send warren_message_copy(message) instead. */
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

/* Returns a new message with the body, content type and content encoding of `other`, and nothing
 * else. The body is shared, not copied. */
warren_message *warren_message_from_body(warren_message *other);

/* Returns a new message with the body and every property and header of `other`. You may change it.
 * A publisher with the default options sends it as it is: Warren adds, drops and overwrites
 * nothing. The body is shared. */
warren_message *warren_message_copy(warren_message *other);

/* Returns a new message that cannot be sent, for a function of yours that could not build one. The
 * function that sends it fails with the kind and the text of `cause`. */
warren_message *warren_message_from_error(const warren_error *cause);

/* Returns false, with the reason, if the message could not be built. Sending it does this too. */
bool warren_message_check(const warren_message *message, warren_error *error);

/* Returns a new reference to the same message. */
warren_message *warren_message_ref(warren_message *message);

/* Releases one reference. Releasing the last one frees the message. */
void warren_message_release(warren_message *message);

/* These set or remove a header, set the id, or replace the body. They copy their arguments. Call
 * them only from the thread that is building the message. If the message was already sent or
 * received, they return false and change nothing. The same holds for every setter below. Replacing
 * the body removes the content encoding. */
bool warren_message_set_header(warren_message *message, const char *name, const char *value);
bool warren_message_set_header_integer(warren_message *message, const char *name, int64_t value);
bool warren_message_remove_header(warren_message *message, const char *name);
bool warren_message_set_id(warren_message *message, const char *id);
bool warren_message_set_body(warren_message *message, const void *data, size_t size,
                             const char *content_type);

/* Has the body travel compressed, and sets the content encoding. `encoding` is "gzip" or "deflate".
 * The message still reads as plain, and `max_body_size` applies to the plain size too. Compressing
 * it again does not add a layer. Like the functions above, it fails on a message that was sent or
 * received: compress a warren_message_copy of that. See bodies.md. */
bool warren_message_compress(warren_message *message, const char *encoding);

/* Return the body's bytes (borrowed) and its size. A zero byte follows the last byte, so a text
 * body is a C string. A body that arrived as gzip or deflate reads as plain. */
const void *warren_message_data(const warren_message *message);
size_t warren_message_size(const warren_message *message);

/* Returns the body as JSON, or NULL if it is not JSON. The body is parsed on first use. The result
 * is borrowed and shared with every other reader, so json_deep_copy it before you change it. */
json_t *warren_message_json(warren_message *message, warren_error *error);

/* Returns the text (borrowed) of a parsed number that jansson cannot hold: an integer beyond 64
 * bits, a real out of range, NaN or Infinity. Returns NULL for any other value. To jansson such a
 * number is a string, but warren_message_from_json prints it as it came. See bodies.md. */
const char *warren_json_number_text(const json_t *value);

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

/* ---- Headers of other types ---- */

/* These set a header of that AMQP type. A real must be finite. A timestamp is in seconds since the
 * epoch. */
bool warren_message_set_header_boolean(warren_message *message, const char *name, bool value);
bool warren_message_set_header_real(warren_message *message, const char *name, double value);
bool warren_message_set_header_timestamp(warren_message *message, const char *name,
                                         int64_t seconds);
bool warren_message_set_header_bytes(warren_message *message, const char *name, const void *data,
                                     size_t size);

/* These return false if there is no header of that name and type. An integer or a decimal can be
 * read as a real too. */
bool warren_message_header_boolean(const warren_message *message, const char *name, bool *value);
bool warren_message_header_real(const warren_message *message, const char *name, double *value);
bool warren_message_header_timestamp(const warren_message *message, const char *name,
                                     int64_t *seconds);

/* Returns the bytes (borrowed) of a header that is bytes or text, or NULL. `size` may be NULL. */
const void *warren_message_header_bytes(const warren_message *message, const char *name,
                                        size_t *size);

/* Sets a header of any type. Takes `value`. A JSON object becomes a table, and an array an array.
 * At any depth, these objects stand for the types that JSON lacks: {"$bytes": "00ff"} in
 * hexadecimal, {"$timestamp": 1700000000} and {"$decimal": "19.99"}. {"$table": {...}} is a table
 * that would otherwise be taken for one of them. */
bool warren_message_set_header_json(warren_message *message, const char *name, json_t *value);

/* Returns a header of any type as a new JSON value in that same form, or NULL if there is none. */
json_t *warren_message_header_json(const warren_message *message, const char *name);

/* ---- Properties ---- */

/* The basic properties of AMQP. Three are numbers. The others hold up to 255 bytes. */
typedef enum warren_property {
    WARREN_PROPERTY_CONTENT_TYPE,     /* Such as "application/json". */
    WARREN_PROPERTY_CONTENT_ENCODING, /* Such as "gzip". */
    WARREN_PROPERTY_DELIVERY_MODE,    /* A number: 1 for transient, or 2 for persistent. */
    WARREN_PROPERTY_PRIORITY,         /* A number from 0 to 255. The higher goes first. */
    WARREN_PROPERTY_CORRELATION_ID,   /* Ties a reply to its request. */
    WARREN_PROPERTY_REPLY_TO,         /* Where a reply should go. */
    WARREN_PROPERTY_EXPIRATION, /* The most milliseconds in a queue, as text. Up to ten years. */
    WARREN_PROPERTY_MESSAGE_ID, /* The same as warren_message_id. */
    WARREN_PROPERTY_TIMESTAMP,  /* A number: seconds since the epoch. */
    WARREN_PROPERTY_TYPE,       /* The kind of message, in the application's terms. */
    WARREN_PROPERTY_USER_ID,    /* The broker refuses any but the sender's login. */
    WARREN_PROPERTY_APP_ID,     /* The sending application. */
    WARREN_PROPERTY_CLUSTER_ID, /* Deprecated by AMQP, but RabbitMQ passes it on. */
} warren_property;

/* These set or remove a property. Each works on every property: a number may be given as decimal
 * text, and text as a number. A NULL `value` or `data` removes the property. A value that the
 * property cannot have makes the send fail. */
bool warren_message_set_property(warren_message *message, warren_property property,
                                 const char *value);
bool warren_message_set_property_integer(warren_message *message, warren_property property,
                                         int64_t value);
bool warren_message_set_property_bytes(warren_message *message, warren_property property,
                                       const void *data, size_t size);
bool warren_message_remove_property(warren_message *message, warren_property property);

/* Returns a property as text (borrowed). Returns NULL if it is absent, is one of the three numbers,
 * or contains a zero byte. */
const char *warren_message_property(const warren_message *message, warren_property property);

/* Reads a property that is a number or decimal text. Returns false if it is absent or neither. */
bool warren_message_property_integer(const warren_message *message, warren_property property,
                                     int64_t *value);

/* Returns the bytes (borrowed) of a property, such as a binary correlation id. Returns NULL if it
 * is absent or is one of the three numbers. `size` may be NULL. */
const void *warren_message_property_bytes(const warren_message *message, warren_property property,
                                          size_t *size);

/* Returns a new JSON object with the properties that are present, under their AMQP names, such as
 * "correlation_id". A value that is not UTF-8 is {"$bytes": "..."}, in hexadecimal. */
json_t *warren_message_properties(const warren_message *message);

WARREN_END_API

#endif
