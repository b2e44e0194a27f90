/* Prints errors on standard error, and maps them to exit statuses. No state. */
#include "report.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

enum { LINE_SIZE = 1024 };

void report_bytes(FILE *stream, const char *bytes, size_t size) {
    for (const char *end = bytes + size; bytes < end;) {
        const char *plain = bytes;
        while (bytes < end && !iscntrl((unsigned char)*bytes))
            bytes++;
        fwrite(plain, 1, (size_t)(bytes - plain), stream);
        if (bytes < end)
            fprintf(stream, "\\x%02x", (unsigned char)*bytes++);
    }
}

static void print_line(const char *label, const char *text) {
    flockfile(stderr);
    fputs(label, stderr);
    report_bytes(stderr, text, strlen(text));
    fputc('\n', stderr);
    funlockfile(stderr);
}

bool complain(const char *format, ...) {
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    print_line("warren: ", line);
    return false;
}

void report_add_hint(warren_error *error, const char *format, ...) {
    char hint[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(hint, sizeof hint, format, arguments);
    va_end(arguments);
    const size_t length = strlen(error->message);
    /* Half a command would be worse than none. */
    if (snprintf(error->message + length, sizeof error->message - length, "; %s", hint) >=
        (int)(sizeof error->message - length))
        error->message[length] = '\0';
}

static enum exit_status status_of(warren_error_kind kind) {
    switch (kind) {
    case WARREN_OK:
        return EXIT_DONE;
    case WARREN_INVALID:
    case WARREN_TOO_LARGE:
        return EXIT_USAGE;
    case WARREN_TIMEOUT:
        return EXIT_TIMEOUT;
    case WARREN_NOT_FOUND:
        return EXIT_NOT_FOUND;
    case WARREN_UNREACHABLE:
    case WARREN_DENIED:
    case WARREN_CONFLICT:
    case WARREN_UNCERTAIN:
    case WARREN_FULL:
    case WARREN_CLOSED:
        return EXIT_BROKER;
    default:
        return EXIT_FAILED;
    }
}

enum exit_status report(const warren_error *error) {
    if (error->kind == WARREN_FAILED)
        complain("%d %s: %s", error->code, error->name, error->message);
    else if (error->kind != WARREN_OK)
        complain("%s", error->message);
    if (*error->details)
        print_line("details: ", error->details);
    return status_of(error->kind);
}

enum exit_status report_line(const warren_error *error, uint64_t line) {
    if (error->kind != WARREN_OK)
        complain("line %" PRIu64 ": %s", line, error->message);
    return status_of(error->kind);
}

enum exit_status report_call(const warren_error *error, warren_message *failure) {
    const enum exit_status status = report(error);
    json_t *details = json_object_get(warren_message_json(failure, NULL), "details");
    if (!*error->details && details && !json_is_null(details)) {
        warren_message *printed = warren_message_from_json(json_incref(details));
        print_line("details: ", warren_message_data(printed));
        warren_message_release(printed);
    }
    return status;
}
