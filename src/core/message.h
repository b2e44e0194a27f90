/* The inside of a message. One thread builds it; once it is sealed, any thread may read it. */
#ifndef CORE_MESSAGE_H
#define CORE_MESSAGE_H

#include "core/field.h"
#include "core/refcount.h"

#include <warren/message.h>

#define CONTENT_TYPE_JSON "application/json"

/* The properties that are short strings. They may hold any bytes. */
enum property {
    PROPERTY_CONTENT_TYPE,
    PROPERTY_CONTENT_ENCODING,
    PROPERTY_MESSAGE_ID,
    PROPERTY_APP_ID,
    /* From here on they describe one trip. */
    PROPERTY_TYPE,
    PROPERTY_REPLY_TO,
    PROPERTY_CORRELATION_ID,
    PROPERTY_EXPIRATION,
    PROPERTY_USER_ID,
    PROPERTY_COUNT,
};

struct warren_message {
    struct refcount refs;
    atomic_bool sealed;
    bool travelled;         /* It was sent or received, so it holds the properties of a trip. */
    bool has_small_headers; /* It is sealed, and they are known to be within their limit. */
    bool persistent;
    uint8_t priority;
    uint8_t property_sizes[PROPERTY_COUNT];
    warren_error_kind fault_kind;
    const char *fault; /* Static: why it could not be built or decoded whole, or NULL. */
    const char *properties[PROPERTY_COUNT]; /* NULL, or with a zero byte after them. */
    int64_t timestamp;                      /* Seconds since the epoch, or 0. */
    struct field *headers;
    char *body; /* With a zero byte after it. */
    size_t size;
    warren_message *body_owner; /* Set if the body is another message's. */
    _Atomic(json_t *) json;
    struct arena arena;
};

/* New, with room for a body of `size` bytes that the caller fills in. Never NULL: without memory
 * it is a sealed message with a fault and no room, which message_is_sound tells. */
warren_message *message_new(size_t size);

/* New, and sealed: stands for a message that could not be built. */
warren_message *message_faulty(warren_error_kind kind, const char *fault);

/* Marks an unsealed message as not fit to send or handle. Returns false. */
bool message_set_fault(warren_message *message, warren_error_kind kind, const char *fault);

static inline bool message_is_sound(const warren_message *message) {
    return message->fault == NULL;
}

/* Ends all changes, as a message is sent or once it has been received. */
void message_seal(warren_message *message);

/* New and unsealed, with everything that `message` has and sharing its body. */
warren_message *message_clone(warren_message *message);

/* Takes `message`, or NULL for an empty one, and returns one that the caller alone may address:
 * the same if nobody else holds it, else a copy without the marks of an earlier trip. */
warren_message *message_for_sending(warren_message *message);

/* Reports a message's fault, or a body or headers past their limit. */
bool message_check(const warren_message *message, size_t max_body_size, warren_error *error);

/* The setters copy their arguments. They return false on a sealed message, and also set a fault
 * when they fail on any other. A NULL `data` or `text` removes the property. */
bool message_set_property(warren_message *message, enum property property, const void *data,
                          size_t size);
bool message_set_text(warren_message *message, enum property property, const char *text);
bool message_set_field(warren_message *message, const struct field *field);

/* Sets a header to a list of strings; `values` ends with NULL. */
bool message_set_list(warren_message *message, const char *name, const char *const *values);

/* Copies the header of that name if `from` has it. */
void message_copy_header(warren_message *message, const warren_message *from, const char *name);

/* New, and the caller's to change, unlike what warren_message_json shares. */
json_t *message_parse_json(const warren_message *message, warren_error *error);

/* A property as a C string. NULL if it is absent or has a zero byte inside. */
const char *message_text(const warren_message *message, enum property property);

#endif
