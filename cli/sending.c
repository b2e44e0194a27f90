/* From a sending command's input to the broker's confirms. Main thread. */
#include "sending.h"

#include "lines.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { IDLE_MS = 100, MOST_SECONDS_UNCHECKED = 5 };

static bool send_next(struct sending *sending, warren_message *message) {
    body_add_headers(message, &sending->headers);
    const bool is_sent = sending->send(sending->publisher, message, &sending->error);
    sending->sent += is_sent;
    return is_sent;
}

static bool confirm(struct sending *sending) {
    sending->checked = time(NULL);
    if (!warren_publisher_flush(sending->publisher, &sending->error))
        return false;
    sending->confirmed = sending->sent;
    return true;
}

/* Input such as that of `tail -f` never ends, so a failure cannot wait for its end to be told. */
static bool confirm_now_and_then(void *state) {
    struct sending *sending = state;
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    const bool is_due = time(NULL) - sending->checked >= MOST_SECONDS_UNCHECKED;
    return (!is_due && poll(&input, 1, IDLE_MS) != 0) || confirm(sending);
}

/* What came before a message that was itself at fault is still seen through. */
static enum exit_status finish(struct sending *sending, bool was_input_sound) {
    const enum exit_status status = report(&sending->error);
    if (!sending->publisher || (status != EXIT_DONE && status != EXIT_USAGE))
        return status;
    if (!confirm(sending))
        return report(&sending->error);
    return was_input_sound ? status : EXIT_USAGE;
}

enum exit_status sending_one(struct sending *sending, warren_message *message) {
    send_next(sending, message);
    return finish(sending, true);
}

static void tell_progress(const struct sending *sending, uint64_t line) {
    if (sending->confirmed == sending->sent)
        complain("stopped at line %" PRIu64 " with %" PRIu64 " sent", line, sending->sent);
    else
        complain("stopped at line %" PRIu64 " with %" PRIu64 " sent, and %" PRIu64
                 " more that may not have arrived",
                 line, sending->confirmed, sending->sent - sending->confirmed);
}

enum exit_status sending_lines(struct sending *sending) {
    struct lines lines = {.wait = confirm_now_and_then, .state = sending};
    bool is_sound = sending->publisher != NULL;
    while (is_sound && lines_next(&lines)) {
        warren_message *message = body_from_line(lines.line, lines.length, lines.number);
        is_sound = message && send_next(sending, message);
    }
    lines_close(&lines);
    const enum exit_status status = finish(sending, is_sound && !lines.has_failed);
    if (status != EXIT_DONE && lines.number)
        tell_progress(sending, lines.number);
    return status;
}

enum exit_status sending_chunks(struct sending *sending, size_t size) {
    char *chunk = malloc(size);
    size_t length = 0;
    while (chunk && !sending->error.kind && (length = fread(chunk, 1, size, stdin)) &&
           send_next(sending, warren_message_from_bytes(chunk, length, "application/octet-stream")))
        confirm_now_and_then(sending);
    const bool was_read =
        (chunk && !ferror(stdin)) || complain("cannot read standard input: %s", strerror(errno));
    free(chunk);
    return finish(sending, was_read);
}
