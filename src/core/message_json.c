/*
 * JSON bodies. They are printed when a message is created, and parsed on first use. Safe on any
 * thread.
 */
#include "core/error.h"
#include "core/limits.h"
#include "core/message.h"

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

warren_message *warren_message_from_json(json_t *value) {
    warren_message *message = print(value);
    json_decref(value);
    return message;
}

/* jansson recurses to 2,048 levels, which is more than a small stack holds. */
static bool is_too_deep(const char *text, size_t size) {
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < size && depth <= LIMIT_JSON_DEPTH; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else
            depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
    }
    return depth > LIMIT_JSON_DEPTH;
}

json_t *message_parse_json(const warren_message *message, warren_error *error) {
    const char *text = message->body;
    const size_t size = message->size;
    if (is_too_deep(text, size)) {
        error_set(error, WARREN_TOO_LARGE, "the JSON is nested over %d levels deep",
                  LIMIT_JSON_DEPTH);
        return NULL;
    }
    /* jansson misses a zero byte that follows a number or a keyword. */
    const char *zero = memchr(text, '\0', size);
    if (zero) {
        error_set(error, WARREN_INVALID, "malformed JSON: a zero byte at offset %td", zero - text);
        return NULL;
    }
    json_error_t problem;
    json_t *value = json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    if (!value)
        error_set(error, WARREN_INVALID, "malformed JSON at line %d, column %d: %s", problem.line,
                  problem.column, problem.text);
    return value;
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
