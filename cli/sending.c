/* Sends a command's input and waits for the broker's confirms. Main thread. */
#include "sending.h"

#include "line_outcomes.h"
#include "lines.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { IDLE_MS = 100, CONFIRM_INTERVAL_SECONDS = 5, COUNT_TEXT_SIZE = 64 };

bool sending_check_flags(const struct sending *sending) {
    return !(sending->delay_ms && sending->deliver_at_ms) || complain("choose --delay or --at");
}

static bool send_next(struct sending *sending, warren_message *message,
                      warren_publish_options *options) {
    options->delay_ms = sending->delay_ms;
    options->deliver_at_ms = sending->deliver_at_ms;
    message_flags_apply(message);
    const bool is_sent = sending->send(sending->publisher, message, options, &sending->error);
    sending->sent += is_sent;
    return is_sent;
}

static bool wait_for_confirms(struct sending *sending) {
    sending->checked = time(NULL);
    return warren_publisher_flush(sending->publisher, &sending->error);
}

/*
 * True when the input is idle, and every few seconds. Input from `tail -f` never ends, so failures
 * cannot be left until the end.
 */
static bool is_time_to_confirm(const struct sending *sending) {
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    return time(NULL) - sending->checked >= CONFIRM_INTERVAL_SECONDS ||
           poll(&input, 1, IDLE_MS) == 0;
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
    send_next(sending, message, &(warren_publish_options){0});
    return finish(sending, true);
}

static bool send_line(struct sending *sending, const struct lines *lines) {
    warren_publish_options options;
    if (!line_outcomes_expect(lines->number, &options))
        return complain("out of memory");
    warren_message *message = body_from_line(lines->line, lines->length, lines->number);
    const bool is_sent = message && send_next(sending, message, &options);
    if (!is_sent)
        line_outcomes_forget(&options);
    return is_sent;
}

static bool may_read_more(void *state) {
    struct sending *sending = state;
    if (is_time_to_confirm(sending)) {
        sending->checked = time(NULL);
        line_outcomes_await(sending->sent);
    }
    return !line_outcomes_have_failure();
}

static void print_progress(const struct line_outcomes *outcomes, uint64_t line) {
    char refused[COUNT_TEXT_SIZE] = "";
    char uncertain[COUNT_TEXT_SIZE] = "";
    if (outcomes->refused)
        snprintf(refused, sizeof refused, ", and %" PRIu64 " refused", outcomes->refused);
    if (outcomes->uncertain)
        snprintf(uncertain, sizeof uncertain, ", and %" PRIu64 " more that may not have arrived",
                 outcomes->uncertain);
    complain("stopped at line %" PRIu64 " with %" PRIu64 " sent%s%s", line, outcomes->confirmed,
             refused, uncertain);
}

enum exit_status sending_lines(struct sending *sending) {
    if (!sending->publisher)
        return report(&sending->error);
    struct lines lines = {.wait = may_read_more, .state = sending};
    bool is_valid = true;
    while (is_valid && lines_next(&lines))
        is_valid = send_line(sending, &lines);
    lines_close(&lines);

    enum exit_status status = report_line(&sending->error, lines.number);
    const struct line_outcomes outcomes = line_outcomes_await(sending->sent);
    if (outcomes.failed_line)
        status = report_line(&outcomes.error, outcomes.failed_line);
    if (status == EXIT_DONE && (!is_valid || lines.has_failed))
        status = EXIT_USAGE;
    if (status != EXIT_DONE && lines.number)
        print_progress(&outcomes, lines.number);
    return status;
}

enum exit_status sending_chunks(struct sending *sending, size_t size) {
    char *chunk = malloc(size);
    size_t length = 0;
    while (chunk && !sending->error.kind && (length = fread(chunk, 1, size, stdin)) &&
           send_next(sending, warren_message_from_bytes(chunk, length, "application/octet-stream"),
                     &(warren_publish_options){0}))
        if (is_time_to_confirm(sending))
            wait_for_confirms(sending);
    const bool was_read =
        (chunk && !ferror(stdin)) || complain("cannot read standard input: %s", strerror(errno));
    free(chunk);
    return finish(sending, was_read);
}
