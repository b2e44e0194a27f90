/*
 * The private side of a message. One thread builds a message and then seals it, which makes it
 * immutable. After that, any thread may read it.
 *
 * A message that could not be built or decoded carries a fault, which is reported when it is used.
 */
#ifndef CORE_MESSAGE_H
#define CORE_MESSAGE_H

#include "core/attachment_list.h"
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
    PROPERTY_CLUSTER_ID,
    PROPERTY_COUNT,
};

enum presence {
    /* These four are sent even when their value is zero, false or empty. */
    HAS_DELIVERY_MODE = 1 << 0,
    HAS_PRIORITY = 1 << 1,
    HAS_TIMESTAMP = 1 << 2,
    HAS_HEADERS = 1 << 3,
    HAS_OWN_PROPERTIES = 1 << 4,  /* The program has set some, rather than Warren. */
    HAS_ROUTING_HEADERS = 1 << 5, /* The program may have set CC or BCC. */
    HAS_DROPPED_PLAIN = 1 << 6,   /* It read as plain until it was sent: see compression.h. */
};

struct warren_message {
    struct refcount refs;
    atomic_bool sealed;
    bool travelled;         /* It was sent or received, so it has per-hop properties. */
    bool has_small_headers; /* It is sealed, and its headers are known to be within the limit. */
    bool is_exact;          /* It comes from warren_message_copy. Read it before it is sealed. */
    bool has_failed;        /* See message_as_failed. */
    uint8_t present;        /* Of enum presence. */
    bool persistent;
    uint8_t priority;
    uint8_t property_sizes[PROPERTY_COUNT];
    warren_error_kind fault_kind;
    uint32_t spool_limit; /* Not 0 if its own body is a mapped file: see spool.h. */
    const char *fault;    /* Why building or decoding failed, or NULL. Static, or in `arena`. */
    const char *properties[PROPERTY_COUNT]; /* Each is NULL or zero-terminated. */
    int64_t timestamp;                      /* Seconds since the epoch, or 0. */
    struct field *headers;
    const char *route; /* NULL, or where a call or a reply goes: see message_set_route. */

    char *body; /* Followed by a zero byte. */
    size_t size;
    warren_message *body_owner; /* Set if the body is another message's. */
    warren_message *plain;      /* Has the inflated body, or is NULL: see compression.h. */
    warren_message *untraced;   /* Or NULL. The message before a span rewrote its trace headers. */
    _Atomic(json_t *) json;
    struct attachment_list attachments;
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

/* Marks an unsealed message as not fit to send or handle, and copies `fault`. Returns false. */
bool message_set_fault(warren_message *message, warren_error_kind kind, const char *fault);

static inline bool message_is_sound(const warren_message *message) {
    return message->fault == NULL;
}

static inline bool message_is_mutable(const warren_message *message) {
    return message && !atomic_load_explicit(&message->sealed, memory_order_relaxed);
}

/* Otherwise its properties are those of another send, as when an interceptor forwards its message.
 */
static inline bool message_has_own_properties(const warren_message *message) {
    return message->present & HAS_OWN_PROPERTIES;
}

static inline bool message_has_delivery_mode(const warren_message *message) {
    return message->persistent || (message->present & HAS_DELIVERY_MODE);
}

/* Whether the user has set it, so that it wins over a sender's default. */
static inline bool message_has_own_delivery_mode(const warren_message *message) {
    return message_has_own_properties(message) && message_has_delivery_mode(message);
}

static inline bool message_has_priority(const warren_message *message) {
    return message->priority || (message->present & HAS_PRIORITY);
}

static inline bool message_has_timestamp(const warren_message *message) {
    return message->timestamp || (message->present & HAS_TIMESTAMP);
}

/* Returns false if the message has no expiration, or one that the broker would refuse. */
bool message_expiration(const warren_message *message, int64_t *ms);

/* Makes the message immutable. This happens when it is sent, or once it has been received. */
void message_seal(warren_message *message);

/* Returns a new, unsealed copy of `message` that shares its body. */
warren_message *message_clone(warren_message *message);

/* Takes `copy`, a changed clone of `*message`. If `succeeded`, it is sealed and replaces that
 * reference. Otherwise `*message` stays. Returns `succeeded`. */
bool message_replace_if(bool succeeded, warren_message **message, warren_message *copy);

/*
 * Takes ownership of `message`, and returns a message that only the caller holds and may change.
 * That is `message` itself if it is unsealed and not shared. Otherwise it is a copy, without the
 * per-hop headers and properties of an earlier send. For NULL it is an empty message.
 */
warren_message *message_for_sending(warren_message *message);

/* Returns a new reference to what the program gets in place of `message`, which could not be
 * published, or NULL for NULL. If it sends that again, the message keeps the properties that the
 * program gave it. */
warren_message *message_as_failed(warren_message *message);

/* Fails if the message has a fault, or if its body or headers exceed their limit. */
bool message_check(const warren_message *message, size_t max_body_size, warren_error *error);

/* The setters copy their arguments. On a sealed message they only return false. Any other failure
 * also gives the message a fault. A NULL `data` or `text` removes the property. */
bool message_set_property(warren_message *message, enum property property, const void *data,
                          size_t size);
bool message_set_text(warren_message *message, enum property property, const char *text);
bool message_set_field(warren_message *message, const struct field *field);

/* Whether the header is CC or BCC, which the broker reads as further routing keys. */
bool header_is_for_routing(const char *name);

/* Sets a header to a list of strings; `values` ends with NULL. */
bool message_set_list(warren_message *message, const char *name, const char *const *values);

/* Copies the header of that name if `from` has it. */
void message_copy_header(warren_message *message, const warren_message *from, const char *name);

/* Frees what was parsed from the body, which is about to change. */
void message_forget_parsed(warren_message *message);

/* Returns a new value that the caller may change. (warren_message_json returns a shared one.) */
json_t *message_parse_json(const warren_message *message, warren_error *error);

/* Compares the bodies as they travel, without inflating them. */
bool message_same_body(const warren_message *a, const warren_message *b);

/* An absent property is the same as an empty one. */
bool message_same_property(const warren_message *a, const warren_message *b, enum property which);

/* Returns a property as a C string, or NULL if it is absent or contains a zero byte. */
const char *message_text(const warren_message *message, enum property property);

#endif
