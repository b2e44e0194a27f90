/* The wire form of a failure. Safe on any thread. */
#include "endpoints/dialects/failure.h"

#include "core/compression.h"
#include "core/error.h"
#include "core/json_text.h"
#include "core/text.h"

#include <limits.h>
#include <string.h>

static const char failure_type[] = "error";

static json_t *json_text(const char *text) {
    return text_to_json(text, strlen(text));
}

warren_message *failure_new(int code, const char *name, const char *text, json_t *details) {
    warren_message *failure =
        warren_message_from_json(json_pack("{s:i, s:o, s:o, s:o*}", "code", code, "name",
                                           json_text(name ? name : error_code_name(code)),
                                           "message", json_text(text), "details", details));
    message_set_text(failure, PROPERTY_TYPE, failure_type);
    return failure;
}

warren_message *failure_from_error(const warren_error *error) {
    json_t *details = NULL;
    if (error->details[0]) {
        details = json_text_parse(error->details, strlen(error->details), NULL);
        if (!details)
            details = json_text(error->details);
    }
    return failure_new(error->code ? error->code : CODE_INTERNAL,
                       error->name[0] ? error->name : NULL, error->message, details);
}

bool is_failure(const warren_message *message) {
    const char *type = message_text(message, PROPERTY_TYPE);
    return type && strcmp(type, failure_type) == 0;
}

void failure_mark(warren_message *reply, bool has_failed) {
    if (has_failed != is_failure(reply))
        message_set_text(reply, PROPERTY_TYPE, has_failed ? failure_type : NULL);
}

static void copy_details(json_t *details, warren_error *error) {
    if (!details || json_is_null(details))
        return;
    warren_message *text = warren_message_from_json(json_incref(details));
    if (text->size < sizeof error->details)
        memcpy(error->details, text->body, text->size + 1);
    warren_message_release(text);
}

void failure_to_error(warren_message *failure, warren_error *error) {
    /* Retries and spans read a failure before its admission, on the I/O thread. */
    enum { MOST_INFLATED_SIZE = 64 << 10 };
    warren_message_ref(failure);
    message_inflate(&failure, MOST_INFLATED_SIZE, NULL);
    json_t *fields = warren_message_json(failure, NULL);
    const json_int_t code = json_integer_value(json_object_get(fields, "code"));
    const char *text = json_string_value(json_object_get(fields, "message"));
    if (!text)
        text = warren_message_size(failure) ? warren_message_data(failure)
                                            : "the service failed, and gave no reason";
    warren_error_set(error, code && code >= INT_MIN && code <= INT_MAX ? (int)code : CODE_INTERNAL,
                     json_string_value(json_object_get(fields, "name")), "%s", text);
    copy_details(json_object_get(fields, "details"), error);
    if (code == CODE_DEADLOCK && strcmp(error->name, error_code_name(CODE_DEADLOCK)) == 0)
        error->kind = WARREN_DEADLOCK;
    warren_message_release(failure);
}

void failure_blame_reply(warren_error *error) {
    if (error && (error->kind == WARREN_INVALID || error->kind == WARREN_TOO_LARGE))
        warren_error_set(error, CODE_INTERNAL, "bad_reply", "%s", error->message);
}
