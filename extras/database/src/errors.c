/* Fills in errors as the core does, through its public API. Any thread. */
#include "errors.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
    warren_error_kind kind;
    int code;
    const char *name;
    const char *prefix;
} failures[] = {
    [DATABASE_BUSY] = {WARREN_TIMEOUT, 503, "database_busy", "the database is busy: "},
    [DATABASE_AWAY] = {WARREN_UNREACHABLE, 503, "database_away", "the database is away: "},
    [DATABASE_FULL] = {WARREN_FULL, 503, "database_full", "the database is full: "},
    [OUT_OF_MEMORY] = {WARREN_NO_RESOURCE, 503, "no_resource", ""},
    [DATABASE_REFUSED] = {WARREN_FAILED, 500, "database_error", ""},
    [INVALID_ARGUMENT] = {WARREN_INVALID, 400, "invalid", ""},
    [TOO_LARGE] = {WARREN_TOO_LARGE, 413, "too_large", ""},
    [WRONG_STATE] = {WARREN_WRONG_STATE, 500, "wrong_state", ""},
    [NOT_FOUND] = {WARREN_NOT_FOUND, 404, "not_found", ""},
    [CONFLICT] = {WARREN_CONFLICT, 409, "conflict", ""},
};

bool fail(warren_error *error, enum failure failure, const char *format, ...) {
    if (!error)
        return false;
    char text[WARREN_ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    warren_error_set(error, failures[failure].code, failures[failure].name, "%s%s",
                     failures[failure].prefix, text);
    error->kind = failures[failure].kind;
    return false;
}

bool fail_with(warren_error *error, const warren_error *cause) {
    if (error)
        *error = *cause;
    return false;
}

bool fail_no_memory(warren_error *error) {
    return fail(error, OUT_OF_MEMORY, "out of memory");
}

bool reserved_is_zero(const uint64_t *reserved, size_t count, warren_error *error) {
    for (size_t i = 0; i < count; i++)
        if (reserved[i])
            return fail(error, INVALID_ARGUMENT,
                        "the options use a field that this release of Warren does not know");
    return true;
}
