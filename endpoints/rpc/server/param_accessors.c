/* A handler's reading of its request's arguments, on whichever thread holds the request. */
#include "endpoints/rpc/server/server.h"

/* A misspelt name or the wrong function would else pass for an argument that was left out. */
static void check_reading(warren_request *request, const char *name, const char *type) {
    struct delivery *delivery = delivery_of(request);
    if (!delivery)
        return;
    const struct operation_table *interface = &request_state(delivery)->server->interface;
    struct operation *operation =
        operation_table_find(interface, warren_request_operation(request));
    warren_error fault;
    if (operation->declared.params && !operation->was_misread &&
        !params_check_reading(&operation->params, name ? name : "", type, &fault) &&
        !atomic_exchange(&operation->was_misread, true))
        log_write(&delivery->listener->node->log, WARREN_LOG_ERROR, &delivery->conversation,
                  "the handler of \"%s\" %s", operation->declared.name, fault.message);
}

static json_t *argument(warren_request *request, const char *name) {
    return json_object_get(warren_request_json(request), name);
}

json_t *warren_param(warren_request *request, const char *name) {
    json_t *value = argument(request, name);
    if (!value)
        check_reading(request, name, "any");
    return value;
}

const char *warren_param_string(warren_request *request, const char *name) {
    const json_t *value = argument(request, name);
    if (!json_is_string(value))
        check_reading(request, name, "string");
    return json_string_value(value);
}

double warren_param_number(warren_request *request, const char *name) {
    const json_t *value = argument(request, name);
    if (!json_is_number(value))
        check_reading(request, name, "number");
    return json_number_value(value);
}

int64_t warren_param_integer(warren_request *request, const char *name) {
    const json_t *value = argument(request, name);
    if (!json_is_integer(value))
        check_reading(request, name, "integer");
    return json_integer_value(value);
}

bool warren_param_boolean(warren_request *request, const char *name) {
    const json_t *value = argument(request, name);
    if (!json_is_boolean(value))
        check_reading(request, name, "boolean");
    return json_is_true(value);
}
