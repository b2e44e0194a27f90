/*
 * One poll loop serves input, signals and a process's callbacks, so nothing here needs a lock.
 * Input from a terminal goes through the line editor, and other input is read directly. Main
 * thread.
 */
#include "console.h"

#include "editor.h"
#include "lines.h"
#include "output.h"
#include "report.h"
#include "signals.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum source { SIGNALS, CALLBACKS, READER, INPUT, SOURCE_COUNT };

static warren_process *process;
static struct pollfd sources[SOURCE_COUNT] = {[SIGNALS] = {.fd = -1}};
static struct lines lines;
static bool is_interactive;
static bool is_over;
static bool has_failed;

/* Returns false if the signal interrupts the current line or wait. */
static bool handle_signal(void) {
    const int number = signals_take(sources[SIGNALS].fd);
    if (!number)
        return true;
    if (number == SIGWINCH || number == SIGCONT) {
        editor_regain_terminal(number == SIGCONT);
        return true;
    }
    is_over |= number != SIGINT || !is_interactive;
    return false;
}

/* Polls the first `count` sources once and serves them. Returns false if interrupted. */
static bool poll_once(nfds_t count) {
    if (!is_over)
        is_over = TEMP_FAILURE_RETRY(poll(sources, count, -1)) < 0 || sources[READER].revents;
    if (is_over || (sources[SIGNALS].revents && !handle_signal()))
        return false;
    if (sources[CALLBACKS].revents)
        warren_process_step(process, NULL);
    editor_show();
    return !is_over;
}

static bool await_input(void *state) {
    while (poll_once(SOURCE_COUNT))
        if (sources[INPUT].revents)
            return true;
    return false;
}

bool console_await(const bool *is_done) {
    while (!*is_done && poll_once(INPUT))
        continue;
    return *is_done;
}

void console_run_ready(void) {
    while (poll(&sources[CALLBACKS], 1, 0) == 1 && warren_process_step(process, NULL))
        continue;
}

bool console_open(warren_process *owner, warren_error *error) {
    static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGWINCH, SIGCONT, 0};
    process = owner;
    sources[CALLBACKS] = (struct pollfd){warren_process_fd(process, error), POLLIN};
    if (sources[CALLBACKS].fd < 0)
        return false;
    sources[SIGNALS] = (struct pollfd){signals_open(caught), POLLIN};
    sources[READER] = (struct pollfd){STDOUT_FILENO}; /* Polled only for a hang-up. */
    sources[INPUT] = (struct pollfd){STDIN_FILENO, POLLIN};
    lines.wait = await_input;
    is_interactive = isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
    return (sources[SIGNALS].fd >= 0 && (!is_interactive || editor_open(await_input))) ||
           warren_error_set(error, INTERNAL_ERROR, NULL, "cannot start the shell: %s",
                            strerror(errno));
}

bool console_close(void) {
    editor_close();
    lines_close(&lines);
    if (sources[SIGNALS].fd >= 0)
        close(sources[SIGNALS].fd);
    return !has_failed && !lines.has_failed;
}

bool console_is_interactive(void) {
    return is_interactive;
}

char *console_read(void) {
    if (is_over)
        return NULL;
    if (is_interactive)
        return editor_read();
    if (!lines_next(&lines))
        return NULL;
    /* A zero byte would hide the rest of the line, and a lone CR would join several commands. */
    if (strcspn(lines.line, "\r") == lines.length)
        return lines.line;
    complain("line %" PRIu64 " holds a zero byte or a lone CR; save it as UTF-8, with LF or CRLF",
             lines.number);
    has_failed = true;
    return NULL;
}

uint64_t console_line_number(void) {
    return lines.number;
}

bool console_print(const char *label, const char *bytes, size_t size) {
    if (has_failed)
        return false;
    editor_hide();
    report_bytes(stdout, label, strlen(label));
    report_bytes(stdout, bytes, size - (size && bytes[size - 1] == '\n'));
    putchar('\n');
    if (output_flush())
        return true;
    has_failed = !output_has_no_reader();
    is_over = true;
    return false;
}
