/* What every user of a connection needs. No state. */
#include "sql.h"

#include "errors.h"

#include <stdio.h>
#include <unistr.h>

bool sql_read_integer(const struct sql_value *columns, void *integer) {
    *(int64_t *)integer = columns[0].integer;
    return false;
}

bool sql_check_text(const char *text, const char *what, warren_error *error) {
    const size_t size = text ? strlen(text) : 0;
    if (size > WARREN_NAME_MAX)
        return fail(error, TOO_LARGE, "the %s has %zu bytes; the limit is %d", what, size,
                    WARREN_NAME_MAX);
    return !text || !u8_check((const uint8_t *)text, size) ||
           fail(error, INVALID_ARGUMENT, "the %s is not UTF-8", what);
}

void sql_copy_text(char *buffer, size_t size, const char *text) {
    (void)snprintf(buffer, size, "%s", text);
    for (char *rest = buffer; (rest = (char *)u8_check((const uint8_t *)rest, strlen(rest)));)
        *rest++ = '?';
}
