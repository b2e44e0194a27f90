/*
 * Encodes and decodes content headers: a message's size, properties and headers. No state.
 *
 * Each part of a pack has one, so this goes straight between the bytes and the message. Going
 * through rabbitmq-c's structs takes over twice the instructions.
 */
#include "transport/amqp/content.h"

#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "core/limits.h"
#include "transport/amqp/table.h"

#include <inttypes.h>

enum { PREAMBLE_SIZE = 2 + 2 + 8 }; /* Class, an unused weight, and the body's size. */

/* In their order on the wire. Those that are not short strings have no `text`. */
#define NOT_TEXT PROPERTY_COUNT
static const struct {
    uint16_t flag;
    enum property text;
} layout[] = {
    {AMQP_BASIC_CONTENT_TYPE_FLAG, PROPERTY_CONTENT_TYPE},
    {AMQP_BASIC_CONTENT_ENCODING_FLAG, PROPERTY_CONTENT_ENCODING},
    {AMQP_BASIC_HEADERS_FLAG, NOT_TEXT},
    {AMQP_BASIC_DELIVERY_MODE_FLAG, NOT_TEXT},
    {AMQP_BASIC_PRIORITY_FLAG, NOT_TEXT},
    {AMQP_BASIC_CORRELATION_ID_FLAG, PROPERTY_CORRELATION_ID},
    {AMQP_BASIC_REPLY_TO_FLAG, PROPERTY_REPLY_TO},
    {AMQP_BASIC_EXPIRATION_FLAG, PROPERTY_EXPIRATION},
    {AMQP_BASIC_MESSAGE_ID_FLAG, PROPERTY_MESSAGE_ID},
    {AMQP_BASIC_TIMESTAMP_FLAG, NOT_TEXT},
    {AMQP_BASIC_TYPE_FLAG, PROPERTY_TYPE},
    {AMQP_BASIC_USER_ID_FLAG, PROPERTY_USER_ID},
    {AMQP_BASIC_APP_ID_FLAG, PROPERTY_APP_ID},
    {AMQP_BASIC_CLUSTER_ID_FLAG, PROPERTY_CLUSTER_ID},
};

/* ---- Decoding ---- */

/* Keeps a table that cannot be decoded as raw bytes. Returns false if out of memory. */
static bool read_headers(warren_message *message, struct cursor table) {
    if (!table.left)
        message->present |= HAS_HEADERS;
    const enum table_status status = table_read(table, &message->arena, &message->headers);
    if (status == TABLE_READ)
        return true;
    message->headers = NULL;
    const struct field raw = {.name = HEADER_UNDECODED,
                              .kind = FIELD_BYTES,
                              .text = (const char *)table.at,
                              .size = (uint32_t)table.left};
    if (status == TABLE_NO_MEMORY || !message_set_field(message, &raw))
        return false;
    if (status == TABLE_TOO_DEEP)
        message_set_fault(message, WARREN_TOO_LARGE, "the headers are nested over 16 levels deep");
    else
        message_set_fault(message, WARREN_INVALID, "the headers cannot be decoded");
    return true;
}

/* Returns false if out of memory. */
static inline bool read_property(warren_message *message, uint16_t flag, enum property property,
                                 struct cursor *input) {
    if (property != NOT_TEXT) {
        const struct cursor text = cursor_sized(input, sizeof(uint8_t));
        message->property_sizes[property] = (uint8_t)text.left;
        message->properties[property] = arena_copy(&message->arena, text.at, text.left);
        return message->properties[property] != NULL;
    }
    if (flag == AMQP_BASIC_HEADERS_FLAG)
        return read_headers(message, cursor_sized(input, sizeof(uint32_t)));
    if (flag == AMQP_BASIC_DELIVERY_MODE_FLAG) {
        message->present |= HAS_DELIVERY_MODE;
        message->persistent = cursor_number(input, sizeof(uint8_t)) == AMQP_DELIVERY_PERSISTENT;
    } else if (flag == AMQP_BASIC_PRIORITY_FLAG) {
        message->present |= HAS_PRIORITY;
        message->priority = (uint8_t)cursor_number(input, sizeof(uint8_t));
    } else {
        message->present |= HAS_TIMESTAMP;
        message->timestamp = (int64_t)cursor_number(input, sizeof(int64_t));
    }
    return true;
}

