/* Text in fixed-size buffers, and names that must fit AMQP's limits. Safe on any thread. */
#ifndef CORE_TEXT_H
#define CORE_TEXT_H

#include <jansson.h>
#include <stdarg.h>
#include <string.h>
#include <warren/error.h>

/* Holds any name or routing key. */
enum { NAME_SIZE = WARREN_NAME_MAX + 1 };

/* Like snprintf, but truncates at a UTF-8 character boundary. Returns false if it truncated. */
bool text_format(char *buffer, size_t size, const char *format, ...) WARREN_PRINTF(3, 4);
bool text_vformat(char *buffer, size_t size, const char *format, va_list arguments)
    WARREN_PRINTF(3, 0);

/* False if `text` is NULL. */
static inline bool text_starts_with(const char *text, const char *prefix) {
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_is_utf8(const char *data, size_t size);

/* Returns a new JSON string. Bytes that are not UTF-8 become U+FFFD. */
json_t *text_to_json(const char *data, size_t size);

/* Copies `text` as one printable line. Control characters and invalid UTF-8 become \xNN. */
void text_escape(char *buffer, size_t size, const char *text);

/* Parses all of `data` as a decimal integer, with an optional minus sign. */
bool text_to_integer(const char *data, size_t size, int64_t *value);

/* Checks that `name` is not empty, is UTF-8 and is short enough. `what` describes it in the error,
 * for example "service name". */
bool name_check(const char *name, const char *what, warren_error *error);

/* Formats a name for the broker, and refuses one that is too long or holds a line break. */
bool name_format(char name[NAME_SIZE], const char *what, warren_error *error, const char *format,
                 ...) WARREN_PRINTF(4, 5);

/* Fills `buffer` with random hexadecimal digits and a terminator. */
void text_random_hex(char *buffer, size_t size);

#endif
