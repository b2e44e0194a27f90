/* A server's entry in its node's report. On the I/O thread. */
#include "endpoints/observe/health.h"
#include "endpoints/observe/snapshot.h"

#include "endpoints/rpc/server/server.h"

static json_t *params_of(const struct operation *operation) {
    if (!operation->declared.params)
        return json_null();
    json_t *list = json_array();
    for (size_t i = 0; i < operation->params.count; i++) {
        const struct param *param = &operation->params.items[i];
        snapshot_append(&list,
                        json_pack("{s:o, s:s, s:b}", "name", snapshot_text(param->name), "type",
                                  param_type_name(param), "optional", param->is_optional));
    }
    return list;
}

static json_t *operations_of(const struct operation_table *interface) {
    json_t *list = json_array();
    for (size_t i = 0; i < interface->count; i++) {
        const struct operation *operation = &interface->operations[i];
        snapshot_append(&list, json_pack("{s:o, s:o, s:o}", "name",
                                         snapshot_text(operation->declared.name), "description",
                                         snapshot_text(operation->declared.description), "params",
                                         params_of(operation)));
    }
    return list;
}

/* Workers can do nothing while the process that deals to them is stuck. */
json_t *server_describe(const struct listing *listing) {
    const warren_rpc_server *server = CONTAINER_OF(listing, warren_rpc_server, listing);
    const warren_listener *listener = &server->requests.listener;
    const warren_process_health own = health_of(listener->process);
    bool is_stuck = own.is_stuck;
    double sum = 0;
    size_t count = 0;
    for (; listener->workers && listener->workers[count]; count++) {
        warren_process *worker = listener->workers[count];
        /* One that is on another node is that node's to examine. */
        if (worker->node != listener->node)
            continue;
        const warren_process_health health = health_of(worker);
        is_stuck |= health.is_stuck;
        sum += health.saturation;
    }
    return json_pack("{s:o, s:o, s:o, s:b, s:f, s:b, s:o}", "service",
                     snapshot_text(server->requests.name), "queue",
                     snapshot_text(listener->consumer.queue), "process", snapshot_text(own.id),
                     "paused", (bool)listener->is_paused, "saturation",
                     count ? sum / (double)count : own.saturation, "stuck", is_stuck, "operations",
                     operations_of(&server->interface));
}
