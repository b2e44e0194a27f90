/* What the command says on standard error, and how it exits. Any thread. */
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
    EXIT_BROKER, /* Unreachable or refusing. */
};

/* The code of a failure that is the fault of neither the caller nor the broker. */
enum { INTERNAL_ERROR = 500 };

/* Writes a stranger's text so that none of it can steer the terminal or forge a line. */
void report_bytes(FILE *stream, const char *bytes, size_t size);

/* Prints one line. Returns false, so that `return complain(...)` reports a fault. */
bool complain(const char *format, ...) WARREN_PRINTF(1, 2);

/* Prints `error` unless it is WARREN_OK, and returns the status that stands for it. */
enum exit_status report(const warren_error *error);

/* The same for a call. `failure`, which may be NULL, has the details that an error has no room for.
 */
enum exit_status report_call(const warren_error *error, warren_message *failure);

#endif
