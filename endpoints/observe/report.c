/*
 * Parses a node's report, which is untrusted input. A value that is missing or of the wrong type
 * counts as empty. No state.
 */
#include "endpoints/observe/report.h"

#include "core/error.h"
#include "endpoints/observe/histogram.h"
#include "endpoints/observe/telemetry.h"

#include <math.h>
#include <string.h>

/* Limits memory: an empty item is three bytes of JSON, but hundreds once parsed. */
enum { MAX_ITEMS = 100000 };

struct report {
    warren_report view;
    struct arena arena;
    size_t items;
    warren_error_kind fault;
};

static const char *get_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool get_flag(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

static double get_non_negative(const json_t *object, const char *key) {
    return fmax(json_number_value(json_object_get(object, key)), 0);
}

static uint64_t count_of(const json_t *value) {
    const json_int_t count = json_integer_value(value);
    return count > 0 ? (uint64_t)count : 0;
}

/* Fills in `item` and links it to `next`. Returns false to leave the item out of the list. */
typedef bool item_reader(struct report *report, const json_t *object, void *item, const void *next);

static const void *read_list(struct report *report, const json_t *object, const char *key,
                             size_t item_size, item_reader *read) {
    const json_t *array = json_object_get(object, key);
    const void *first = NULL;
    for (size_t i = json_array_size(array); i > 0 && !report->fault; i--) {
        void *item = arena_allocate(&report->arena, item_size);
        if (!item || ++report->items > MAX_ITEMS)
            report->fault = item ? WARREN_TOO_LARGE : WARREN_NO_RESOURCE;
        else if (read(report, json_array_get(array, i - 1), item, first))
            first = item;
    }
    return first;
}

static bool read_param(struct report *report, const json_t *object, void *item, const void *next) {
    *(warren_param_info *)item = (warren_param_info){
        .next = next,
        .name = get_text(object, "name"),
        .type = get_text(object, "type"),
        .is_optional = get_flag(object, "optional"),
    };
    return true;
}

static bool read_operation(struct report *report, const json_t *object, void *item,
                           const void *next) {
    const json_t *params = json_object_get(object, "params");
    *(warren_operation_info *)item = (warren_operation_info){
        .next = next,
        .name = get_text(object, "name"),
        .description = get_text(object, "description"),
        .takes_anything = !json_is_array(params),
        .params = read_list(report, object, "params", sizeof(warren_param_info), read_param),
    };
    return true;
}

static bool read_worker(struct report *report, const json_t *object, void *item, const void *next) {
    warren_worker_info *worker = item;
    *worker = (warren_worker_info){
        .next = next,
        .service = get_text(object, "service"),
        .queue = get_text(object, "queue"),
        .is_paused = get_flag(object, "paused"),
        .saturation = fmin(get_non_negative(object, "saturation"), 1),
        .is_stuck = get_flag(object, "stuck"),
        .process_id = get_text(object, "process"),
        .operations =
            read_list(report, object, "operations", sizeof(warren_operation_info), read_operation),
    };
    return name_check(worker->service, "service", NULL);
}

static bool read_process(struct report *report, const json_t *object, void *item,
                         const void *next) {
    *(warren_process_health *)item = (warren_process_health){
        .next = next,
        .name = get_text(object, "name"),
        .id = get_text(object, "id"),
        .busy_seconds = get_non_negative(object, "busy_seconds"),
        .idle_seconds = get_non_negative(object, "idle_seconds"),
        .saturation = fmin(get_non_negative(object, "saturation"), 1),
        .callback_seconds = get_non_negative(object, "callback_seconds"),
        .is_stuck = get_flag(object, "stuck"),
    };
    return true;
}

/* Another program may use other bucket limits, so each count goes to the bucket of its limit. */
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
        .name = get_text(object, "name"),
        .counts.total = count_of(json_object_get(object, "total")),
        .counts.failed = count_of(json_object_get(object, "failed")),
        .counts.seconds = get_non_negative(object, "seconds"),
    };
    read_buckets(json_object_get(object, "buckets"), &series->counts);
    return true;
}

static bool read_endpoint(struct report *report, const json_t *object, void *item,
                          const void *next) {
    int role = 0;
    while (role < ROLE_COUNT && strcmp(warren_endpoint_role_name((warren_endpoint_role)role),
                                       get_text(object, "role")) != 0)
        role++;
    if (role == ROLE_COUNT)
        return false;
    *(warren_endpoint_metrics *)item = (warren_endpoint_metrics){
        .next = next,
        .role = (warren_endpoint_role)role,
        .name = get_text(object, "name"),
        .in_flight = count_of(json_object_get(object, "in_flight")),
        .operations =
            read_list(report, object, "operations", sizeof(warren_operation_metrics), read_series),
    };
    return true;
}

static bool is_any_stuck(const warren_process_health *process) {
    while (process && !process->is_stuck)
        process = process->next;
    return process != NULL;
}

static void read_root(struct report *report, const json_t *json) {
    warren_report *view = &report->view;
    *view = (warren_report){
        .node_id = get_text(json, "node"),
        .name = get_text(json, "name"),
        .host = get_text(json, "host"),
        .pid = json_integer_value(json_object_get(json, "pid")),
        .seconds = get_non_negative(json, "seconds"),
        .is_connected = get_flag(json, "connected"),
        .json = json,
    };
    view->workers = read_list(report, json, "workers", sizeof *view->workers, read_worker);
    view->processes = read_list(report, json, "processes", sizeof *view->processes, read_process);
    view->endpoints = read_list(report, json, "endpoints", sizeof *view->endpoints, read_endpoint);
    view->is_healthy = view->is_connected && json_array_size(report_problems(view)) == 0 &&
                       !is_any_stuck(view->processes);
}

warren_report *report_read(json_t *json, warren_error *error) {
    struct report *report = json ? calloc(1, sizeof *report) : NULL;
    if (!report) {
        json_decref(json);
        error_no_memory(error);
        return NULL;
    }
    read_root(report, json);
    if (report->fault == WARREN_TOO_LARGE)
        error_set(error, WARREN_TOO_LARGE, "the report has more than %d items", MAX_ITEMS);
    else if (report->fault)
        error_no_memory(error);
    else if (!*report->view.node_id)
        error_set(error, WARREN_INVALID, "the report names no node");
    else
        return &report->view;
    warren_report_free(&report->view);
    return NULL;
}

void warren_report_free(warren_report *report) {
    if (!report)
        return;
    struct report *owner = CONTAINER_OF(report, struct report, view);
    json_decref((json_t *)report->json);
    arena_free(&owner->arena);
    free(owner);
}
