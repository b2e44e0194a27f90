/* Writes messages to standard output. One thread at a time. */
#include "output.h"

#include "envelope.h"

#include <errno.h>
#include <float.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool output_in_envelopes;
bool output_is_raw;

bool output_check_flags(void) {
    return !(output_is_raw && output_in_envelopes) || complain("choose --raw or --envelope");
}

bool output_has_no_reader(void) {
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) == 1 && (output.revents & (POLLERR | POLLHUP));
}

static bool report_failed_write(void) {
    return errno != EPIPE && complain("cannot write to standard output: %s", strerror(errno));
}

static bool print_body(const warren_message *message) {
    const char *data = warren_message_data(message);
    const size_t size = warren_message_size(message);
    fwrite(data, 1, size, stdout);
    if (!output_is_raw && (size == 0 || data[size - 1] != '\n'))
        putchar('\n');
    return true;
}

bool output_message(warren_message *message, json_t *metadata) {
    const bool printed =
        output_in_envelopes ? envelope_print(stdout, message, metadata) : print_body(message);
    json_decref(metadata);
    return printed && output_flush();
}

static void print_json(json_t *value, size_t flags) {
    json_dumpf(value, stdout, flags | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(value);
}

void output_json(json_t *value) {
    enum { DIGITS = 9 };
    print_json(value, JSON_COMPACT | JSON_REAL_PRECISION(DIGITS));
}

void output_document(json_t *value, bool is_indented) {
    print_json(value, (is_indented ? JSON_INDENT(2) : JSON_COMPACT) | JSON_REAL_PRECISION(DBL_DIG));
}

bool output_flush(void) {
    return (fflush(stdout) == 0 && !ferror(stdout)) || report_failed_write();
}

enum exit_status output_failure_status(void) {
    return output_has_no_reader() ? EXIT_DONE : EXIT_USAGE;
}

enum exit_status output_finish(enum exit_status status) {
    return output_flush() || status != EXIT_DONE ? status : output_failure_status();
}
