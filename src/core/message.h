/*
 * The private side of a message. One thread builds a message and then seals it, which makes it
 * immutable. After that, any thread may read it.
 *
 * A message that could not be built or decoded carries a fault, which is reported when it is used.
 */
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
    /* The rest describe one hop, from a sender to a receiver. */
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
    bool travelled;         /* It was sent or received, so it has per-hop properties. */
    bool has_small_headers; /* It is sealed, and its headers are known to be within the limit. */
    bool persistent;
    uint8_t priority;
    uint8_t property_sizes[PROPERTY_COUNT];
    warren_error_kind fault_kind;
    uint32_t spool_limit; /* Not 0 if its own body is a mapped file: see spool.h. */
    const char *fault;    /* Why building or decoding failed, as static text, or NULL. */
    const char *properties[PROPERTY_COUNT]; /* Each is NULL or zero-terminated. */
    int64_t timestamp;                      /* Seconds since the epoch, or 0. */
    struct field *headers;
    char *body; /* Followed by a zero byte. */
    size_t size;
    warren_message *body_owner; /* Set if the body is another message's. */
    _Atomic(json_t *) json;
    struct arena arena;
};

/*
 * Returns a new message with a body of `size` bytes for the caller to fill in. It never returns
 * NULL. If out of memory, it returns a sealed message with a fault and no body, so check
 * message_is_sound before writing the body.
 */
warren_message *message_new(size_t size);

/* Returns a new, sealed message with a fault, in place of one that could not be built. */
warren_message *message_faulty(warren_error_kind kind, const char *fault);

/* Marks an unsealed message as not fit to send or handle. Returns false. */
bool message_set_fault(warren_message *message, warren_error_kind kind, const char *fault);

static inline bool message_is_sound(const warren_message *message) {
    return message->fault == NULL;
}

/* Makes the message immutable. This happens when it is sent, or once it has been received. */
void message_seal(warren_message *message);

/* Returns a new, unsealed copy of `message` that shares its body. */
warren_message *message_clone(warren_message *message);

/*
 * Takes ownership of `message`, and returns a message that only the caller holds and may change.
 * That is `message` itself if it is unsealed and not shared. Otherwise it is a copy, without the
 * per-hop headers and properties of an earlier send. For NULL it is an empty message.
 */
warren_message *message_for_sending(warren_message *message);

/* Fails if the message has a fault, or if its body or headers exceed their limit. */
bool message_check(const warren_message *message, size_t max_body_size, warren_error *error);

/* The setters copy their arguments. On a sealed message they only return false. Any other failure
 * also gives the message a fault. A NULL `data` or `text` removes the property. */
bool message_set_property(warren_message *message, enum property property, const void *data,
                          size_t size);
bool message_set_text(warren_message *message, enum property property, const char *text);
bool message_set_field(warren_message *message, const struct field *field);

/* Sets a header to a list of strings; `values` ends with NULL. */
bool message_set_list(warren_message *message, const char *name, const char *const *values);

/* Copies the header of that name if `from` has it. */
void message_copy_header(warren_message *message, const warren_message *from, const char *name);

/* Returns a new value that the caller may change. (warren_message_json returns a shared one.) */
json_t *message_parse_json(const warren_message *message, warren_error *error);

/* Returns a property as a C string, or NULL if it is absent or contains a zero byte. */
const char *message_text(const warren_message *message, enum property property);

#endif
