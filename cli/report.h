/* Error messages on standard error, and exit statuses. No state. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <stdio.h>
#include <warren/message.h>

enum exit_status {
    EXIT_DONE,
    EXIT_FAILED, /* The service answered with a failure. */
    EXIT_USAGE,  /* Bad usage or input, or output that cannot be written. */
    EXIT_TIMEOUT,
    EXIT_NOT_FOUND,
    EXIT_BROKER, /* The broker or the database is unreachable, or refused the request. */
};

/* The code of a failure that is the fault of neither the caller nor the broker. */
enum { INTERNAL_ERROR = 500 };

/*
 * Writes untrusted text with control characters escaped, so that it cannot control the terminal or
 * fake a line.
 */
void report_bytes(FILE *stream, const char *bytes, size_t size);

/* Prints one line of error. Always returns false, to allow `return complain(...)`. */
bool complain(const char *format, ...) WARREN_PRINTF(1, 2);

/* Appends advice to the message of `error`. */
void report_add_hint(warren_error *error, const char *format, ...) WARREN_PRINTF(2, 3);

/* Prints `error` unless it is WARREN_OK, and returns the matching exit status. */
enum exit_status report(const warren_error *error);

/* Like report, for the failure to send a line of input. */
enum exit_status report_line(const warren_error *error, uint64_t line);

/*
 * The same for a failed call. It also prints details from the `failure` reply, which may be NULL,
 * if they were too long for `error`.
 */
enum exit_status report_call(const warren_error *error, warren_message *failure);

#endif
