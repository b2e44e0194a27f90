/*
 * `warren top`: a live view of the services. The main thread polls for keys and signals, and steps
 * the task that runs discovery. So keys and signals still work while the broker is unreachable.
 */
#include "command.h"
#include "connection.h"
#include "display/screen.h"
#include "display/terminal.h"
#include "display/view.h"
#include "output.h"
#include "signals.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>
#include <warren/task.h>

enum {
    DEFAULT_INTERVAL_MS = 1000,
    MIN_INTERVAL_MS = 100,
    MAX_WAIT_MS = 1000,
    FRAME_BYTES = 1 << 16,
    TYPED_BYTES = 256,
};

static unsigned interval_ms = DEFAULT_INTERVAL_MS;
static uint64_t limit;
static bool in_json;

static const struct flag flags[] = {
    {"interval", "DURATION", flag_duration, &interval_ms, "Between updates. Default: 1s."},
    {"count", "N", flag_number, &limit, "Exits after N updates.", .min = 1, .max = INT64_MAX},
    {"json", NULL, flag_switch, &in_json, "Prints a JSON object for each service and update."},
    {0},
};

struct top {
    warren_node *node;
    struct stats stats;
    struct screen screen;
    bool is_live;
    bool is_done;
    enum exit_status status;
    warren_error error; /* The error that ended the command. */
};

/* ---- Updates ---- */

/* Returns a new JSON number, or null if the value is unknown. */
static json_t *metric_to_json(enum metric kind, double value) {
    if (!isfinite(value))
        return json_null();
    return kind == BACKLOG ? json_integer((json_int_t)value) : json_real(value);
}

static void print_json(const struct row *row) {
    static const char *const names[METRIC_COUNT] = {
        [RATE] = "calls_per_second", [ERRORS] = "error_ratio", [P50] = "p50_seconds",
        [P99] = "p99_seconds",       [BACKLOG] = "backlog",    [SATURATION] = "saturation",
    };
    json_t *line = json_pack("{s:s, s:I, s:I}", "service", row->name, "workers",
                             (json_int_t)(row->service ? row->service->workers : 0), "stuck",
                             (json_int_t)(row->service ? row->service->stuck : 0));
    for (enum metric kind = 0; kind < METRIC_COUNT; kind++)
        json_object_set_new(line, names[kind], metric_to_json(kind, row_latest(row, kind)));
    output_json(line);
}

static void print_update(struct top *top) {
    struct writer writer = {stdout, INT_MAX};
    stats_sort(&top->stats, METRIC_COUNT);
    if (in_json) {
        for (const struct row *row = top->stats.services; row; row = row->hh.next)
            print_json(row);
    } else {
        view_services(&writer, &top->stats, false);
        writer_end_line(&writer);
    }
    if (output_flush())
        return;
    top->status = output_failure_status();
    top->is_done = true;
}

/* A rate needs two surveys, so the first one does not count as an update. */
static void show(struct top *top, warren_survey *survey, const warren_error *error) {
    top->screen.error = *error;
    if (survey)
        stats_update(&top->stats, survey);
    if (top->is_live)
        screen_draw(&top->screen);
    else if (!survey)
        report(error);
    else if (top->stats.surveys > 1)
        print_update(top);
    top->is_done |= limit && top->stats.surveys > limit;
}

static warren_message *survey_loop(void *state, warren_error *unused) {
    struct top *top = state;
    const unsigned half = interval_ms / 2;
    const warren_discovery_options options = {.timeout_ms =
                                                  half < MAX_WAIT_MS ? half : MAX_WAIT_MS};
    do {
        warren_error error = {0};
        warren_survey *survey = warren_discover(top->node, &options, &error);
        if (top->is_done) {
            warren_survey_free(survey);
        } else if (survey || top->stats.surveys) { /* Only the first survey must succeed. */
            show(top, survey, &error);
        } else {
            top->error = error;
            top->is_done = true;
        }
    } while (!top->is_done && warren_sleep(interval_ms - options.timeout_ms, NULL));
    return NULL;
}

