/* Reading a report, which may come from anyone: what is missing or of the wrong type counts as
 * empty. Any thread. */
#include "endpoints/observe/report.h"

#include "core/error.h"
#include "endpoints/observe/histogram.h"
#include "endpoints/observe/telemetry.h"

#include <math.h>
#include <string.h>

/* An empty item takes three bytes to send, and hundreds to hold. */
enum { MOST_ITEMS = 100000 };

struct report {
    warren_report shown;
    struct arena arena;
    size_t items;
    warren_error_kind fault;
};

static const char *text_in(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool flag_in(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

static double amount_in(const json_t *object, const char *key) {
    return fmax(json_number_value(json_object_get(object, key)), 0);
}

static uint64_t count_of(const json_t *value) {
    const json_int_t count = json_integer_value(value);
    return count > 0 ? (uint64_t)count : 0;
}

/* Fills in `item`, which is followed by `next`. False to leave it out. */
typedef bool item_reader(struct report *report, const json_t *object, void *item, const void *next);

static const void *list_in(struct report *report, const json_t *object, const char *key,
                           size_t item_size, item_reader *read) {
    const json_t *array = json_object_get(object, key);
    const void *first = NULL;
    for (size_t i = json_array_size(array); i > 0 && !report->fault; i--) {
        void *item = arena_allocate(&report->arena, item_size);
        if (!item || ++report->items > MOST_ITEMS)
            report->fault = item ? WARREN_TOO_LARGE : WARREN_NO_RESOURCE;
        else if (read(report, json_array_get(array, i - 1), item, first))
            first = item;
    }
    return first;
}

static bool read_param(struct report *report, const json_t *object, void *item, const void *next) {
    *(warren_param_info *)item = (warren_param_info){
        .next = next,
        .name = text_in(object, "name"),
        .type = text_in(object, "type"),
        .is_optional = flag_in(object, "optional"),
    };
    return true;
}

static bool read_operation(struct report *report, const json_t *object, void *item,
                           const void *next) {
    const json_t *params = json_object_get(object, "params");
    *(warren_operation_info *)item = (warren_operation_info){
        .next = next,
        .name = text_in(object, "name"),
        .description = text_in(object, "description"),
        .takes_anything = !json_is_array(params),
        .params = list_in(report, object, "params", sizeof(warren_param_info), read_param),
    };
    return true;
}

static bool read_worker(struct report *report, const json_t *object, void *item, const void *next) {
    warren_worker_info *worker = item;
    *worker = (warren_worker_info){
        .next = next,
        .service = text_in(object, "service"),
        .queue = text_in(object, "queue"),
        .is_paused = flag_in(object, "paused"),
        .saturation = fmin(amount_in(object, "saturation"), 1),
        .is_stuck = flag_in(object, "stuck"),
        .process_id = text_in(object, "process"),
        .operations =
            list_in(report, object, "operations", sizeof(warren_operation_info), read_operation),
    };
    return name_check(worker->service, "service", NULL);
}

static bool read_process(struct report *report, const json_t *object, void *item,
                         const void *next) {
    *(warren_process_health *)item = (warren_process_health){
        .next = next,
        .name = text_in(object, "name"),
        .id = text_in(object, "id"),
        .busy_seconds = amount_in(object, "busy_seconds"),
        .idle_seconds = amount_in(object, "idle_seconds"),
        .saturation = fmin(amount_in(object, "saturation"), 1),
        .callback_seconds = amount_in(object, "callback_seconds"),
        .is_stuck = flag_in(object, "stuck"),
    };
    return true;
}

/* Another program may draw its limits elsewhere, so each goes to the bucket that it falls in. */
static void read_buckets(const json_t *pairs, warren_counts *counts) {
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *pair = json_array_get(pairs, i);
        const json_t *limit = json_array_get(pair, 0);
        const int64_t microseconds = json_is_integer(limit) ? json_integer_value(limit) : INT64_MAX;
        counts->buckets[bucket_near(0, microseconds)] += count_of(json_array_get(pair, 1));
    }
}

static bool read_series(struct report *report, const json_t *object, void *item, const void *next) {
    warren_operation_metrics *series = item;
    *series = (warren_operation_metrics){
        .next = next,
        .name = text_in(object, "name"),
        .counts.total = count_of(json_object_get(object, "total")),
        .counts.failed = count_of(json_object_get(object, "failed")),
        .counts.seconds = amount_in(object, "seconds"),
    };
    read_buckets(json_object_get(object, "buckets"), &series->counts);
    return true;
}

static bool read_endpoint(struct report *report, const json_t *object, void *item,
                          const void *next) {
    int role = 0;
    while (role < ROLE_COUNT && strcmp(warren_endpoint_role_name((warren_endpoint_role)role),
                                       text_in(object, "role")) != 0)
        role++;
    if (role == ROLE_COUNT)
        return false;
    *(warren_endpoint_metrics *)item = (warren_endpoint_metrics){
        .next = next,
        .role = (warren_endpoint_role)role,
        .name = text_in(object, "name"),
        .in_flight = count_of(json_object_get(object, "in_flight")),
        .operations =
            list_in(report, object, "operations", sizeof(warren_operation_metrics), read_series),
    };
    return true;
}

static bool is_any_stuck(const warren_process_health *process) {
    while (process && !process->is_stuck)
        process = process->next;
    return process != NULL;
}

static void read_whole(struct report *report, const json_t *json) {
    warren_report *shown = &report->shown;
    *shown = (warren_report){
        .node_id = text_in(json, "node"),
        .name = text_in(json, "name"),
        .host = text_in(json, "host"),
        .pid = json_integer_value(json_object_get(json, "pid")),
        .seconds = amount_in(json, "seconds"),
        .is_connected = flag_in(json, "connected"),
        .json = json,
    };
    shown->workers = list_in(report, json, "workers", sizeof *shown->workers, read_worker);
    shown->processes = list_in(report, json, "processes", sizeof *shown->processes, read_process);
    shown->endpoints = list_in(report, json, "endpoints", sizeof *shown->endpoints, read_endpoint);
    shown->is_healthy = shown->is_connected && !is_any_stuck(shown->processes);
}

warren_report *report_read(json_t *json, warren_error *error) {
    struct report *report = json ? calloc(1, sizeof *report) : NULL;
    if (!report) {
        json_decref(json);
        error_no_memory(error);
        return NULL;
    }
    read_whole(report, json);
    if (report->fault == WARREN_TOO_LARGE)
        error_set(error, WARREN_TOO_LARGE, "the report has more than %d items", MOST_ITEMS);
    else if (report->fault)
        error_no_memory(error);
    else if (!*report->shown.node_id)
        error_set(error, WARREN_INVALID, "the report names no node");
    else
        return &report->shown;
    warren_report_free(&report->shown);
    return NULL;
}

void warren_report_free(warren_report *report) {
    if (!report)
        return;
    struct report *whole = CONTAINER_OF(report, struct report, shown);
    json_decref((json_t *)report->json);
    arena_free(&whole->arena);
    free(whole);
}
