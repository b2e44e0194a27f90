/* Text in fixed-size buffers, and names that must fit AMQP's limits. Safe on any thread. */
#include "core/text.h"

#include "core/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistr.h>

enum { DECIMAL = 10, QUOTED_NAME_BYTES = 40, DELETE = 0x7f, LAST_CONTROL = 0x9f };

static const char replacement[] = "\xEF\xBF\xBD";

/* Returns the length of the first character of `data`, or 0 if it is not valid UTF-8. */
static size_t character_at(const char *data, size_t size, ucs4_t *character) {
    const int length = u8_mbtoucr(character, (const uint8_t *)data, size);
    return length > 0 ? (size_t)length : 0;
}

static void drop_partial_character(char *text, size_t length) {
    enum { INCOMPLETE = -2, LONGEST_PART = 3 };
    for (size_t part = 1; part <= LONGEST_PART && part <= length; part++) {
        ucs4_t character = 0;
        if (u8_mbtoucr(&character, (const uint8_t *)text + length - part, part) == INCOMPLETE)
            text[length - part] = '\0';
    }
}

bool text_vformat(char *buffer, size_t size, const char *format, va_list arguments) {
    const int length = vsnprintf(buffer, size, format, arguments);
    if (length >= 0 && (size_t)length < size)
        return true;
    if (length < 0)
        buffer[0] = '\0';
    else
        drop_partial_character(buffer, size - 1);
    return false;
}

bool text_format(char *buffer, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const bool whole = text_vformat(buffer, size, format, arguments);
    va_end(arguments);
    return whole;
}

bool text_is_utf8(const char *data, size_t size) {
    return u8_check((const uint8_t *)data, size) == NULL;
}

json_t *text_to_json(const char *data, size_t size) {
    if (text_is_utf8(data, size))
        return json_stringn_nocheck(data, size);
    char *repaired = malloc(size * strlen(replacement));
    if (!repaired)
        return NULL;
    char *end = repaired;
    for (size_t at = 0; at < size;) {
        ucs4_t character = 0;
        const size_t length = character_at(data + at, size - at, &character);
        end = length ? mempcpy(end, data + at, length)
                     : mempcpy(end, replacement, strlen(replacement));
        at += length ? length : 1;
    }
    json_t *string = json_stringn_nocheck(repaired, (size_t)(end - repaired));
    free(repaired);
    return string;
}

void text_escape(char *buffer, size_t size, const char *text) {
    const size_t longest_piece = sizeof "\\xNN";
    size_t used = 0;
    for (size_t left = strlen(text); left && used + longest_piece <= size;) {
        ucs4_t character = 0;
        size_t length = character_at(text, left, &character);
        if (length && character >= ' ' && (character < DELETE || character > LAST_CONTROL)) {
            memcpy(buffer + used, text, length);
            used += length;
        } else {
            length = 1;
            used += (size_t)snprintf(buffer + used, longest_piece, "\\x%02x", (unsigned char)*text);
        }
        text += length;
        left -= length;
    }
    buffer[used] = '\0';
}

bool text_to_integer(const char *data, size_t size, int64_t *value) {
    char digits[sizeof "-9223372036854775808"];
    if (size == 0 || size >= sizeof digits || (*data != '-' && (*data < '0' || *data > '9')))
        return false;
    memcpy(digits, data, size);
    digits[size] = '\0';
    char *end = NULL;
    errno = 0;
    const intmax_t parsed = strtoimax(digits, &end, DECIMAL);
    if (errno || end != digits + size)
        return false;
    *value = parsed;
    return true;
}

static bool refuse_length(const char *name, size_t length, const char *what, warren_error *error) {
    char start[QUOTED_NAME_BYTES];
    text_format(start, sizeof start, "%s", name);
    return error_set(error, WARREN_TOO_LARGE, "the %s \"%s...\" has %zu bytes; the limit is %d",
                     what, start, length, WARREN_NAME_MAX);
}

static bool refuse_line_break(const char *name, const char *what, warren_error *error) {
    char printable[NAME_SIZE];
    text_escape(printable, sizeof printable, name);
    return error_set(error, WARREN_INVALID, "the %s \"%s\" holds a line break", what, printable);
}

bool name_check(const char *name, const char *what, warren_error *error) {
    if (!name || !*name)
        return error_set(error, WARREN_INVALID, "the %s is empty", what);
    const size_t length = strlen(name);
    if (length > WARREN_NAME_MAX)
        return refuse_length(name, length, what, error);
    return text_is_utf8(name, length) ||
           error_set(error, WARREN_INVALID, "the %s is not UTF-8", what);
}

bool name_format(char name[NAME_SIZE], const char *what, warren_error *error, const char *format,
                 ...) {
    va_list arguments;
    va_start(arguments, format);
    const size_t length = (size_t)vsnprintf(name, NAME_SIZE, format, arguments);
    va_end(arguments);
    if (length > WARREN_NAME_MAX)
        return refuse_length(name, length, what, error);
    /* RabbitMQ strips line breaks from a name when it is declared, but not when it is used. */
    return !strpbrk(name, "\r\n") || refuse_line_break(name, what, error);
}

void text_random_hex(char *buffer, size_t size) {
    static const char digits[] = "0123456789abcdef";
    /* getrandom never returns fewer bytes than asked for, up to 256. */
    while (getrandom(buffer, size - 1, 0) < 0 && errno == EINTR)
        continue;
    for (size_t i = 0; i + 1 < size; i++)
        buffer[i] = digits[(unsigned char)buffer[i] % strlen(digits)];
    buffer[size - 1] = '\0';
}
