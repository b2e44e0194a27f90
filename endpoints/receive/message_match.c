/* Recognises a message when it is delivered again. No state. */
#include "endpoints/receive/message_match.h"

#include "core/headers.h"
#include "endpoints/receive/message_copy.h"

#include <string.h>

/* A broker that timestamps messages does so for a copy too. */
static bool is_changed_by_return(const char *name) {
    return copy_changes_header(name) || strcmp(name, HEADER_MILLISECONDS) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth of fields is bounded. */
static bool is_same_value(const struct field *a, const struct field *b) {
    if (a->kind != b->kind)
        return false;
    switch (a->kind) {
    case FIELD_NULL:
        return true;
    case FIELD_BOOLEAN:
        return a->boolean == b->boolean;
    case FIELD_DECIMAL:
        return a->decimal.value == b->decimal.value && a->decimal.places == b->decimal.places;
    case FIELD_TEXT:
    case FIELD_BYTES:
        return a->size == b->size && memcmp(a->text, b->text, a->size) == 0;
    case FIELD_LIST:
    case FIELD_TABLE:
        for (a = a->items, b = b->items; a && b; a = a->next, b = b->next)
            if ((a->name && strcmp(a->name, b->name) != 0) || !is_same_value(a, b))
                return false;
        return !a && !b;
    default:
        return a->integer == b->integer; /* Also the bits of a real. */
    }
}

static bool has_headers_of(const warren_message *message, const warren_message *other) {
    for (const struct field *header = other->headers; header; header = header->next) {
        if (is_changed_by_return(header->name))
            continue;
        const struct field *own = field_find(message->headers, header->name);
        if (!own || !is_same_value(own, field_find(other->headers, header->name)))
            return false;
    }
    return true;
}

bool message_matches(const warren_message *a, const warren_message *b) {
    if (a->size != b->size)
        return false;
    for (enum property property = 0; property < PROPERTY_EXPIRATION; property++) {
        const size_t size = a->property_sizes[property];
        if (size != b->property_sizes[property] ||
            (size && memcmp(a->properties[property], b->properties[property], size) != 0))
            return false;
    }
    return memcmp(a->body, b->body, a->size) == 0 && has_headers_of(a, b) && has_headers_of(b, a);
}
