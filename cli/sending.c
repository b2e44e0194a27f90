/* Sends a command's input and waits for the broker's confirms. Main thread. */
#include "sending.h"

#include "lines.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { IDLE_MS = 100, CONFIRM_INTERVAL_SECONDS = 5 };

static bool send_next(struct sending *sending, warren_message *message) {
    body_add_headers(message, &sending->headers);
    const bool is_sent = sending->send(sending->publisher, message, &sending->error);
    sending->sent += is_sent;
    return is_sent;
}

static bool wait_for_confirms(struct sending *sending) {
    sending->checked = time(NULL);
    if (!warren_publisher_flush(sending->publisher, &sending->error))
        return false;
    sending->confirmed = sending->sent;
    return true;
}

/*
 * Waits for the confirms when the input is idle, and every few seconds. Input from `tail -f` never
 * ends, so failures cannot be left until the end.
 */
static bool confirm_periodically(void *state) {
    struct sending *sending = state;
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    const bool is_due = time(NULL) - sending->checked >= CONFIRM_INTERVAL_SECONDS;
    return (!is_due && poll(&input, 1, IDLE_MS) != 0) || wait_for_confirms(sending);
}

/* After bad input, this still waits for the confirms of the messages that were sent before it. */
static enum exit_status finish(struct sending *sending, bool was_input_valid) {
    const enum exit_status status = report(&sending->error);
    if (!sending->publisher || (status != EXIT_DONE && status != EXIT_USAGE))
        return status;
    if (!wait_for_confirms(sending))
        return report(&sending->error);
    return was_input_valid ? status : EXIT_USAGE;
}

enum exit_status sending_one(struct sending *sending, warren_message *message) {
    send_next(sending, message);
    return finish(sending, true);
}

static void print_progress(const struct sending *sending, uint64_t line) {
    if (sending->confirmed == sending->sent)
        complain("stopped at line %" PRIu64 " with %" PRIu64 " sent", line, sending->sent);
    else
        complain("stopped at line %" PRIu64 " with %" PRIu64 " sent, and %" PRIu64
                 " more that may not have arrived",
                 line, sending->confirmed, sending->sent - sending->confirmed);
}

enum exit_status sending_lines(struct sending *sending) {
    struct lines lines = {.wait = confirm_periodically, .state = sending};
    bool is_valid = sending->publisher != NULL;
    while (is_valid && lines_next(&lines)) {
        warren_message *message = body_from_line(lines.line, lines.length, lines.number);
        is_valid = message && send_next(sending, message);
    }
    lines_close(&lines);
    const enum exit_status status = finish(sending, is_valid && !lines.has_failed);
    if (status != EXIT_DONE && lines.number)
        print_progress(sending, lines.number);
    return status;
}

enum exit_status sending_chunks(struct sending *sending, size_t size) {
    char *chunk = malloc(size);
    size_t length = 0;
    while (chunk && !sending->error.kind && (length = fread(chunk, 1, size, stdin)) &&
           send_next(sending, warren_message_from_bytes(chunk, length, "application/octet-stream")))
        confirm_periodically(sending);
    const bool was_read =
        (chunk && !ferror(stdin)) || complain("cannot read standard input: %s", strerror(errno));
    free(chunk);
    return finish(sending, was_read);
}
