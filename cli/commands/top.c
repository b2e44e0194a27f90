/* `warren top`: a live view of the services. The main thread waits for keys and signals, and steps
 * the task that takes the surveys, so a broker that is away holds up neither. */
#include "command.h"
#include "connection.h"
#include "output.h"
#include "signals.h"
#include "watch/screen.h"
#include "watch/terminal.h"
#include "watch/view.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>
#include <warren/task.h>

enum {
    DEFAULT_INTERVAL_MS = 1000,
    LEAST_INTERVAL_MS = 100,
    MOST_WAIT_MS = 1000,
    FRAME_BYTES = 1 << 16,
    TYPED_BYTES = 256,
};

static unsigned interval_ms = DEFAULT_INTERVAL_MS;
static uint64_t limit;
static bool in_json;

static const struct flag flags[] = {
    {"interval", "DURATION", flag_duration, &interval_ms, "Between updates. Default: 1s."},
    {"count", "N", flag_number, &limit, "Exits after N updates.", .least = 1, .most = INT64_MAX},
    {"json", NULL, flag_switch, &in_json, "Prints a JSON object for each service and update."},
    {0},
};

struct top {
    warren_node *node;
    struct board board;
    struct screen screen;
    bool is_live;
    bool is_done;
    enum exit_status status;
    warren_error error; /* That ended it. */
};

/* ---- Updates ---- */

/* New: a number, or null. */
static json_t *figure_to_json(enum figure_kind kind, double value) {
    if (!isfinite(value))
        return json_null();
    return kind == BACKLOG ? json_integer((json_int_t)value) : json_real(value);
}

static void print_json(const struct row *row) {
    static const char *const names[FIGURE_KINDS] = {
        [RATE] = "calls_per_second", [ERRORS] = "error_ratio", [P50] = "p50_seconds",
        [P99] = "p99_seconds",       [BACKLOG] = "backlog",    [SATURATION] = "saturation",
    };
    json_t *line = json_pack("{s:s, s:I, s:I}", "service", row->name, "workers",
                             (json_int_t)(row->service ? row->service->workers : 0), "stuck",
                             (json_int_t)(row->service ? row->service->stuck : 0));
    for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++)
        json_object_set_new(line, names[kind], figure_to_json(kind, row_latest(row, kind)));
    output_json(line);
}

static void print_update(struct top *top) {
    struct pen pen = {stdout, INT_MAX};
    board_sort(&top->board, FIGURE_KINDS);
    if (in_json) {
        for (const struct row *row = top->board.services; row; row = row->hh.next)
            print_json(row);
    } else {
        view_services(&pen, &top->board, false);
        pen_end_line(&pen);
    }
    if (output_flush())
        return;
    top->status = output_failure_status();
    top->is_done = true;
}

/* The first survey has nothing to take a rate from, so it is no update. */
static void show(struct top *top, warren_survey *survey, const warren_error *error) {
    top->screen.trouble = *error;
    if (survey)
        board_update(&top->board, survey);
    if (top->is_live)
        screen_draw(&top->screen);
    else if (!survey)
        report(error);
    else if (top->board.surveys > 1)
        print_update(top);
    top->is_done |= limit && top->board.surveys > limit;
}

static warren_message *keep_surveying(void *state, warren_error *unused) {
    struct top *top = state;
    const unsigned half = interval_ms / 2;
    const warren_discovery_options options = {.timeout_ms =
                                                  half < MOST_WAIT_MS ? half : MOST_WAIT_MS};
    do {
        warren_error error = {0};
        warren_survey *survey = warren_discover(top->node, &options, &error);
        if (top->is_done) {
            warren_survey_free(survey);
        } else if (survey || top->board.surveys) { /* Only the first must succeed. */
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

static void take_signal(struct top *top, int descriptor) {
    const int number = signals_take(descriptor);
    if (number == SIGTSTP)
        suspend(top);
    else if (number && number != SIGWINCH)
        top->is_done = true;
}

/* False once there will be no more. */
static bool take_keys(struct top *top) {
    char typed[TYPED_BYTES] = "";
    const ssize_t count = read(STDIN_FILENO, typed, sizeof typed - 1);
    for (const char *rest = typed; *rest;)
        top->is_done |= !screen_press(&top->screen, terminal_next_key(&rest));
    return count > 0;
}

static void watch(struct top *top, warren_process *process, int work, int signals) {
    enum { WORK, SIGNALS, KEYS, OUTPUT, SOURCES };
    struct pollfd sources[SOURCES] = {
        [WORK] = {work, POLLIN},
        [SIGNALS] = {signals, POLLIN},
        [KEYS] = {top->is_live && isatty(STDIN_FILENO) ? STDIN_FILENO : -1, POLLIN},
        [OUTPUT] = {STDOUT_FILENO}, /* Only to hear that its reader has left. */
    };
    while (!top->is_done) {
        if (poll(sources, SOURCES, -1) < 0)
            continue;
        if (sources[SIGNALS].revents)
            take_signal(top, signals);
        if (sources[KEYS].revents && !take_keys(top))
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
    warren_future *surveyor =
        work < 0 ? NULL
                 : warren_task_start(process, warren_task_new(keep_surveying, top, &endless, error),
                                     error);
    warren_future_release(surveyor);
    if (!surveyor)
        return;
    static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH, 0};
    const int signals = signals_open(caught);
    if (signals < 0) {
        warren_error_set(error, INTERNAL_ERROR, NULL, "cannot catch signals: %s", strerror(errno));
        return;
    }
    if (top->is_live) {
        static char frame[FRAME_BYTES]; /* A frame in one write does not flicker. */
        setvbuf(stdout, frame, _IOFBF, sizeof frame);
        terminal_enter();
        screen_draw(&top->screen);
    }
    watch(top, process, work, signals);
    if (top->is_live)
        terminal_leave();
    close(signals);
}

static enum exit_status run(const char *const *operands) {
    if (interval_ms < LEAST_INTERVAL_MS) {
        complain("--interval must be at least %dms", LEAST_INTERVAL_MS);
        return EXIT_USAGE;
    }
    struct top top = {.is_live = !in_json && terminal_is_there()};
    top.node = connection_open(&top.error);
    top.screen = (struct screen){&top.board, warren_node_space(top.node)};
    run_top(&top);
    top.is_done = true;
    warren_node_close(top.node);
    board_free(&top.board);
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
