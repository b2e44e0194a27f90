/* Encodes and decodes content headers: a message's size, properties and headers. No state. */
#include "transport/amqp/content.h"

#include "core/error.h"
#include "core/headers.h"
#include "core/limits.h"
#include "transport/amqp/table.h"

#include <inttypes.h>

enum {
    PREAMBLE_SIZE = 2 + 2 + 8,                 /* Class, an unused weight, and the body's size. */
    FIXED_PROPERTIES_SIZE = 2 + 4 + 1 + 1 + 8, /* Flags, table size, mode, priority, timestamp. */
};

#define TEXT_PROPERTY(NAME, name)                                                                  \
    [PROPERTY_##NAME] = {AMQP_BASIC_##NAME##_FLAG, offsetof(amqp_basic_properties_t, name)}

static const struct {
    amqp_flags_t flag;
    size_t offset;
} text_properties[PROPERTY_COUNT] = {
    TEXT_PROPERTY(CONTENT_TYPE, content_type),
    TEXT_PROPERTY(CONTENT_ENCODING, content_encoding),
    TEXT_PROPERTY(MESSAGE_ID, message_id),
    TEXT_PROPERTY(APP_ID, app_id),
    TEXT_PROPERTY(TYPE, type),
    TEXT_PROPERTY(REPLY_TO, reply_to),
    TEXT_PROPERTY(CORRELATION_ID, correlation_id),
    TEXT_PROPERTY(EXPIRATION, expiration),
    TEXT_PROPERTY(USER_ID, user_id),
    TEXT_PROPERTY(CLUSTER_ID, cluster_id),
};

static amqp_bytes_t *text_of(amqp_basic_properties_t *properties, enum property property) {
    return (amqp_bytes_t *)(void *)((char *)properties + text_properties[property].offset);
}

/* Keeps a table that cannot be decoded as raw bytes. Returns false if out of memory. */
static bool read_headers(warren_message *message, struct cursor table) {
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

/* Decodes the headers and removes them from `properties`, so rabbitmq-c never parses them. */
static int take_headers(warren_message *message, struct cursor *properties) {
    struct cursor rest = *properties;
    const uint64_t flags = cursor_number(&rest, sizeof(uint16_t));
    /* The lowest bit means that another word of flags follows, which no AMQP class needs. */
    if (flags & 1)
        return AMQP_STATUS_BAD_AMQP_DATA;
    if (!(flags & AMQP_BASIC_HEADERS_FLAG))
        return AMQP_STATUS_OK;
    if (flags & AMQP_BASIC_CONTENT_TYPE_FLAG)
        cursor_sized(&rest, sizeof(uint8_t));
    if (flags & AMQP_BASIC_CONTENT_ENCODING_FLAG)
        cursor_sized(&rest, sizeof(uint8_t));
    const size_t before = properties->left - rest.left;
    const struct cursor table = cursor_sized(&rest, sizeof(uint32_t));
    if (table.overrun)
        return AMQP_STATUS_BAD_AMQP_DATA;
    if (!table.left)
        message->present |= HAS_HEADERS;
    if (!read_headers(message, table))
        return AMQP_STATUS_NO_MEMORY;
    properties->at = memmove(rest.at - before, properties->at, before);
    properties->left = before + rest.left;
    put_number(properties->at, flags ^ AMQP_BASIC_HEADERS_FLAG, sizeof(uint16_t));
    return AMQP_STATUS_OK;
}

static int read_properties(warren_message *message, struct cursor encoded, amqp_pool_t *pool) {
    void *decoded = NULL;
    int status = take_headers(message, &encoded);
    if (status == AMQP_STATUS_OK)
        status = amqp_decode_properties(AMQP_BASIC_CLASS, pool, cursor_bytes(encoded), &decoded);
    if (status != AMQP_STATUS_OK)
        return status;
    amqp_basic_properties_t *properties = decoded;
    for (enum property property = 0; property < PROPERTY_COUNT; property++) {
        const amqp_bytes_t *text = text_of(properties, property);
        if ((properties->_flags & text_properties[property].flag) &&
            !message_set_property(message, property, text->bytes, text->len))
            return AMQP_STATUS_NO_MEMORY;
    }
    if (properties->_flags & AMQP_BASIC_DELIVERY_MODE_FLAG) {
        message->present |= HAS_DELIVERY_MODE;
        message->persistent = properties->delivery_mode == AMQP_DELIVERY_PERSISTENT;
    }
    if (properties->_flags & AMQP_BASIC_PRIORITY_FLAG) {
        message->present |= HAS_PRIORITY;
        message->priority = properties->priority;
    }
    if (properties->_flags & AMQP_BASIC_TIMESTAMP_FLAG) {
        message->present |= HAS_TIMESTAMP;
        message->timestamp = (int64_t)properties->timestamp;
    }
    return AMQP_STATUS_OK;
}

uint64_t content_body_size(struct cursor payload) {
    cursor_take(&payload, PREAMBLE_SIZE - sizeof(uint64_t));
    return cursor_number(&payload, sizeof(uint64_t));
}

warren_message *content_read(struct cursor payload, amqp_pool_t *pool, warren_error *error) {
    const uint64_t size = content_body_size(payload);
    if (size > LIMIT_BODY_SIZE) {
        error_set(error, WARREN_UNREACHABLE, "a body of %" PRIu64 " bytes; the limit is %d", size,
                  LIMIT_BODY_SIZE);
        return NULL;
    }
    return content_read_into(message_new(size), payload, pool, error);
}

warren_message *content_read_into(warren_message *message, struct cursor payload, amqp_pool_t *pool,
                                  warren_error *error) {
    const uint64_t class = cursor_number(&payload, sizeof(uint16_t));
    cursor_take(&payload, PREAMBLE_SIZE - sizeof(uint16_t));
    int status = AMQP_STATUS_BAD_AMQP_DATA;
    if (!message_is_sound(message))
        status = AMQP_STATUS_NO_MEMORY;
    else if (class == AMQP_BASIC_CLASS)
        status = read_properties(message, payload, pool);
    if (status == AMQP_STATUS_OK)
        return message;
    warren_message_release(message);
    if (status == AMQP_STATUS_NO_MEMORY)
        error_no_memory(error);
    else
        error_set(error, WARREN_UNREACHABLE, "a malformed content header");
    return NULL;
}

size_t content_size_bound(const warren_message *message) {
    size_t size = PREAMBLE_SIZE + FIXED_PROPERTIES_SIZE + fields_size(message->headers);
    for (enum property property = 0; property < PROPERTY_COUNT; property++)
        size += sizeof(uint8_t) + message->property_sizes[property];
    return size;
}

int content_encode(const warren_message *message, amqp_pool_t *pool, uint8_t *buffer,
                   size_t capacity) {
    const bool has_headers = message->headers || (message->present & HAS_HEADERS);
    amqp_basic_properties_t properties = {
        ._flags = (has_headers ? AMQP_BASIC_HEADERS_FLAG : 0U) |
                  (message_has_delivery_mode(message) ? AMQP_BASIC_DELIVERY_MODE_FLAG : 0U) |
                  (message_has_priority(message) ? AMQP_BASIC_PRIORITY_FLAG : 0U) |
                  (message_has_timestamp(message) ? AMQP_BASIC_TIMESTAMP_FLAG : 0U),
        .delivery_mode =
            message->persistent ? AMQP_DELIVERY_PERSISTENT : AMQP_DELIVERY_NONPERSISTENT,
        .priority = message->priority,
        .timestamp = (uint64_t)message->timestamp,
    };
    for (enum property property = 0; property < PROPERTY_COUNT; property++) {
        if (!message->properties[property])
            continue;
        properties._flags |= text_properties[property].flag;
        *text_of(&properties, property) = (amqp_bytes_t){message->property_sizes[property],
                                                         (void *)message->properties[property]};
    }
    if (message->headers && !table_from_fields(message->headers, pool, &properties.headers))
        return AMQP_STATUS_NO_MEMORY;
    buffer = put_number(buffer, AMQP_BASIC_CLASS, sizeof(uint16_t));
    buffer = put_number(buffer, 0, sizeof(uint16_t));
    buffer = put_number(buffer, message->size, sizeof(uint64_t));
    const int size = amqp_encode_properties(AMQP_BASIC_CLASS, &properties,
                                            (amqp_bytes_t){capacity - PREAMBLE_SIZE, buffer});
    return size < 0 ? size : PREAMBLE_SIZE + size;
}
