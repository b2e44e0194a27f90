/*
 * JSON bodies. They are printed when a message is created, and parsed on first use. Safe on any
 * thread.
 */
#include "core/compression.h"
#include "core/container.h"
#include "core/error.h"
#include "core/json_placeholder.h"
#include "core/json_text.h"
#include "core/limits.h"
#include "core/message.h"
#include "core/text.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_JSON_SIZE = 2048, TOO_DEEP = DBL_DECIMAL_DIG + 1 };

static int digits_for_real(double real, int digits) {
    for (; digits < DBL_DECIMAL_DIG; digits++) {
        char text[sizeof "-1.2345678901234567e-308"];
        if (snprintf(text, sizeof text, "%.*g", digits, real) > 0 && strtod(text, NULL) == real)
            break;
    }
    return digits;
}

/* Returns the fewest digits that print every real in `value` exactly, so 19.99 stays 19.99. */
static int digits_for(json_t *value, int digits, int depth) {
    if (json_is_real(value))
        return digits_for_real(json_real_value(value), digits);
    if (depth == LIMIT_JSON_DEPTH && (json_is_array(value) || json_is_object(value)))
        return TOO_DEEP;
    for (size_t i = 0; i < json_array_size(value) && digits != TOO_DEEP; i++)
        digits = digits_for(json_array_get(value, i), digits, depth + 1);
    for (void *iterator = json_object_iter(value); iterator && digits != TOO_DEEP;
         iterator = json_object_iter_next(value, iterator))
        digits = digits_for(json_object_iter_value(iterator), digits, depth + 1);
    return digits;
}

static warren_message *print(json_t *value) {
    if (!value)
        return message_faulty(WARREN_INVALID, "the JSON value is NULL, as jansson makes it for a "
                                              "wrong format, text that is not UTF-8, or NaN");
    int digits = digits_for(value, DBL_DIG, 0);
    /* A few powers of two are exact in 15 digits and in 17, but not in 16. */
    if (digits == DBL_DIG + 1)
        digits = digits_for(value, digits, 0);
    if (digits == TOO_DEEP)
        return message_faulty(WARREN_TOO_LARGE, "the JSON is nested over 128 levels deep");
    const size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | (size_t)JSON_REAL_PRECISION(digits);
    char text[USUAL_JSON_SIZE];
    const size_t size = json_dumpb(value, text, sizeof text, flags);
    if (size == 0)
        return message_faulty(WARREN_INVALID, "the JSON value cannot be printed");
    if (size <= sizeof text)
        return warren_message_from_bytes(text, size, CONTENT_TYPE_JSON);
    warren_message *message = message_new(size);
    if (message_is_sound(message) && json_dumpb(value, message->body, size, flags) != size)
        message_set_fault(message, WARREN_NO_RESOURCE, "out of memory");
    message_set_text(message, PROPERTY_CONTENT_TYPE, CONTENT_TYPE_JSON);
    return message;
}

/* Takes `printed`. */
static warren_message *restore_placeholders(warren_message *printed) {
    warren_message *message =
        message_new(json_placeholders_restore(printed->body, printed->size, NULL));
    if (message_is_sound(message))
        json_placeholders_restore(printed->body, printed->size, message->body);
    message_set_text(message, PROPERTY_CONTENT_TYPE, CONTENT_TYPE_JSON);
    warren_message_release(printed);
    return message;
}

warren_message *warren_message_from_json(json_t *value) {
    warren_message *message = print(value);
    json_decref(value);
    return message_is_sound(message) && json_placeholders_occur(message->body, message->size)
               ? restore_placeholders(message)
               : message;
}

/* Fills in the charset of a text body, and returns false if that is UTF-8 or not stated. Spring
 * AMQP and Celery state it as the content encoding. */
static bool find_charset(const warren_message *message, char charset[NAME_SIZE]) {
    static const char *const same_as_utf8[] = {"", "utf-8", "utf8", "binary", "identity"};
    const char *type = message->properties[PROPERTY_CONTENT_TYPE];
    const char *parameters = type ? strchr(type, ';') : NULL;
    const char *name = parameters ? strcasestr(parameters, "charset=") : NULL;
    name = name ? name + strlen("charset=")
                : encoding_after_compression(message->properties[PROPERTY_CONTENT_ENCODING]);
    if (!name)
        return false;
    name += strspn(name, "\"' ");
    /* After a slash, iconv would read options. */
    *(char *)mempcpy(charset, name, strcspn(name, "\"' ;,/")) = '\0';
    for (size_t i = 0; i < LENGTH_OF(same_as_utf8); i++)
        if (strcasecmp(charset, same_as_utf8[i]) == 0)
            return false;
    return true;
}

json_t *message_parse_json(const warren_message *message, warren_error *error) {
    if (message_needs_inflating(message)) {
        error_set(error, WARREN_INVALID, "the body is still compressed, so it is not JSON");
        return NULL;
    }
    const warren_message *plain = message_plain(message);
    char charset[NAME_SIZE];
    return plain->size && find_charset(message, charset)
               ? json_text_parse_in(charset, plain->body, plain->size, error)
               : json_text_parse(plain->body, plain->size, error);
}

json_t *warren_message_json(warren_message *message, warren_error *error) {
    if (!handle_given(message, "message", error))
        return NULL;
    json_t *cached = atomic_load_explicit(&message->json, memory_order_acquire);
    if (cached)
        return cached;
    json_t *parsed = message_parse_json(message, error);
    if (!parsed || atomic_compare_exchange_strong(&message->json, &cached, parsed))
        return parsed;
    json_decref(parsed); /* Another reader was first. */
    return cached;
}
