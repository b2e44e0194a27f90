/*
 * Reads and changes a message's properties. Only the thread that builds a message changes it. Any
 * thread may read a sealed one.
 */
#include "core/compression.h"
#include "core/container.h"
#include "core/field_json.h"
#include "core/limits.h"
#include "core/message.h"
#include "core/text.h"

#include <inttypes.h>
#include <string.h>

enum { TRANSIENT = 1, PERSISTENT = 2 };

#define NOT_TEXT PROPERTY_COUNT

static const struct {
    const char *name;
    enum property text;
    int64_t least, most;
    const char *fault; /* Set if the value must be a number from `least` to `most`. */
} properties[] = {
    [WARREN_PROPERTY_CONTENT_TYPE] = {"content_type", PROPERTY_CONTENT_TYPE},
    [WARREN_PROPERTY_CONTENT_ENCODING] = {"content_encoding", PROPERTY_CONTENT_ENCODING},
    [WARREN_PROPERTY_DELIVERY_MODE] = {"delivery_mode", NOT_TEXT, TRANSIENT, PERSISTENT,
                                       "the delivery_mode must be 1 (transient) or 2 (persistent)"},
    [WARREN_PROPERTY_PRIORITY] = {"priority", NOT_TEXT, 0, UINT8_MAX,
                                  "the priority must be a whole number from 0 to 255"},
    [WARREN_PROPERTY_CORRELATION_ID] = {"correlation_id", PROPERTY_CORRELATION_ID},
    [WARREN_PROPERTY_REPLY_TO] = {"reply_to", PROPERTY_REPLY_TO},
    [WARREN_PROPERTY_EXPIRATION] = {"expiration", PROPERTY_EXPIRATION, 0, LIMIT_EXPIRATION_MS,
                                    "the expiration must be a whole number of milliseconds, from 0 "
                                    "to 315360000000 (ten years)"},
    [WARREN_PROPERTY_MESSAGE_ID] = {"message_id", PROPERTY_MESSAGE_ID},
    [WARREN_PROPERTY_TIMESTAMP] = {"timestamp", NOT_TEXT, 0, INT64_MAX,
                                   "the timestamp must be a whole number of seconds since 1970"},
    [WARREN_PROPERTY_TYPE] = {"type", PROPERTY_TYPE},
    [WARREN_PROPERTY_USER_ID] = {"user_id", PROPERTY_USER_ID},
    [WARREN_PROPERTY_APP_ID] = {"app_id", PROPERTY_APP_ID},
    [WARREN_PROPERTY_CLUSTER_ID] = {"cluster_id", PROPERTY_CLUSTER_ID},
};

static bool is_known(warren_property property) {
    return (size_t)property < LENGTH_OF(properties);
}

static bool is_text(warren_property property) {
    return is_known(property) && properties[property].text != NOT_TEXT;
}

/* RabbitMQ accepts a plus sign in an expiration. */
static bool parse_number(warren_property property, const char *text, size_t size, int64_t *number) {
    const size_t sign = size > 1 && text[0] == '+' && text[1] != '-';
    return text_to_integer(text + sign, size - sign, number) &&
           *number >= properties[property].least && *number <= properties[property].most;
}

bool message_set_property(warren_message *message, enum property property, const void *data,
                          size_t size) {
    if (!message_is_mutable(message))
        return false;
    if (size > WARREN_NAME_MAX)
        return message_set_fault(message, WARREN_TOO_LARGE,
                                 "a content type, id or other property is over 255 bytes");
    const char *old_value = message->properties[property];
    message->properties[property] = data ? arena_copy(&message->arena, data, size) : NULL;
    message->property_sizes[property] = data ? (uint8_t)size : 0;
    if (property == PROPERTY_CONTENT_ENCODING && message->plain)
        message_follow_encoding(message, old_value);
    return !data || message->properties[property] ||
           message_set_fault(message, WARREN_NO_RESOURCE, "out of memory");
}

bool message_set_text(warren_message *message, enum property property, const char *text) {
    return message_set_property(message, property, text, text ? strlen(text) : 0);
}

const char *message_text(const warren_message *message, enum property property) {
    const char *text = message ? message->properties[property] : NULL;
    return text && strlen(text) == message->property_sizes[property] ? text : NULL;
}

bool message_same_property(const warren_message *a, const warren_message *b, enum property which) {
    const size_t size = a->property_sizes[which];
    return size == b->property_sizes[which] &&
           (size == 0 || memcmp(a->properties[which], b->properties[which], size) == 0);
}

