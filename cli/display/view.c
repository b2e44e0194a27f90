/* Writes the sections of the `warren top` page. Main thread. */
#include "view.h"

#include "format.h"

#include <inttypes.h>
#include <math.h>

enum {
    GAP = 1,
    INDENT = 2,
    MIN_NAME_WIDTH = 10,
    MAX_NAME_WIDTH = 32,
    MAX_GRAPH_WIDTH = 30,
    BAR_WIDTH = 10
};

static const double busy = 0.7;
static const double saturated = 0.9;
static const double failing = 0.05;

static int at_most(int value, int max) {
    return value < max ? value : max;
}

static int widened(int width, const char *text, int indent) {
    const int wanted = at_most(text_width(text) + indent, MAX_NAME_WIDTH);
    return wanted > width ? wanted : width;
}

static enum style style_of_load(double share) {
    return share >= saturated ? RED : share >= busy ? YELLOW : GREEN;
}

/* Writes nothing unless the whole item fits. */
static void put_summary_item(struct writer *writer, enum style style, const char *number,
                             const char *noun) {
    static const char separator[] = "  ·  ";
    if (text_width(separator) + text_width(number) + GAP + text_width(noun) >
        writer_columns_left(writer))
        return;
    writer_write(writer, DIM, separator);
    writer_printf(writer, style, "%s %s", number, noun);
}

void view_summary(struct writer *writer, const struct stats *stats, const char *space) {
    unsigned services = 0;
    unsigned workers = 0;
    unsigned stuck = 0;
    double rate = NAN;
    for (const struct row *row = stats->services; row; row = row->hh.next) {
        services += row->service != NULL;
        workers += row->service ? row->service->workers : 0;
        stuck += row->service ? row->service->stuck : 0;
        if (!isnan(row_latest(row, RATE)))
            rate = fmax(rate, 0) + row_latest(row, RATE);
    }
    writer_write(writer, BOLD, "warren top  ");
    writer_write(writer, CYAN, space);
    if (stuck)
        put_summary_item(writer, RED, format_count(stuck).text, "stuck");
    put_summary_item(writer, PLAIN, format_count(services).text,
                     services == 1 ? "service" : "services");
    put_summary_item(writer, PLAIN, format_count(workers).text,
                     workers == 1 ? "worker" : "workers");
    if (!isnan(rate))
        put_summary_item(writer, PLAIN, format_rate(rate).text, "calls/s");
    writer_end_line(writer);
}

/* ---- Services ---- */

enum shape { WORKERS, NUMBER, GRAPH, GAUGE };

static const struct column {
    const char *heading;
    enum shape shape;
    enum metric kind;
    int width;
    int rank; /* A narrow terminal keeps the columns of lowest rank. */
    struct formatted (*format)(double value);
    enum style style;
} columns[] = {
    {"WORKERS", WORKERS, .width = 8, .rank = 5},
    {"CALLS/S", NUMBER, RATE, 8, 0, format_rate},
    {"", GRAPH, RATE, 8, 7, .style = CYAN},
    {"ERRORS", NUMBER, ERRORS, 7, 1, format_share},
    {"P50", NUMBER, P50, 6, 6, format_seconds},
    {"P99", NUMBER, P99, 6, 2, format_seconds},
    {"", GRAPH, P99, 8, 9, .style = MAGENTA},
    {"BACKLOG", NUMBER, BACKLOG, 8, 3, format_count},
    {"", GRAPH, BACKLOG, 8, 10, .style = YELLOW},
    {"BUSY", NUMBER, SATURATION, 6, 4, format_share},
    {"", GAUGE, SATURATION, 5, 8},
};

enum { COLUMN_COUNT = sizeof columns / sizeof *columns };

struct layout {
    int name;
    int widths[COLUMN_COUNT]; /* 0 for a column that is left out. */
};

static bool shows_operations(const struct row *service) {
    return HASH_COUNT(service->operations) > 1;
}

static int width_of_names(const struct stats *stats) {
    int width = MIN_NAME_WIDTH;
    for (const struct row *row = stats->services; row; row = row->hh.next) {
        width = widened(width, row->name, 0);
        for (const struct row *each = row->operations; each && shows_operations(row);
             each = each->hh.next)
            width = widened(width, each->name, INDENT);
    }
    return width;
}

