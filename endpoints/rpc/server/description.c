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

static json_t *optional_text(const char *text) {
    return text ? snapshot_text(text) : NULL;
}

static json_t *optional_flag(bool is_set) {
    return is_set ? json_true() : NULL;
}

static json_t *describe_operation(const struct operation *operation) {
    const warren_operation *declared = &operation->declared;
    return json_pack("{s:o, s:o, s:o, s:o*, s:o*, s:o*, s:o*, s:o*}", "name",
                     snapshot_text(declared->name), "description",
                     snapshot_text(declared->description), "params", params_of(operation), "input",
                     optional_text(declared->input), "output", optional_text(declared->output),
                     "streams", optional_flag(declared->streams), "catch_all",
                     optional_flag(declared->catch_all), "ignores_unknown",
                     optional_flag(declared->ignore_unknown_arguments));
}

static json_t *operations_of(const struct operation_table *interface) {
    json_t *list = json_array();
    for (size_t i = 0; i < interface->count; i++)
        snapshot_append(&list, describe_operation(&interface->operations[i]));
    return list;
}

/* Workers can do nothing while the process that deals to them is stuck. */
json_t *server_describe(const struct listing *listing, bool with_schemas) {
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
    const struct dialect *dialect = &server->requests.dialect;
    return json_pack("{s:o, s:o, s:o, s:b, s:f, s:b, s:o, s:o*, s:o*, s:O*}", "service",
                     snapshot_text(server->requests.name), "queue",
                     snapshot_text(listener->consumer.queue), "process", snapshot_text(own.id),
                     "paused", (bool)listener->is_paused, "saturation",
                     count ? sum / (double)count : own.saturation, "stuck", is_stuck, "operations",
                     operations_of(&server->interface), "description",
                     optional_text(server->interface.description), "dialect",
                     optional_text(dialect_is_set(dialect) ? dialect->name : NULL), "schemas",
                     with_schemas ? server->interface.schemas : NULL);
}
