/* Writing a node's report. On the I/O thread, so it never waits for a control thread. */
#include "endpoints/watch/snapshot.h"

#include "core/error.h"
#include "endpoints/listener_workers.h"
#include "endpoints/rpc_server.h"
#include "endpoints/watch/counts.h"
#include "endpoints/watch/health.h"
#include "endpoints/watch/report.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

static json_t *text(const char *bytes) {
    return bytes ? text_to_json(bytes, strlen(bytes)) : json_string("");
}

/* Takes `item`. Without memory the whole list becomes NULL, and in the end the report does. */
static void append(json_t **list, json_t *item) {
    if (json_array_append_new(*list, item) == 0)
        return;
    json_decref(*list);
    *list = NULL;
}

/* ---- Workers ---- */

static json_t *params_of(const struct operation *operation) {
    if (!operation->declared.params)
        return json_null();
    json_t *list = json_array();
    for (size_t i = 0; i < operation->params.count; i++) {
        const struct param *param = &operation->params.items[i];
        append(&list, json_pack("{s:o, s:s, s:b}", "name", text(param->name), "type",
                                param_type_name(param), "optional", param->is_optional));
    }
    return list;
}

static json_t *operations_of(const struct interface *interface) {
    json_t *list = json_array();
    for (size_t i = 0; i < interface->count; i++) {
        const struct operation *operation = &interface->operations[i];
        append(&list,
               json_pack("{s:o, s:o, s:o}", "name", text(operation->declared.name), "description",
                         text(operation->declared.description), "params", params_of(operation)));
    }
    return list;
}

/* Workers can do nothing while the process that deals to them is stuck. */
static json_t *worker_of(warren_rpc_server *server) {
    const warren_listener *listener = &server->requests.listener;
    const warren_process_health own = health_of(listener->process);
    bool is_stuck = own.is_stuck;
    double sum = 0;
    size_t count = 0;
    for (warren_process *worker = NULL; (worker = workers_at(listener->workers, count)); count++) {
        /* One that is on another node is that node's to examine. */
        if (worker->node != listener->node)
            continue;
        const warren_process_health health = health_of(worker);
        is_stuck |= health.is_stuck;
        sum += health.saturation;
    }
    return json_pack("{s:o, s:o, s:o, s:b, s:f, s:b, s:o}", "service", text(server->requests.name),
                     "queue", text(listener->consumer.queue), "process", text(own.id), "paused",
                     (bool)listener->is_paused, "saturation",
                     count ? sum / (double)count : own.saturation, "stuck", is_stuck, "operations",
                     operations_of(&server->interface));
}

static json_t *workers_of(struct watch *watch) {
    json_t *list = json_array();
    struct listing *listing = NULL;
    pthread_mutex_lock(&watch->lock);
    TAILQ_FOREACH(listing, &watch->listings, link) {
        append(&list, worker_of(CONTAINER_OF(listing, warren_rpc_server, listing)));
    }
    pthread_mutex_unlock(&watch->lock);
    return list;
}

/* ---- Processes ---- */

static void add_process(warren_process *process, void *list) {
    /* The basic process has no thread until a callback needs one. */
    if (process->is_basic && pulse_beats(&process->control.pulse) == 0)
        return;
    const warren_process_health health = health_of(process);
    append(list, json_pack("{s:o, s:o, s:f, s:f, s:f, s:f, s:b}", "name", text(health.name), "id",
                           text(health.id), "busy_seconds", health.busy_seconds, "idle_seconds",
                           health.idle_seconds, "saturation", health.saturation, "callback_seconds",
                           health.callback_seconds, "stuck", health.is_stuck));
}

static json_t *processes_of(warren_node *node) {
    json_t *list = json_array();
    processes_visit(node, add_process, &list);
    return list;
}

/* ---- Metrics ---- */

static json_t *buckets_of(const struct series *series) {
    json_t *list = json_array();
    for (size_t i = 0; i < WARREN_BUCKET_COUNT; i++) {
        if (!series->buckets[i])
            continue;
        json_t *limit = i < WARREN_BUCKET_COUNT - 1 ? json_integer(bucket_limits[i]) : json_null();
        append(&list, json_pack("[o, I]", limit, (json_int_t)series->buckets[i]));
    }
    return list;
}

static json_t *series_of(const struct meter *meter) {
    json_t *list = json_array();
    const struct series *series = NULL;
    STAILQ_FOREACH(series, &meter->series, link) {
        append(&list,
               json_pack("{s:o, s:I, s:I, s:f, s:o}", "name", text(series->operation), "total",
                         (json_int_t)series->total, "failed", (json_int_t)series->failed, "seconds",
                         (double)series->microseconds / US_PER_SECOND, "buckets",
                         buckets_of(series)));
    }
    return list;
}

static json_t *endpoints_of(const struct watch *watch) {
    json_t *list = json_array();
    const struct meter *meter = NULL;
    STAILQ_FOREACH(meter, &watch->meters, link) {
        if (meter->series_count || meter->in_flight)
            append(&list,
                   json_pack("{s:s, s:o, s:I, s:o}", "role", warren_endpoint_role_name(meter->role),
                             "name", text(meter->name), "in_flight", (json_int_t)meter->in_flight,
                             "operations", series_of(meter)));
    }
    return list;
}

json_t *snapshot_take(struct watch *watch) {
    warren_node *node = watch->node;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host);
    return json_pack("{s:s, s:o, s:o, s:i, s:f, s:b, s:o, s:o, s:o}", "node", node->id, "name",
                     text(node->settings.name), "host", text(host), "pid", getpid(), "seconds",
                     (double)(clock_now() - watch->began) / NS_PER_SECOND, "connected",
                     connection_is_up(&node->connection), "workers", workers_of(watch), "processes",
                     processes_of(node), "endpoints", endpoints_of(watch));
}

/* ---- For any other thread ---- */

struct order {
    struct watch *watch;
    json_t *json;
};

static void take_snapshot(void *argument) {
    struct order *order = argument;
    order->json = snapshot_take(order->watch);
}

warren_report *warren_node_report(warren_node *node, warren_error *error) {
    struct order order = {handle_given(node, "node", error) ? watch_of(node, error) : NULL};
    return order.watch && node_call(node, take_snapshot, &order, error)
               ? report_read(order.json, error)
               : NULL;
}