/* Shares the remaining width evenly among the graphs and bars. */
static void widen_graphs(struct layout *layout, int room) {
    for (int round = 0; round < MAX_GRAPH_WIDTH; round++) {
        for (int i = 0; i < COLUMN_COUNT && room > 0; i++) {
            const enum shape shape = columns[i].shape;
            const int max = shape == GRAPH ? MAX_GRAPH_WIDTH : shape == GAUGE ? BAR_WIDTH : 0;
            if (layout->widths[i] && layout->widths[i] < max) {
                layout->widths[i]++;
                room--;
            }
        }
    }
}

static struct layout lay_out(const struct stats *stats, int room, bool has_graphs) {
    struct layout layout = {.name = at_most(width_of_names(stats), room / 3)};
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
    widen_graphs(&layout, room);
    return layout;
}

static void put_workers(struct writer *writer, const warren_service_info *service, int width) {
    char text[FORMATTED_SIZE];
    if (!service)
        snprintf(text, sizeof text, "gone");
    else if (service->stuck)
        snprintf(text, sizeof text, "%u stuck", service->stuck);
    else if (service->paused)
        snprintf(text, sizeof text, "%u of %u", service->workers - service->paused,
                 service->workers);
    else
        snprintf(text, sizeof text, "%u", service->workers);
    writer_align_right(writer,
                       !service || service->stuck ? RED
                       : service->paused          ? YELLOW
                                                  : PLAIN,
                       text, width);
}

static enum style style_of_number(enum metric kind, double value) {
    if (!(value > 0))
        return DIM;
    if (kind == ERRORS)
        return value >= failing ? RED : YELLOW;
    if (kind == SATURATION && value >= busy)
        return style_of_load(value);
    return kind == BACKLOG ? YELLOW : PLAIN;
}

static void put_cell(struct writer *writer, const struct row *row, const struct column *column,
                     int width) {
    const double value = row_latest(row, column->kind);
    if (column->shape == WORKERS)
        put_workers(writer, row->service, width);
    else if (column->shape == NUMBER)
        writer_align_right(writer, style_of_number(column->kind, value), column->format(value).text,
                           width);
    else if (column->shape == GRAPH)
        draw_history(writer, column->style, row->history[column->kind], HISTORY, width);
    else
        draw_bar(writer, style_of_load(value), value, width);
}

static void put_row(struct writer *writer, const struct row *row, const struct layout *layout,
                    bool is_operation) {
    const int indent = is_operation ? at_most(INDENT, layout->name) : 0;
    writer_skip(writer, indent);
    writer_align_left(writer, is_operation ? PLAIN : BOLD, row->name, layout->name - indent);
    for (int i = 0; i < COLUMN_COUNT; i++) {
        if (!layout->widths[i])
            continue;
        writer_skip(writer, GAP);
        if (is_operation && (columns[i].shape == WORKERS || columns[i].kind >= BACKLOG))
            writer_skip(writer, layout->widths[i]);
        else
            put_cell(writer, row, &columns[i], layout->widths[i]);
    }
    writer_end_line(writer);
}

void view_services(struct writer *writer, const struct stats *stats, bool has_graphs) {
    const struct layout layout = lay_out(stats, writer->columns, has_graphs);
    writer_align_left(writer, DIM, "SERVICE", layout.name);
    for (int i = 0; i < COLUMN_COUNT; i++)
        if (layout.widths[i])
            writer_align_right(writer, DIM, columns[i].heading, GAP + layout.widths[i]);
    writer_end_line(writer);
    for (const struct row *row = stats->services; row; row = row->hh.next) {
        put_row(writer, row, &layout, false);
        for (const struct row *each = row->operations; each && shows_operations(row);
             each = each->hh.next)
            put_row(writer, each, &layout, true);
    }
}

/* ---- Processes ---- */

enum { SHARE_WIDTH = 7, PID_WIDTH = 9, MIN_HOST_WIDTH = 8 };

struct process_row {
    const warren_report *node;
    const warren_process_health *process;
};

