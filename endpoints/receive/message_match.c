/* Recognises a message when it is delivered again. No state. */
#include "endpoints/receive/message_match.h"

#include "core/headers.h"
#include "endpoints/receive/message_copy.h"

#include <string.h>

/* A broker that timestamps messages does so for a copy too. */
static bool is_changed_by_return(const char *name) {
    return copy_changes_header(name) || strcmp(name, HEADER_MILLISECONDS) == 0;
}

static bool has_headers_of(const warren_message *message, const warren_message *other) {
    for (const struct field *header = other->headers; header; header = header->next) {
        if (is_changed_by_return(header->name))
            continue;
        const struct field *own = field_find(message->headers, header->name);
        if (!own || !field_equals(own, field_find(other->headers, header->name)))
            return false;
    }
    return true;
}

bool message_matches(const warren_message *a, const warren_message *b) {
    for (enum property property = 0; property < PROPERTY_EXPIRATION; property++) {
        if (!message_same_property(a, b, property))
            return false;
    }
    return message_same_body(a, b) && has_headers_of(a, b) && has_headers_of(b, a);
}
