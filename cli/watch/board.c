/* Turning one survey after another into rates and their history. Main thread. */
#include "board.h"

#include "figures.h"

#include <math.h>

/* Anyone can answer a survey, and a row takes 5 KiB. */
enum { MOST_SERVICES = 2000, MOST_OPERATIONS = 64 };

static const double median = 0.5;
static const double ninety_ninth = 0.99;

static void free_rows(struct row **rows);

static void free_row(struct row *row) {
    free_rows(&row->operations);
    free(row->name);
    free(row);
}

static void remove_row(struct row **rows, struct row *row) {
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the table is freed only with its last row. */
    HASH_DELETE(hh, *rows, row);
    free_row(row);
}

static void free_rows(struct row **rows) {
    struct row *row = *rows;
    HASH_CLEAR(hh, *rows);
    for (struct row *next = NULL; row; row = next) {
        next = row->hh.next;
        free_row(row);
    }
}

static struct row *find_row(struct row *rows, const char *name) {
    struct row *row = NULL;
    HASH_FIND_STR(rows, name, row);
    return row;
}

/* NULL if there is no room. */
static struct row *ensure_row(struct row **rows, const char *name, unsigned most) {
    struct row *row = find_row(*rows, name);
    if (row || HASH_COUNT(*rows) >= most || !(row = calloc(1, sizeof *row)))
        return row;
    if (!(row->name = strdup(name))) {
        free(row);
        return NULL;
    }
    for (int kind = 0; kind < FIGURE_KINDS; kind++)
        for (int i = 0; i < HISTORY; i++)
            row->history[kind][i] = NAN;
    HASH_ADD_KEYPTR(hh, *rows, row->name, strlen(row->name), row);
    return row;
}

static void set_latest(struct row *row, enum figure_kind kind, double value) {
    row->history[kind][HISTORY - 1] = value;
}

/* Makes room for the next survey. */
static void age(struct row *rows) {
    for (struct row *row = rows; row; row = row->hh.next) {
        for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++) {
            memmove(row->history[kind], row->history[kind] + 1, (HISTORY - 1) * sizeof(double));
            set_latest(row, kind, NAN);
        }
        memmove(row->window, row->window + 1, (WINDOW - 1) * sizeof *row->window);
        row->window[WINDOW - 1] = (warren_counts){0};
        row->service = NULL;
        row->absences++;
        age(row->operations);
    }
}

/* ---- What each node has done since its last report ---- */

static const warren_endpoint_metrics *server_in(const warren_report *report, const char *name) {
    const warren_endpoint_metrics *each = report ? report->endpoints : NULL;
    while (each && (each->role != WARREN_SERVER || strcmp(each->name, name) != 0))
        each = each->next;
    return each;
}

static const warren_counts *counts_in(const warren_endpoint_metrics *server, const char *name) {
    const warren_operation_metrics *each = server ? server->operations : NULL;
    while (each && strcmp(each->name, name) != 0)
        each = each->next;
    return each ? &each->counts : NULL;
}

static void add_growth(struct row *row, const warren_counts *growth, double seconds) {
    if (!row)
        return;
    warren_counts_add(&row->window[WINDOW - 1], growth, NULL);
    set_latest(row, RATE, fmax(row_latest(row, RATE), 0) + (double)growth->total / seconds);
    row->absences = 0;
}

static void add_server(struct row *service, const warren_endpoint_metrics *server,
                       const warren_endpoint_metrics *earlier, double seconds) {
    for (const warren_operation_metrics *each = server->operations; each; each = each->next) {
        warren_counts growth = {0};
        warren_counts_add(&growth, &each->counts, counts_in(earlier, each->name));
        add_growth(service, &growth, seconds);
        add_growth(growth.total ? ensure_row(&service->operations, each->name, MOST_OPERATIONS)
                                : find_row(service->operations, each->name),
                   &growth, seconds);
    }
}

/* The time between two reports is by the node's own clock, so a slow answer skews no rate. */
static void add_report(struct board *board, const warren_report *report,
                       const warren_report *earlier) {
    static const double least_seconds = 1e-6;
    const double seconds = report->seconds - earlier->seconds;
    for (const warren_endpoint_metrics *each = report->endpoints; each && seconds > least_seconds;
         each = each->next) {
        struct row *service = find_row(board->services, each->name);
        if (service && service->service && each->role == WARREN_SERVER)
            add_server(service, each, server_in(earlier, each->name), seconds);
    }
}

/* Both lists are in the order of the nodes' ids. */
static void add_reports(struct board *board, const warren_report *reports,
                        const warren_report *earlier) {
    for (const warren_report *report = reports; report; report = report->next) {
        while (earlier && strcmp(earlier->node_id, report->node_id) < 0)
            earlier = earlier->next;
        if (earlier && strcmp(earlier->node_id, report->node_id) == 0)
            add_report(board, report, earlier);
    }
}

static void sum_up(struct row **rows) {
    for (struct row *row = *rows, *next = NULL; row; row = next) {
        next = row->hh.next;
        if (row->absences >= HISTORY) {
            remove_row(rows, row);
            continue;
        }
        warren_counts recent = {0};
        for (int i = 0; i < WINDOW; i++)
            warren_counts_add(&recent, &row->window[i], NULL);
        if (recent.total)
            set_latest(row, ERRORS, fmin((double)recent.failed / (double)recent.total, 1));
        set_latest(row, P50, warren_counts_quantile_seconds(&recent, median));
        set_latest(row, P99, warren_counts_quantile_seconds(&recent, ninety_ninth));
        sum_up(&row->operations);
    }
}

void board_update(struct board *board, warren_survey *survey) {
    age(board->services);
    for (const warren_service_info *each = survey->services; each; each = each->next) {
        struct row *row = ensure_row(&board->services, each->name, MOST_SERVICES);
        if (!row)
            continue;
        row->service = each;
        row->absences = 0;
        set_latest(row, BACKLOG, backlog_of(each));
        set_latest(row, SATURATION, each->saturation);
    }
    add_reports(board, survey->reports, board->survey ? board->survey->reports : NULL);
    sum_up(&board->services);
    warren_survey_free(board->survey);
    board->survey = survey;
    board->surveys++;
}

static int compare_rows(const struct row *left, const struct row *right, enum figure_kind by) {
    const double first = by < FIGURE_KINDS ? fmax(row_latest(left, by), 0) : 0;
    const double second = by < FIGURE_KINDS ? fmax(row_latest(right, by), 0) : 0;
    const int order = (first < second) - (first > second);
    return order ? order : strcmp(left->name, right->name);
}

static void sort_rows(struct row **rows, enum figure_kind by) {
#define COMPARE(left, right) compare_rows(left, right, by)
    HASH_SORT(*rows, COMPARE);
#undef COMPARE
    for (struct row *row = *rows; row; row = row->hh.next)
        sort_rows(&row->operations, by);
}

void board_sort(struct board *board, enum figure_kind by) {
    sort_rows(&board->services, by);
}

void board_free(struct board *board) {
    free_rows(&board->services);
    warren_survey_free(board->survey);
}