static int compare_process_rows(const void *left, const void *right) {
    const warren_process_health *first = ((const struct process_row *)left)->process;
    const warren_process_health *second = ((const struct process_row *)right)->process;
    return first->is_stuck != second->is_stuck ? second->is_stuck - first->is_stuck
                                               : strcmp(first->id, second->id);
}

/* Returns the number of processes, and stores them in `rows` unless that is NULL. */
static size_t list_process_rows(const warren_survey *survey, struct process_row *rows) {
    size_t count = 0;
    for (const warren_report *node = survey ? survey->reports : NULL; node; node = node->next)
        for (const warren_process_health *each = node->processes; each; each = each->next, count++)
            if (rows)
                rows[count] = (struct process_row){node, each};
    return count;
}

struct note {
    char text[2 * FORMATTED_SIZE];
};

static struct note note_on(const warren_process_health *process) {
    struct note note = {""};
    if (process->is_stuck || process->callback_seconds >= 1)
        snprintf(note.text, sizeof note.text, "  %s for %s",
                 process->is_stuck ? "stuck" : "in one callback",
                 format_seconds(process->callback_seconds).text);
    return note;
}

struct process_layout {
    int name;
    bool has_pid;
    bool has_host;
    bool has_bar;
};

/* The note gets its space first, and then the pid, the host and the bar, in that order. */
static struct process_layout lay_out_processes(const struct stats *stats,
                                               const struct process_row *rows, size_t count,
                                               int room) {
    int name = width_of_names(stats);
    int note = 0;
    for (size_t i = 0; i < count; i++) {
        name = widened(name, rows[i].process->name, 0);
        note = widened(note, note_on(rows[i].process).text, 0);
    }
    name = at_most(name, room / 3);
    room -= name + SHARE_WIDTH + note;
    return (struct process_layout){
        .name = name,
        .has_pid = room >= PID_WIDTH,
        .has_host = room >= PID_WIDTH + INDENT + MIN_HOST_WIDTH,
        .has_bar = room >= PID_WIDTH + INDENT + MIN_HOST_WIDTH + GAP + BAR_WIDTH,
    };
}

static void put_process_row(struct writer *writer, const struct process_row *process_row,
                            const struct process_layout *layout) {
    const warren_process_health *process = process_row->process;
    const struct note note = note_on(process);
    const char *host = process_row->node->host;
    char pid[FORMATTED_SIZE];
    snprintf(pid, sizeof pid, "%" PRId64, process_row->node->pid);
    writer_align_left(writer, process->is_stuck ? RED : PLAIN, process->name, layout->name);
    writer_align_right(writer, style_of_number(SATURATION, process->saturation),
                       format_share(process->saturation).text, SHARE_WIDTH);
    if (layout->has_bar) {
        writer_skip(writer, GAP);
        draw_bar(writer, style_of_load(process->saturation), process->saturation, BAR_WIDTH);
    }
    if (layout->has_pid)
        writer_align_right(writer, PLAIN, pid, PID_WIDTH);
    if (layout->has_host) {
        writer_skip(writer, INDENT);
        writer_align_left(
            writer, PLAIN, host,
            at_most(text_width(host), writer_columns_left(writer) - text_width(note.text)));
    }
    writer_write(writer, process->is_stuck ? RED : YELLOW, note.text);
    writer_end_line(writer);
}

void view_processes(struct writer *writer, const struct stats *stats) {
    const size_t count = list_process_rows(stats->survey, NULL);
    struct process_row *rows = count ? calloc(count, sizeof *rows) : NULL;
    if (!rows)
        return;
    list_process_rows(stats->survey, rows);
    qsort(rows, count, sizeof *rows, compare_process_rows);
    const struct process_layout layout = lay_out_processes(stats, rows, count, writer->columns);
    writer_align_left(writer, DIM, "PROCESS", layout.name);
    writer_align_right(writer, DIM, "BUSY", SHARE_WIDTH);
    writer_skip(writer, layout.has_bar ? GAP + BAR_WIDTH : 0);
    if (layout.has_pid)
        writer_align_right(writer, DIM, "PID", PID_WIDTH);
    if (layout.has_host)
        writer_write(writer, DIM, "  HOST");
    writer_end_line(writer);
    for (size_t i = 0; i < count; i++)
        put_process_row(writer, &rows[i], &layout);
    free(rows);
}
