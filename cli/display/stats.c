/* Turns successive surveys into rates and their history. Main thread. */
#include "stats.h"

#include "format.h"

#include <math.h>

/* These bound memory: any node can answer a survey, and a row takes 5 KiB. */
enum { MAX_SERVICES = 2000, MAX_OPERATIONS = 64 };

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

/* Finds or adds a row. Returns NULL at the limit, or if out of memory. */
static struct row *ensure_row(struct row **rows, const char *name, unsigned max) {
    struct row *row = find_row(*rows, name);
    if (row || HASH_COUNT(*rows) >= max || !(row = calloc(1, sizeof *row)))
        return row;
    if (!(row->name = strdup(name))) {
        free(row);
        return NULL;
    }
    for (int kind = 0; kind < METRIC_COUNT; kind++)
        for (int i = 0; i < HISTORY; i++)
            row->history[kind][i] = NAN;
    HASH_ADD_KEYPTR(hh, *rows, row->name, strlen(row->name), row);
    return row;
}

static void set_latest(struct row *row, enum metric kind, double value) {
    row->history[kind][HISTORY - 1] = value;
}

/* Shifts each row's history by one, to make space for the next survey. */
static void shift_history(struct row *rows) {
    for (struct row *row = rows; row; row = row->hh.next) {
        for (enum metric kind = 0; kind < METRIC_COUNT; kind++) {
            memmove(row->history[kind], row->history[kind] + 1, (HISTORY - 1) * sizeof(double));
            set_latest(row, kind, NAN);
        }
        memmove(row->window, row->window + 1, (WINDOW - 1) * sizeof *row->window);
        row->window[WINDOW - 1] = (warren_counts){0};
        row->service = NULL;
        row->absences++;
        shift_history(row->operations);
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
        add_growth(growth.total ? ensure_row(&service->operations, each->name, MAX_OPERATIONS)
                                : find_row(service->operations, each->name),
                   &growth, seconds);
    }
}

/* Uses the node's own clock for the time between reports, so a slow answer does not skew a rate. */
static void add_report(struct stats *stats, const warren_report *report,
                       const warren_report *earlier) {
    static const double min_seconds = 1e-6;
    const double seconds = report->seconds - earlier->seconds;
    for (const warren_endpoint_metrics *each = report->endpoints; each && seconds > min_seconds;
         each = each->next) {
        struct row *service = find_row(stats->services, each->name);
        if (service && service->service && each->role == WARREN_SERVER)
            add_server(service, each, server_in(earlier, each->name), seconds);
    }
}

/* Both lists are sorted by node id. */
static void add_reports(struct stats *stats, const warren_report *reports,
                        const warren_report *earlier) {
    for (const warren_report *report = reports; report; report = report->next) {
        while (earlier && strcmp(earlier->node_id, report->node_id) < 0)
            earlier = earlier->next;
        if (earlier && strcmp(earlier->node_id, report->node_id) == 0)
            add_report(stats, report, earlier);
    }
}

static void summarize(struct row **rows) {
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
        summarize(&row->operations);
    }
}

void stats_update(struct stats *stats, warren_survey *survey) {
    shift_history(stats->services);
    for (const warren_service_info *each = survey->services; each; each = each->next) {
        struct row *row = ensure_row(&stats->services, each->name, MAX_SERVICES);
        if (!row)
            continue;
        row->service = each;
        row->absences = 0;
        set_latest(row, BACKLOG, backlog_of(each));
        set_latest(row, SATURATION, each->saturation);
    }
    add_reports(stats, survey->reports, stats->survey ? stats->survey->reports : NULL);
    summarize(&stats->services);
    warren_survey_free(stats->survey);
    stats->survey = survey;
    stats->surveys++;
}

static int compare_rows(const struct row *left, const struct row *right, enum metric by) {
    const double first = by < METRIC_COUNT ? fmax(row_latest(left, by), 0) : 0;
    const double second = by < METRIC_COUNT ? fmax(row_latest(right, by), 0) : 0;
    const int order = (first < second) - (first > second);
    return order ? order : strcmp(left->name, right->name);
}

static void sort_rows(struct row **rows, enum metric by) {
#define COMPARE(left, right) compare_rows(left, right, by)
    HASH_SORT(*rows, COMPARE);
#undef COMPARE
    for (struct row *row = *rows; row; row = row->hh.next)
        sort_rows(&row->operations, by);
}

void stats_sort(struct stats *stats, enum metric by) {
    sort_rows(&stats->services, by);
}

void stats_free(struct stats *stats) {
    free_rows(&stats->services);
    warren_survey_free(stats->survey);
}
