/* Fills in errors with the kinds and names that the core library uses. Safe on any thread. */
#include "report.h"

#include <stdarg.h>
#include <stdio.h>

bool report_invalid(warren_error *error, const char *format, ...) {
    char text[WARREN_ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    warren_error_set(error, BAD_REQUEST, NULL, "%s", text);
    if (error)
        error->kind = WARREN_INVALID;
    return false;
}

bool report_no_memory(warren_error *error) {
    warren_error_set(error, UNAVAILABLE, "no_resource", "out of memory");
    if (error)
        error->kind = WARREN_NO_RESOURCE;
    return false;
}

bool report_null(warren_error *error, const char *what) {
    return error && error->kind == WARREN_OK && report_invalid(error, "the %s is NULL", what);
}
