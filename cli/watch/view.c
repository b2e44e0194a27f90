/* The parts of the page that `warren top` shows. Main thread. */
#include "view.h"

#include "figures.h"

#include <inttypes.h>
#include <math.h>

enum { GAP = 1, INDENT = 2, LEAST_NAME = 10, MOST_NAME = 32, MOST_GRAPH = 30, BAR = 10 };

static const double busy = 0.7;
static const double saturated = 0.9;
static const double failing = 0.05;

static int at_most(int value, int most) {
    return value < most ? value : most;
}

static int widened(int width, const char *text, int indent) {
    const int wanted = at_most(text_width(text) + indent, MOST_NAME);
    return wanted > width ? wanted : width;
}

static enum ink ink_of_load(double share) {
    return share >= saturated ? RED : share >= busy ? YELLOW : GREEN;
}

/* Whole, or not at all. */
static void put_fact(struct pen *pen, enum ink ink, const char *number, const char *noun) {
    static const char separator[] = "  ·  ";
    if (text_width(separator) + text_width(number) + GAP + text_width(noun) > pen_room(pen))
        return;
    pen_write(pen, DIM, separator);
    pen_printf(pen, ink, "%s %s", number, noun);
}

void view_summary(struct pen *pen, const struct board *board, const char *space) {
    unsigned services = 0;
    unsigned workers = 0;
    unsigned stuck = 0;
    double rate = NAN;
    for (const struct row *row = board->services; row; row = row->hh.next) {
        services += row->service != NULL;
        workers += row->service ? row->service->workers : 0;
        stuck += row->service ? row->service->stuck : 0;
        if (!isnan(row_latest(row, RATE)))
            rate = fmax(rate, 0) + row_latest(row, RATE);
    }
    pen_write(pen, BOLD, "warren top  ");
    pen_write(pen, CYAN, space);
    if (stuck)
        put_fact(pen, RED, figure_of_count(stuck).text, "stuck");
    put_fact(pen, PLAIN, figure_of_count(services).text, services == 1 ? "service" : "services");
    put_fact(pen, PLAIN, figure_of_count(workers).text, workers == 1 ? "worker" : "workers");
    if (!isnan(rate))
        put_fact(pen, PLAIN, figure_of_rate(rate).text, "calls/s");
    pen_end_line(pen);
}

/* ---- Services ---- */

enum shape { WORKERS, NUMBER, GRAPH, GAUGE };

static const struct column {
    const char *heading;
    enum shape shape;
    enum figure_kind kind;
    int width;
    int rank; /* A narrow terminal gets those of the lowest. */
    struct figure (*figure)(double value);
    enum ink ink;
} columns[] = {
    {"WORKERS", WORKERS, .width = 8, .rank = 5},
    {"CALLS/S", NUMBER, RATE, 8, 0, figure_of_rate},
    {"", GRAPH, RATE, 8, 7, .ink = CYAN},
    {"ERRORS", NUMBER, ERRORS, 7, 1, figure_of_share},
    {"P50", NUMBER, P50, 6, 6, figure_of_seconds},
    {"P99", NUMBER, P99, 6, 2, figure_of_seconds},
    {"", GRAPH, P99, 8, 9, .ink = MAGENTA},
    {"BACKLOG", NUMBER, BACKLOG, 8, 3, figure_of_count},
    {"", GRAPH, BACKLOG, 8, 10, .ink = YELLOW},
    {"BUSY", NUMBER, SATURATION, 6, 4, figure_of_share},
    {"", GAUGE, SATURATION, 5, 8},
};

enum { COLUMN_COUNT = sizeof columns / sizeof *columns };

struct layout {
    int name;
    int widths[COLUMN_COUNT]; /* 0 for one that is left out. */
};

static bool shows_operations(const struct row *service) {
    return HASH_COUNT(service->operations) > 1;
}

static int width_of_names(const struct board *board) {
    int width = LEAST_NAME;
    for (const struct row *row = board->services; row; row = row->hh.next) {
        width = widened(width, row->name, 0);
        for (const struct row *each = row->operations; each && shows_operations(row);
             each = each->hh.next)
            width = widened(width, each->name, INDENT);
    }
    return width;
}

