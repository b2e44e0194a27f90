/*
 * Reads and changes a message's properties and headers. Only the thread that builds a message
 * changes it. Any thread may read a sealed one.
 */
#include "core/headers.h"
#include "core/limits.h"
#include "core/message.h"
#include "core/text.h"

#include <string.h>

static bool is_mutable(const warren_message *message) {
    return message && !atomic_load_explicit(&message->sealed, memory_order_relaxed);
}

static bool no_memory(warren_message *message) {
    return message_set_fault(message, WARREN_NO_RESOURCE, "out of memory");
}

bool message_set_property(warren_message *message, enum property property, const void *data,
                          size_t size) {
    if (!is_mutable(message))
        return false;
    if (size > WARREN_NAME_MAX)
        return message_set_fault(message, WARREN_TOO_LARGE,
                                 "a content type, id or other property is over 255 bytes");
    message->properties[property] = data ? arena_copy(&message->arena, data, size) : NULL;
    message->property_sizes[property] = (uint8_t)size;
    return !data || message->properties[property] || no_memory(message);
}

bool message_set_text(warren_message *message, enum property property, const char *text) {
    return message_set_property(message, property, text, text ? strlen(text) : 0);
}

const char *message_text(const warren_message *message, enum property property) {
    const char *text = message ? message->properties[property] : NULL;
    return text && strlen(text) == message->property_sizes[property] ? text : NULL;
}

/* Unlinks every header of that name, and returns the link at the end of the list. */
static struct field **remove_named(warren_message *message, const char *name) {
    struct field **link = &message->headers;
    while (*link) {
        if (strcmp((*link)->name, name) == 0)
            *link = (*link)->next;
        else
            link = &(*link)->next;
    }
    return link;
}

/* RabbitMQ closes the channel if such a header is not a list. */
static bool is_routing_header(const char *name) {
    return strcmp(name, HEADER_CC) == 0 || strcmp(name, HEADER_BCC) == 0;
}

bool message_set_field(warren_message *message, const struct field *field) {
    if (!is_mutable(message))
        return false;
    if (!field->name || !*field->name)
        return message_set_fault(message, WARREN_INVALID, "a header's name is empty");
    if (strlen(field->name) > WARREN_NAME_MAX)
        return message_set_fault(message, WARREN_TOO_LARGE, "a header's name is over 255 bytes");
    if (field->kind != FIELD_LIST && is_routing_header(field->name))
        return message_set_fault(
            message, WARREN_INVALID,
            "the headers CC and BCC are the broker's, for lists of routing keys");
    struct field *copy = field_copy(&message->arena, field);
    if (!copy)
        return no_memory(message);
    *remove_named(message, copy->name) = copy;
    return true;
}

static bool text_field(warren_message *message, const char *value, struct field *field) {
    if (!value)
        return message_set_fault(message, WARREN_INVALID, "a header's value is NULL");
    const size_t size = strlen(value);
    if (size > LIMIT_HEADERS_SIZE)
        return message_set_fault(message, WARREN_TOO_LARGE,
                                 "a header's value is over the limit of 65536 bytes");
    *field = (struct field){.kind = FIELD_TEXT, .text = value, .size = (uint32_t)size};
    return true;
}

bool warren_message_set_header(warren_message *message, const char *name, const char *value) {
    struct field field = {0};
    if (!is_mutable(message) || !text_field(message, value, &field))
        return false;
    field.name = name;
    return message_set_field(message, &field);
}

bool warren_message_set_header_integer(warren_message *message, const char *name, int64_t value) {
    return message_set_field(
        message, &(struct field){.name = name, .kind = FIELD_INTEGER, .integer = value});
}

bool message_set_list(warren_message *message, const char *name, const char *const *values) {
    if (!message_set_field(message, &(struct field){.name = name, .kind = FIELD_LIST}))
        return false;
    struct field *list = message->headers;
    while (list->next)
        list = list->next;
    for (struct field **tail = &list->items; *values; values++, tail = &(*tail)->next) {
        struct field item;
        if (!text_field(message, *values, &item))
            return false;
        *tail = field_copy(&message->arena, &item);
        if (!*tail)
            return no_memory(message);
    }
    return true;
}

void message_copy_header(warren_message *message, const warren_message *from, const char *name) {
    const struct field *header = field_find(from->headers, name);
    if (header)
        message_set_field(message, header);
}

bool warren_message_remove_header(warren_message *message, const char *name) {
    if (!is_mutable(message) || !name)
        return false;
    remove_named(message, name);
    return true;
}

bool warren_message_set_id(warren_message *message, const char *id) {
    return message_set_text(message, PROPERTY_MESSAGE_ID, id);
}

const char *warren_message_content_type(const warren_message *message) {
    return message_text(message, PROPERTY_CONTENT_TYPE);
}

const char *warren_message_id(const warren_message *message) {
    return message_text(message, PROPERTY_MESSAGE_ID);
}

const char *warren_message_header(const warren_message *message, const char *name) {
    return message && name ? field_text(field_find(message->headers, name)) : NULL;
}

bool warren_message_header_integer(const warren_message *message, const char *name,
                                   int64_t *value) {
    return message && name && field_integer(field_find(message->headers, name), value);
}

json_t *warren_message_headers(const warren_message *message) {
    return fields_to_json(message ? message->headers : NULL);
}