static int read_properties(warren_message *message, struct cursor input) {
    const uint64_t flags = cursor_number(&input, sizeof(uint16_t));
    /* The lowest bit means that another word of flags follows, which no AMQP class needs. */
    if (flags & 1)
        return AMQP_STATUS_BAD_AMQP_DATA;
#pragma GCC unroll 14
    for (size_t i = 0; i < LENGTH_OF(layout); i++)
        if ((flags & layout[i].flag) &&
            !read_property(message, layout[i].flag, layout[i].text, &input))
            return AMQP_STATUS_NO_MEMORY;
    return input.overrun ? AMQP_STATUS_BAD_AMQP_DATA : AMQP_STATUS_OK;
}

uint64_t content_body_size(struct cursor payload) {
    cursor_take(&payload, PREAMBLE_SIZE - sizeof(uint64_t));
    return cursor_number(&payload, sizeof(uint64_t));
}

warren_message *content_read(struct cursor payload, warren_error *error) {
    const uint64_t size = content_body_size(payload);
    if (size > LIMIT_BODY_SIZE) {
        error_set(error, WARREN_UNREACHABLE, "a body of %" PRIu64 " bytes; the limit is %d", size,
                  LIMIT_BODY_SIZE);
        return NULL;
    }
    return content_read_into(message_new(size), payload, error);
}

warren_message *content_read_into(warren_message *message, struct cursor payload,
                                  warren_error *error) {
    const uint64_t class = cursor_number(&payload, sizeof(uint16_t));
    cursor_take(&payload, PREAMBLE_SIZE - sizeof(uint16_t));
    int status = AMQP_STATUS_BAD_AMQP_DATA;
    if (!message_is_sound(message))
        status = AMQP_STATUS_NO_MEMORY;
    else if (class == AMQP_BASIC_CLASS)
        status = read_properties(message, payload);
    if (status == AMQP_STATUS_OK)
        return message;
    warren_message_release(message);
    if (status == AMQP_STATUS_NO_MEMORY)
        error_no_memory(error);
    else
        error_set(error, WARREN_UNREACHABLE, "a malformed content header");
    return NULL;
}

/* ---- Encoding ---- */

static bool has_headers(const warren_message *message) {
    return message->headers || (message->present & HAS_HEADERS);
}

size_t content_size(const warren_message *message) {
    size_t size = PREAMBLE_SIZE + sizeof(uint16_t) + message_has_delivery_mode(message) +
                  message_has_priority(message) +
                  (message_has_timestamp(message) ? sizeof(int64_t) : 0) +
                  (has_headers(message) ? table_size(message->headers) : 0);
#pragma GCC unroll 10
    for (enum property property = 0; property < PROPERTY_COUNT; property++)
        if (message->properties[property])
            size += sizeof(uint8_t) + message->property_sizes[property];
    return size;
}

/* Returns `at` itself if the message lacks the property. */
static inline uint8_t *put_property(uint8_t *at, const warren_message *message, uint16_t flag,
                                    enum property property) {
    if (property != NOT_TEXT)
        return message->properties[property]
                   ? put_sized(at, message->properties[property], message->property_sizes[property],
                               sizeof(uint8_t))
                   : at;
    if (flag == AMQP_BASIC_HEADERS_FLAG && has_headers(message))
        return table_write(at, message->headers);
    if (flag == AMQP_BASIC_DELIVERY_MODE_FLAG && message_has_delivery_mode(message))
        *at++ = message->persistent ? AMQP_DELIVERY_PERSISTENT : AMQP_DELIVERY_NONPERSISTENT;
    if (flag == AMQP_BASIC_PRIORITY_FLAG && message_has_priority(message))
        *at++ = message->priority;
    if (flag == AMQP_BASIC_TIMESTAMP_FLAG && message_has_timestamp(message))
        return put_number(at, (uint64_t)message->timestamp, sizeof(int64_t));
    return at;
}

uint8_t *content_write(uint8_t *at, const warren_message *message) {
    at = put_number(at, AMQP_BASIC_CLASS, sizeof(uint16_t));
    at = put_number(at, 0, sizeof(uint16_t));
    at = put_number(at, message->size, sizeof(uint64_t));
    uint8_t *const flags_at = at;
    uint16_t flags = 0;
    at += sizeof flags;
#pragma GCC unroll 14
    for (size_t i = 0; i < LENGTH_OF(layout); i++) {
        uint8_t *const end = put_property(at, message, layout[i].flag, layout[i].text);
        if (end != at)
            flags |= layout[i].flag;
        at = end;
    }
    put_number(flags_at, flags, sizeof flags);
    return at;
}