/* The drawings take turns at the room that is left. */
static void widen_drawings(struct layout *layout, int room) {
    for (int round = 0; round < MOST_GRAPH; round++) {
        for (int i = 0; i < COLUMN_COUNT && room > 0; i++) {
            const enum shape shape = columns[i].shape;
            const int most = shape == GRAPH ? MOST_GRAPH : shape == GAUGE ? BAR : 0;
            if (layout->widths[i] && layout->widths[i] < most) {
                layout->widths[i]++;
                room--;
            }
        }
    }
}

static struct layout lay_out(const struct board *board, int room, bool has_graphs) {
    struct layout layout = {.name = at_most(width_of_names(board), room / 3)};
    room -= layout.name;
    bool fits = true;
    for (int rank = 0; rank < COLUMN_COUNT && fits; rank++) {
        for (int i = 0; i < COLUMN_COUNT; i++) {
            if (columns[i].rank != rank || (!has_graphs && columns[i].shape >= GRAPH))
                continue;
            fits = GAP + columns[i].width <= room;
            layout.widths[i] = fits ? columns[i].width : 0;
            room -= fits ? GAP + columns[i].width : 0;
        }
    }
    widen_drawings(&layout, room);
    return layout;
}

static void put_workers(struct pen *pen, const warren_service_info *service, int width) {
    char text[FIGURE_SIZE];
    if (!service)
        snprintf(text, sizeof text, "gone");
    else if (service->stuck)
        snprintf(text, sizeof text, "%u stuck", service->stuck);
    else if (service->paused)
        snprintf(text, sizeof text, "%u of %u", service->workers - service->paused,
                 service->workers);
    else
        snprintf(text, sizeof text, "%u", service->workers);
    pen_right(pen,
              !service || service->stuck ? RED
              : service->paused          ? YELLOW
                                         : PLAIN,
              text, width);
}

static enum ink ink_of_number(enum figure_kind kind, double value) {
    if (!(value > 0))
        return DIM;
    if (kind == ERRORS)
        return value >= failing ? RED : YELLOW;
    if (kind == SATURATION && value >= busy)
        return ink_of_load(value);
    return kind == BACKLOG ? YELLOW : PLAIN;
}

static void put_cell(struct pen *pen, const struct row *row, const struct column *column,
                     int width) {
    const double value = row_latest(row, column->kind);
    if (column->shape == WORKERS)
        put_workers(pen, row->service, width);
    else if (column->shape == NUMBER)
        pen_right(pen, ink_of_number(column->kind, value), column->figure(value).text, width);
    else if (column->shape == GRAPH)
        draw_history(pen, column->ink, row->history[column->kind], HISTORY, width);
    else
        draw_bar(pen, ink_of_load(value), value, width);
}

static void put_row(struct pen *pen, const struct row *row, const struct layout *layout,
                    bool is_operation) {
    const int indent = is_operation ? at_most(INDENT, layout->name) : 0;
    pen_skip(pen, indent);
    pen_left(pen, is_operation ? PLAIN : BOLD, row->name, layout->name - indent);
    for (int i = 0; i < COLUMN_COUNT; i++) {
        if (!layout->widths[i])
            continue;
        pen_skip(pen, GAP);
        if (is_operation && (columns[i].shape == WORKERS || columns[i].kind >= BACKLOG))
            pen_skip(pen, layout->widths[i]);
        else
            put_cell(pen, row, &columns[i], layout->widths[i]);
    }
    pen_end_line(pen);
}

void view_services(struct pen *pen, const struct board *board, bool has_graphs) {
    const struct layout layout = lay_out(board, pen->columns, has_graphs);
    pen_left(pen, DIM, "SERVICE", layout.name);
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (layout.widths[i])
            pen_right(pen, DIM, columns[i].heading, GAP + layout.widths[i]);
    pen_end_line(pen);
    for (const struct row *row = board->services; row; row = row->hh.next) {
        put_row(pen, row, &layout, false);
        for (const struct row *each = row->operations; each && shows_operations(row);
             each = each->hh.next)
            put_row(pen, each, &layout, true);
    }
}

/* ---- Processes ---- */

enum { SHARE_WIDTH = 7, PID_WIDTH = 9, LEAST_HOST = 8 };

