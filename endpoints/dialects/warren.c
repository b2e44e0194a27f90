/* Warren's own convention for requests and replies. Safe on any thread. */
#include "endpoints/dialects/warren.h"

#include "core/error.h"
#include "core/headers.h"
#include "endpoints/dialects/failure.h"

#include <string.h>

static void set_correlation_id(warren_message *message, struct correlation_id id) {
    message_set_property(message, PROPERTY_CORRELATION_ID, id.data, id.size);
}

void dialect_encode_request(warren_message *request, const char *operation, const char *reply_to,
                            struct correlation_id id) {
    message_set_text(request, PROPERTY_TYPE, operation);
    set_correlation_id(request, id);
    dialect_encode_reply_to(request, reply_to);
}

void dialect_encode_reply_to(warren_message *request, const char *reply_to) {
    message_set_text(request, PROPERTY_REPLY_TO, reply_to);
}

void dialect_encode_reply(warren_message *reply, const warren_message *request) {
    set_correlation_id(reply, dialect_correlation_id(request));
}

void dialect_encode_part(warren_message *reply) {
    message_set_text(reply, PROPERTY_TYPE, TYPE_PART);
}

const char *dialect_operation(const warren_message *request) {
    return message_text(request, PROPERTY_TYPE);
}

const char *dialect_reply_to(const warren_message *request) {
    return message_text(request, PROPERTY_REPLY_TO);
}

const char *dialect_correlation_text(const warren_message *message) {
    return message_text(message, PROPERTY_CORRELATION_ID);
}

struct correlation_id dialect_correlation_id(const warren_message *message) {
    return (struct correlation_id){message->properties[PROPERTY_CORRELATION_ID],
                                   message->property_sizes[PROPERTY_CORRELATION_ID]};
}

bool dialect_is_part(const warren_message *reply) {
    const char *type = message_text(reply, PROPERTY_TYPE);
    return type && strcmp(type, TYPE_PART) == 0;
}

bool dialect_check_request(const warren_message *request, const char *operation,
                           warren_error *error) {
    if (!message_has_own_properties(request))
        return true;
    const char *type = dialect_operation(request);
    const char *taken = NULL;
    if (request->properties[PROPERTY_REPLY_TO])
        taken = "reply_to";
    else if (request->properties[PROPERTY_CORRELATION_ID])
        taken = "correlation_id";
    else if (request->properties[PROPERTY_TYPE] &&
             !(type && operation && strcmp(type, operation) == 0))
        taken = "type";
    return !taken || error_set(error, WARREN_INVALID,
                               "a call sets the property %s itself: remove it from the message, or "
                               "send the message with a publisher",
                               taken);
}

warren_message *dialect_own_reply(warren_message *reply) {
    reply = message_for_sending(reply);
    if (is_failure(reply) || dialect_is_part(reply)) {
        message_set_text(reply, PROPERTY_TYPE, NULL);
        message_set_fault(
            reply, WARREN_INVALID,
            "its type is \"error\" or \"part\", which mark failures and streamed parts");
    }
    return reply;
}
