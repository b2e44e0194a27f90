/* Builds a survey from the nodes' reports, on the caller's thread. */
#include "core/container.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/message.h"
#include "dispatch/future.h"
#include "endpoints/observe/report.h"
#include "endpoints/rpc/client/discovery_query.h"
#include "exchange/queue.h"

#include <string.h>

struct service {
    warren_service_info shown;
    const char *queue;
    UT_hash_handle hh;
};

struct survey {
    warren_survey shown;
    struct service *services;
    struct arena arena; /* Holds `services`. */
    size_t report_count;
    warren_report *reports[];
};

void warren_survey_free(warren_survey *survey) {
    if (!survey)
        return;
    struct survey *whole = CONTAINER_OF(survey, struct survey, shown);
    for (size_t i = 0; i < whole->report_count; i++)
        warren_report_free(whole->reports[i]);
    HASH_CLEAR(hh, whole->services);
    arena_free(&whole->arena);
    free(whole);
}

/* ---- Reports ---- */

static int compare_reports(const void *left, const void *right) {
    return strcmp((*(warren_report *const *)left)->node_id,
                  (*(warren_report *const *)right)->node_id);
}

static void read_answer(struct survey *survey, warren_node *node, const warren_message *answer) {
    warren_error error;
    json_t *json =
        message_check(answer, SIZE_MAX, &error) ? message_parse_json(answer, &error) : NULL;
    warren_report *report = json ? report_read(json, &error) : NULL;
    if (report)
        survey->reports[survey->report_count++] = report;
    else
        log_write(&node->log, WARREN_LOG_WARNING, NULL, "a node's report is left out: %s",
                  error.message);
}

/* Only the report tells that a node of an earlier release has answered twice. */
static void link_reports(struct survey *survey) {
    qsort(survey->reports, survey->report_count, sizeof(warren_report *), compare_reports);
    for (size_t i = survey->report_count; i > 0; i--) {
        warren_report *report = survey->reports[i - 1];
        report->next = survey->shown.reports;
        if (!report->next || strcmp(report->node_id, report->next->node_id) != 0)
            survey->shown.reports = report;
    }
}

/* ---- Services ---- */

static struct service *find_service(const struct survey *survey, const char *name) {
    struct service *service = NULL;
    HASH_FIND_STR(survey->services, name, service);
    return service;
}

static struct service *add_service(struct survey *survey, const warren_worker_info *worker) {
    struct service *service = arena_allocate(&survey->arena, sizeof *service);
    if (!service)
        return NULL;
    *service = (struct service){
        .shown = {.name = worker->service, .backlog = -1, .operations = worker->operations},
        .queue = worker->queue,
    };
    HASH_ADD_KEYPTR(hh, survey->services, worker->service, strlen(worker->service), service);
    return HASH_WAS_ADDED(service) ? service : NULL;
}

static bool add_worker(struct survey *survey, const warren_worker_info *worker) {
    struct service *service = find_service(survey, worker->service);
    if (!service && !(service = add_service(survey, worker)))
        return false;
    warren_service_info *shown = &service->shown;
    shown->workers++;
    shown->paused += worker->is_paused;
    shown->stuck += worker->is_stuck;
    shown->saturation += (worker->saturation - shown->saturation) / shown->workers;
    return true;
}

static void add_metrics(struct survey *survey, const warren_endpoint_metrics *endpoint) {
    struct service *service = find_service(survey, endpoint->name);
    if (!service || endpoint->role != WARREN_SERVER)
        return;
    service->shown.in_flight += endpoint->in_flight;
    for (const warren_operation_metrics *each = endpoint->operations; each; each = each->next)
        warren_counts_add(&service->shown.counts, &each->counts, NULL);
}

static int compare_services(const struct service *left, const struct service *right) {
    return strcmp(left->shown.name, right->shown.name);
}

static bool list_services(struct survey *survey, const char *only, warren_error *error) {
    for (const warren_report *report = survey->shown.reports; report; report = report->next)
        for (const warren_worker_info *each = report->workers; each; each = each->next)
            if ((!only || strcmp(each->service, only) == 0) && !add_worker(survey, each))
                return error_no_memory(error);
    for (const warren_report *report = survey->shown.reports; report; report = report->next)
        for (const warren_endpoint_metrics *each = report->endpoints; each; each = each->next)
            add_metrics(survey, each);
    HASH_SORT(survey->services, compare_services);
    const warren_service_info **link = &survey->shown.services;
    for (struct service *service = survey->services; service; service = service->hh.next) {
        *link = &service->shown;
        link = &service->shown.next;
    }
    return true;
}

/* All these counts share one timeout, the node's. */
static bool count_backlogs(struct survey *survey, warren_node *node, warren_error *error) {
    const instant deadline = clock_after_ms(node->settings.timeout_ms);
    for (struct service *service = survey->services; service && clock_now() < deadline;
         service = service->hh.next) {
        char queue[NAME_SIZE];
        warren_queue_stats stats;
        if (*service->queue && name_format(queue, "queue name", NULL, "%s", service->queue) &&
            queue_count(node, queue, &stats, NULL))
            service->shown.backlog = (int64_t)stats.messages;
    }
    return future_may_wait(error);
}

static warren_survey *make_survey(warren_node *node, const struct discovery_replies *answers,
                                  const char *only, warren_error *error) {
    struct survey *survey =
        allocate(sizeof *survey + answers->count * sizeof(warren_report *), error);
    if (!survey)
        return NULL;
    *survey = (struct survey){0};
    for (size_t i = 0; i < answers->count; i++)
        read_answer(survey, node, answers->messages[i]);
    link_reports(survey);
    if (list_services(survey, only, error) && count_backlogs(survey, node, error))
        return &survey->shown;
    warren_survey_free(&survey->shown);
    return NULL;
}

warren_survey *warren_discover(warren_node *node, const warren_discovery_options *options,
                               warren_error *error) {
    static const warren_discovery_options defaults;
    options = options ? options : &defaults;
    if (!handle_given(node, "node", error) || !options_known(options, error))
        return NULL;
    node_ref(node); /* Another thread may close it while we wait. */
    struct discovery_replies answers = {0};
    warren_survey *survey = discovery_query_run(node, options, &answers, error)
                                ? make_survey(node, &answers, options->service, error)
                                : NULL;
    discovery_replies_free(&answers);
    node_release(node);
    return survey;
}
