/* The values that a broker's timestamp interceptor sets. No state. */
#include "core/timestamps.h"

#include "core/headers.h"

struct timestamps timestamps_of(const warren_message *message) {
    return (struct timestamps){message->timestamp,
                               field_find(message->headers, HEADER_MILLISECONDS)};
}

bool timestamps_may_be_brokers(const warren_message *message) {
    return field_find(message->headers, HEADER_MILLISECONDS) != NULL;
}

/* A NULL `value` removes the header. */
static void set_header(warren_message *message, const char *name, const struct field *value) {
    if (!value) {
        warren_message_remove_header(message, name);
        return;
    }
    struct field renamed = *value;
    renamed.name = name;
    message_set_field(message, &renamed);
}

void timestamps_save(warren_message *message) {
    const struct timestamps saved = timestamps_saved(message);
    const struct timestamps own = timestamps_of(message);
    if (saved.seconds || saved.milliseconds)
        return;
    if (own.seconds)
        warren_message_set_header_integer(message, HEADER_ORIGINAL_TIMESTAMP, own.seconds);
    if (own.milliseconds)
        set_header(message, HEADER_ORIGINAL_MILLISECONDS, own.milliseconds);
}

struct timestamps timestamps_saved(const warren_message *message) {
    struct timestamps saved = {0, field_find(message->headers, HEADER_ORIGINAL_MILLISECONDS)};
    warren_message_header_integer(message, HEADER_ORIGINAL_TIMESTAMP, &saved.seconds);
    return saved;
}

void timestamps_restore(warren_message *message, struct timestamps timestamps) {
    set_header(message, HEADER_BROKERS_MILLISECONDS, timestamps_of(message).milliseconds);
    set_header(message, HEADER_MILLISECONDS, timestamps.milliseconds);
    if (warren_message_remove_property(message, WARREN_PROPERTY_TIMESTAMP))
        message->timestamp = timestamps.seconds;
}
