/*
 * Reads and changes a message's headers. Only the thread that builds a message
 * changes it. Any thread may read a sealed one.
 */
#include "core/field_json.h"
#include "core/headers.h"
#include "core/limits.h"
#include "core/message.h"

#include <math.h>
#include <string.h>

static bool no_memory(warren_message *message) {
    return message_set_fault(message, WARREN_NO_RESOURCE, "out of memory");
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

bool header_is_for_routing(const char *name) {
    return strcmp(name, HEADER_CC) == 0 || strcmp(name, HEADER_BCC) == 0;
}

/* RabbitMQ closes the channel if a routing header is not a list. */
static bool is_list_of_keys(const struct field *field) {
    if (field->kind != FIELD_LIST)
        return false;
    for (const struct field *item = field->items; item; item = item->next)
        if (item->kind != FIELD_TEXT || item->size > WARREN_NAME_MAX)
            return false;
    return true;
}

bool message_set_field(warren_message *message, const struct field *field) {
    if (!message_is_mutable(message))
        return false;
    if (!field->name || !*field->name)
        return message_set_fault(message, WARREN_INVALID, "a header's name is empty");
    if (strlen(field->name) > WARREN_NAME_MAX)
        return message_set_fault(message, WARREN_TOO_LARGE, "a header's name is over 255 bytes");
    const bool is_for_routing = header_is_for_routing(field->name);
    if (is_for_routing && !is_list_of_keys(field))
        return message_set_fault(
            message, WARREN_INVALID,
            "the headers CC and BCC must be arrays of routing keys, each text of up to 255 bytes");
    struct field *copy = field_copy(&message->arena, field);
    if (!copy)
        return no_memory(message);
    *remove_named(message, copy->name) = copy;
    if (is_for_routing)
        message->present |= HAS_ROUTING_HEADERS;
    return true;
}

static bool bytes_field(warren_message *message, const char *data, size_t size,
                        struct field *field) {
    if (!data)
        return message_set_fault(message, WARREN_INVALID, "a header's value is NULL");
    if (size > LIMIT_HEADERS_SIZE)
        return message_set_fault(message, WARREN_TOO_LARGE, FAULT_LARGE_HEADER);
    field->text = data;
    field->size = (uint32_t)size;
    return true;
}

static bool text_field(warren_message *message, const char *value, struct field *field) {
    *field = (struct field){.kind = FIELD_TEXT};
    return bytes_field(message, value, value ? strlen(value) : 0, field);
}

bool warren_message_set_header(warren_message *message, const char *name, const char *value) {
    struct field field = {0};
    if (!message_is_mutable(message) || !text_field(message, value, &field))
        return false;
    field.name = name;
    return message_set_field(message, &field);
}

bool warren_message_set_header_integer(warren_message *message, const char *name, int64_t value) {
    return message_set_field(
        message, &(struct field){.name = name, .kind = FIELD_INTEGER, .integer = value});
}

bool warren_message_set_header_boolean(warren_message *message, const char *name, bool value) {
    return message_set_field(
        message, &(struct field){.name = name, .kind = FIELD_BOOLEAN, .boolean = value});
}

bool warren_message_set_header_real(warren_message *message, const char *name, double value) {
    if (message_is_mutable(message) && !isfinite(value))
        return message_set_fault(message, WARREN_INVALID,
                                 "a header is NaN or infinite, which RabbitMQ cannot carry");
    return message_set_field(message,
                             &(struct field){.name = name, .kind = FIELD_REAL, .real = value});
}

bool warren_message_set_header_timestamp(warren_message *message, const char *name,
                                         int64_t seconds) {
    if (message_is_mutable(message) && seconds < 0)
        return message_set_fault(message, WARREN_INVALID, "a header's timestamp is negative");
    return message_set_field(
        message, &(struct field){.name = name, .kind = FIELD_TIMESTAMP, .integer = seconds});
}

bool warren_message_set_header_bytes(warren_message *message, const char *name, const void *data,
                                     size_t size) {
    struct field field = {.name = name, .kind = FIELD_BYTES};
    return message_is_mutable(message) && bytes_field(message, size ? data : "", size, &field) &&
           message_set_field(message, &field);
}

bool warren_message_set_header_json(warren_message *message, const char *name, json_t *value) {
    struct field_parser parser = {0};
    struct field field = {.name = name};
    const bool is_set = message_is_mutable(message) &&
                        (field_from_json(&parser, value, &field)
                             ? message_set_field(message, &field)
                             : message_set_fault(message, parser.fault_kind, parser.fault));
    arena_free(&parser.arena);
    json_decref(value);
    return is_set;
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
    if (!message_is_mutable(message) || !name)
        return false;
    remove_named(message, name);
    return true;
}

static const struct field *find(const warren_message *message, const char *name) {
    return message && name ? field_find(message->headers, name) : NULL;
}

const char *warren_message_header(const warren_message *message, const char *name) {
    return field_text(find(message, name));
}

bool warren_message_header_integer(const warren_message *message, const char *name,
                                   int64_t *value) {
    return value && field_integer(find(message, name), value);
}

bool warren_message_header_boolean(const warren_message *message, const char *name, bool *value) {
    const struct field *header = find(message, name);
    if (!value || !header || header->kind != FIELD_BOOLEAN)
        return false;
    *value = header->boolean;
    return true;
}

bool warren_message_header_real(const warren_message *message, const char *name, double *value) {
    return value && field_real(find(message, name), value);
}

bool warren_message_header_timestamp(const warren_message *message, const char *name,
                                     int64_t *seconds) {
    const struct field *header = find(message, name);
    if (!seconds || !header || header->kind != FIELD_TIMESTAMP)
        return false;
    *seconds = header->integer;
    return true;
}

const void *warren_message_header_bytes(const warren_message *message, const char *name,
                                        size_t *size) {
    const struct field *header = find(message, name);
    const bool has_bytes = header && (header->kind == FIELD_BYTES || header->kind == FIELD_TEXT);
    if (size)
        *size = has_bytes ? header->size : 0;
    return has_bytes ? header->text : NULL;
}

json_t *warren_message_header_json(const warren_message *message, const char *name) {
    const struct field *header = find(message, name);
    return header ? field_to_typed_json(header) : NULL;
}

json_t *warren_message_headers(const warren_message *message) {
    return fields_to_json(message ? message->headers : NULL);
}