struct resident {
    const warren_report *node;
    const warren_process_health *process;
};

static int compare_residents(const void *left, const void *right) {
    const warren_process_health *first = ((const struct resident *)left)->process;
    const warren_process_health *second = ((const struct resident *)right)->process;
    return first->is_stuck != second->is_stuck ? second->is_stuck - first->is_stuck
                                               : strcmp(first->id, second->id);
}

/* Returns how many there are. `residents` may be NULL. */
static size_t list_residents(const warren_survey *survey, struct resident *residents) {
    size_t count = 0;
    for (const warren_report *node = survey ? survey->reports : NULL; node; node = node->next)
        for (const warren_process_health *each = node->processes; each; each = each->next, count++)
            if (residents)
                residents[count] = (struct resident){node, each};
    return count;
}

struct note {
    char text[2 * FIGURE_SIZE];
};

static struct note note_on(const warren_process_health *process) {
    struct note note = {""};
    if (process->is_stuck || process->callback_seconds >= 1)
        snprintf(note.text, sizeof note.text, "  %s for %s",
                 process->is_stuck ? "stuck" : "in one callback",
                 figure_of_seconds(process->callback_seconds).text);
    return note;
}

struct process_layout {
    int name;
    bool has_pid;
    bool has_host;
    bool has_bar;
};

/* A note matters most, and then the other columns in this order. */
static struct process_layout lay_out_processes(const struct board *board,
                                               const struct resident *residents, size_t count,
                                               int room) {
    int name = width_of_names(board);
    int note = 0;
    for (size_t i = 0; i < count; i++) {
        name = widened(name, residents[i].process->name, 0);
        note = widened(note, note_on(residents[i].process).text, 0);
    }
    name = at_most(name, room / 3);
    room -= name + SHARE_WIDTH + note;
    return (struct process_layout){
        .name = name,
        .has_pid = room >= PID_WIDTH,
        .has_host = room >= PID_WIDTH + INDENT + LEAST_HOST,
        .has_bar = room >= PID_WIDTH + INDENT + LEAST_HOST + GAP + BAR,
    };
}

static void put_resident(struct pen *pen, const struct resident *resident,
                         const struct process_layout *layout) {
    const warren_process_health *process = resident->process;
    const struct note note = note_on(process);
    const char *host = resident->node->host;
    char pid[FIGURE_SIZE];
    snprintf(pid, sizeof pid, "%" PRId64, resident->node->pid);
    pen_left(pen, process->is_stuck ? RED : PLAIN, process->name, layout->name);
    pen_right(pen, ink_of_number(SATURATION, process->saturation),
              figure_of_share(process->saturation).text, SHARE_WIDTH);
    if (layout->has_bar) {
        pen_skip(pen, GAP);
        draw_bar(pen, ink_of_load(process->saturation), process->saturation, BAR);
    }
    if (layout->has_pid)
        pen_right(pen, PLAIN, pid, PID_WIDTH);
    if (layout->has_host) {
        pen_skip(pen, INDENT);
        pen_left(pen, PLAIN, host,
                 at_most(text_width(host), pen_room(pen) - text_width(note.text)));
    }
    pen_write(pen, process->is_stuck ? RED : YELLOW, note.text);
    pen_end_line(pen);
}

void view_processes(struct pen *pen, const struct board *board) {
    const size_t count = list_residents(board->survey, NULL);
    struct resident *residents = count ? calloc(count, sizeof *residents) : NULL;
    if (!residents)
        return;
    list_residents(board->survey, residents);
    qsort(residents, count, sizeof *residents, compare_residents);
    const struct process_layout layout = lay_out_processes(board, residents, count, pen->columns);
    pen_left(pen, DIM, "PROCESS", layout.name);
    pen_right(pen, DIM, "BUSY", SHARE_WIDTH);
    pen_skip(pen, layout.has_bar ? GAP + BAR : 0);
    if (layout.has_pid)
        pen_right(pen, DIM, "PID", PID_WIDTH);
    if (layout.has_host)
        pen_write(pen, DIM, "  HOST");
    pen_end_line(pen);
    for (size_t i = 0; i < count; i++)
        put_resident(pen, &residents[i], &layout);
    free(residents);
}