bool message_expiration(const warren_message *message, int64_t *ms) {
    const char *text = message->properties[PROPERTY_EXPIRATION];
    return text && parse_number(WARREN_PROPERTY_EXPIRATION, text,
                                message->property_sizes[PROPERTY_EXPIRATION], ms);
}

/* `number` is 0 for a property that is not present. */
static void set_number(warren_message *message, warren_property property, int64_t number,
                       bool is_present) {
    enum presence flag = HAS_TIMESTAMP;
    if (property == WARREN_PROPERTY_DELIVERY_MODE) {
        flag = HAS_DELIVERY_MODE;
        message->persistent = number == PERSISTENT;
    } else if (property == WARREN_PROPERTY_PRIORITY) {
        flag = HAS_PRIORITY;
        message->priority = (uint8_t)number;
    } else {
        message->timestamp = number;
    }
    message->present = (uint8_t)(is_present ? message->present | flag : message->present & ~flag);
}

/* The broker closes a channel that sends this address without consuming from it. */
static bool is_direct_reply_to(const void *data, size_t size) {
    static const char address[] = "amq.rabbitmq.reply-to";
    return size == strlen(address) && memcmp(data, address, size) == 0;
}

bool warren_message_set_property_bytes(warren_message *message, warren_property property,
                                       const void *data, size_t size) {
    if (!message_is_mutable(message))
        return false;
    if (!is_known(property))
        return message_set_fault(message, WARREN_INVALID, "the property is not a warren_property");
    int64_t number = 0;
    if (data && properties[property].fault && !parse_number(property, data, size, &number))
        return message_set_fault(message, WARREN_INVALID, properties[property].fault);
    if (data && property == WARREN_PROPERTY_REPLY_TO && is_direct_reply_to(data, size))
        return message_set_fault(
            message, WARREN_INVALID,
            "a publisher cannot receive at the reply_to amq.rabbitmq.reply-to: "
            "name a queue, or make a call");
    message->present |= HAS_OWN_PROPERTIES;
    if (is_text(property))
        return message_set_property(message, properties[property].text, data, data ? size : 0);
    set_number(message, property, number, data != NULL);
    return true;
}

bool warren_message_set_property(warren_message *message, warren_property property,
                                 const char *value) {
    return warren_message_set_property_bytes(message, property, value, value ? strlen(value) : 0);
}

bool warren_message_set_property_integer(warren_message *message, warren_property property,
                                         int64_t value) {
    char text[sizeof "-9223372036854775808"];
    text_format(text, sizeof text, "%" PRId64, value);
    return warren_message_set_property(message, property, text);
}

bool warren_message_remove_property(warren_message *message, warren_property property) {
    return warren_message_set_property(message, property, NULL);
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

const char *warren_message_property(const warren_message *message, warren_property property) {
    return is_text(property) ? message_text(message, properties[property].text) : NULL;
}

const void *warren_message_property_bytes(const warren_message *message, warren_property property,
                                          size_t *size) {
    const bool may_have = message && is_text(property);
    if (size)
        *size = may_have ? message->property_sizes[properties[property].text] : 0;
    return may_have ? message->properties[properties[property].text] : NULL;
}

static bool give(int64_t *value, int64_t number) {
    *value = number;
    return true;
}

bool warren_message_property_integer(const warren_message *message, warren_property property,
                                     int64_t *value) {
    if (!message || !value)
        return false;
    if (property == WARREN_PROPERTY_DELIVERY_MODE)
        return message_has_delivery_mode(message) &&
               give(value, message->persistent ? PERSISTENT : TRANSIENT);
    if (property == WARREN_PROPERTY_PRIORITY)
        return message_has_priority(message) && give(value, message->priority);
    if (property == WARREN_PROPERTY_TIMESTAMP)
        return message_has_timestamp(message) && give(value, message->timestamp);
    if (property == WARREN_PROPERTY_EXPIRATION)
        return message_expiration(message, value);
    const char *text = warren_message_property(message, property);
    return text && text_to_integer(text, strlen(text), value);
}

json_t *warren_message_properties(const warren_message *message) {
    json_t *object = json_object();
    for (warren_property property = 0; is_known(property) && object; property++) {
        size_t size = 0;
        struct field value = {.kind = FIELD_INTEGER};
        const char *text = warren_message_property_bytes(message, property, &size);
        if (text)
            value = (struct field){.kind = FIELD_TEXT, .text = text, .size = (uint32_t)size};
        else if (!warren_message_property_integer(message, property, &value.integer))
            continue;
        if (json_object_set_new(object, properties[property].name, field_to_typed_json(&value))) {
            json_decref(object);
            object = NULL;
        }
    }
    return object;
}