/* ---- Keys and signals ---- */

static void suspend(const struct top *top) {
    if (top->is_live)
        terminal_leave();
    raise(SIGSTOP);
    if (top->is_live)
        terminal_enter();
}

static void handle_signal(struct top *top, int descriptor) {
    const int number = signals_take(descriptor);
    if (number == SIGTSTP)
        suspend(top);
    else if (number && number != SIGWINCH)
        top->is_done = true;
}

/* Returns false at the end of the input. */
static bool handle_keys(struct top *top) {
    char typed[TYPED_BYTES] = "";
    const ssize_t count = read(STDIN_FILENO, typed, sizeof typed - 1);
    for (const char *rest = typed; *rest;)
        top->is_done |= !screen_press(&top->screen, terminal_next_key(&rest));
    return count > 0;
}

static void poll_loop(struct top *top, warren_process *process, int work, int signals) {
    enum { WORK, SIGNALS, KEYS, OUTPUT, SOURCES };
    struct pollfd sources[SOURCES] = {
        [WORK] = {work, POLLIN},
        [SIGNALS] = {signals, POLLIN},
        [KEYS] = {top->is_live && isatty(STDIN_FILENO) ? STDIN_FILENO : -1, POLLIN},
        [OUTPUT] = {STDOUT_FILENO}, /* Polled only to detect that the pipe was closed. */
    };
    while (!top->is_done) {
        if (poll(sources, SOURCES, -1) < 0)
            continue;
        if (sources[SIGNALS].revents)
            handle_signal(top, signals);
        if (sources[KEYS].revents && !handle_keys(top))
            sources[KEYS].fd = -1;
        top->is_done |= sources[OUTPUT].revents != 0;
        if (top->is_live && (sources[SIGNALS].revents || sources[KEYS].revents))
            screen_draw(&top->screen);
        if (sources[WORK].revents)
            warren_process_step(process, NULL);
    }
}

static void run_top(struct top *top) {
    warren_error *error = &top->error;
    warren_process *process = warren_process_open(top->node, "warren-top", NULL, error);
    const int work = warren_process_fd(process, error);
    const warren_task_options endless = {.endless = true};
    warren_future *survey_task =
        work < 0
            ? NULL
            : warren_task_start(process, warren_task_new(survey_loop, top, &endless, error), error);
    warren_future_release(survey_task);
    if (!survey_task)
        return;
    static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH, 0};
    const int signals = signals_open(caught);
    if (signals < 0) {
        warren_error_set(error, INTERNAL_ERROR, NULL, "cannot catch signals: %s", strerror(errno));
        return;
    }
    if (top->is_live) {
        static char frame[FRAME_BYTES]; /* Writing a frame at once avoids flicker. */
        setvbuf(stdout, frame, _IOFBF, sizeof frame);
        terminal_enter();
        screen_draw(&top->screen);
    }
    poll_loop(top, process, work, signals);
    if (top->is_live)
        terminal_leave();
    close(signals);
}

static enum exit_status run(const char *const *operands) {
    if (interval_ms < MIN_INTERVAL_MS) {
        complain("--interval must be at least %dms", MIN_INTERVAL_MS);
        return EXIT_USAGE;
    }
    struct top top = {.is_live = !in_json && terminal_is_drawable()};
    top.node = connection_open(&top.error);
    top.screen = (struct screen){&top.stats, warren_node_space(top.node)};
    run_top(&top);
    top.is_done = true;
    warren_node_close(top.node);
    stats_free(&top.stats);
    return top.status == EXIT_DONE ? report(&top.error) : top.status;
}

const struct command top_command = {
    .name = "top",
    .operands = "",
    .summary = "Shows calls a second, errors, latency, backlog and saturation, live.",
    .notes = "Errors and latency are over the last five updates, and as the workers see them.\n"
             "Keys: q quits, s sorts, the arrows scroll. A pipe gets a plain table each update.\n"
             "Example: warren top --interval 2s",
    .flags = flags,
    .run = run,
};
