/* Serves typed methods: decodes and checks each request, and encodes its reply in the same way. The
 * threads are those of the core library's handlers and replies. */
#include "body.h"
#include "report.h"

#include <stdlib.h>

/* The state of one operation, which the server copies. */
struct typed_operation {
    const warren_protobuf_method *method;
    warren_protobuf_function *handler;
    void *state;
    bool has_dialect;
};

/* A dialect gives arguments of both kinds as {"args": [...], "kwargs": {...}}. Those would be
 * ignored as unknown fields, and the handler would get an empty message. */
static bool has_positional_arguments(const warren_protobuf_method *method,
                                     warren_request *request) {
    const json_t *body = warren_request_json(request);
    return json_is_array(json_object_get(body, "args")) &&
           json_is_object(json_object_get(body, "kwargs")) &&
           !protobuf_c_message_descriptor_get_field_by_name(method->input->descriptor, "kwargs");
}

/* Returns the request's input, or answers the request with the reason why it has none. */
static const void *admit(const struct typed_operation *operation, warren_request *request) {
    warren_error error;
    const void *input = NULL;
    if (operation->has_dialect && has_positional_arguments(operation->method, request))
        report_invalid(&error, "%s takes its arguments by name only", operation->method->name);
    else
        input = body_of_request(operation->method->input, warren_request_message(request), &error);
    if (!input)
        warren_reply_error(request, &error);
    return input;
}

static void handle(warren_request *request, void *state) {
    const struct typed_operation *operation = state;
    const void *input = admit(operation, request);
    if (input)
        operation->method->invoke_handler(operation->handler, request, input, operation->state);
}

static warren_operation describe(const warren_protobuf_handler *handler,
                                 const warren_rpc_server_options *options,
                                 struct typed_operation *state) {
    const warren_protobuf_method *method = handler->method;
    *state = (struct typed_operation){
        .method = method,
        .handler = handler->function,
        .state = handler->state ? handler->state : options->state,
        .has_dialect = options->dialect != NULL,
    };
    return (warren_operation){
        .name = method->name,
        .description = method->description,
        .handler = handle,
        .state = state,
        .state_size = sizeof *state,
        /* Otherwise a slow reader of one stream would hold up the whole process. */
        .as_task = handler->as_task || method->streams,
        .stack_size = handler->stack_size,
        .streams = method->streams,
        .transactional = handler->transactional,
        .input = method->input->descriptor->name,
        .output = method->output->descriptor->name,
    };
}

warren_rpc_server *warren_protobuf_serve(const warren_protobuf_handler *handlers, size_t count,
                                         const char *description, const char *schemas,
                                         warren_process *process, const char *service,
                                         const warren_rpc_server_options *options,
                                         warren_error *error) {
    warren_rpc_server_options described = options ? *options : (warren_rpc_server_options){0};
    described.schemas = schemas;
    if (!described.description)
        described.description = description;
    warren_operation *operations = calloc(count + 1, sizeof *operations);
    struct typed_operation *states = calloc(count + 1, sizeof *states);
    warren_rpc_server *server = NULL;
    if (operations && states) {
        for (size_t i = 0, used = 0; i < count; i++)
            if (handlers[i].function)
                operations[used++] = describe(&handlers[i], &described, &states[i]);
        server = warren_rpc_server_open(process, service, operations, &described, error);
    } else {
        report_no_memory(error);
    }
    free(states);
    free(operations);
    return server;
}

bool warren_protobuf_reply(const warren_protobuf_method *method, warren_request *request,
                           const void *value) {
    return warren_reply(request,
                        body_encode_like(warren_request_message(request), method->output, value));
}

bool warren_protobuf_reply_part(const warren_protobuf_method *method, warren_request *request,
                                const void *value, unsigned timeout_ms, warren_error *error) {
    warren_message *part = body_encode_like(warren_request_message(request), method->output, value);
    if (warren_message_check(part, error))
        return warren_reply_part(request, part, timeout_ms, error);
    warren_message_release(part);
    /* A handler passes its error on, and a 400 would blame the request. */
    return error && warren_error_set(error, INTERNAL_ERROR, NULL, "a part could not be built: %s",
                                     error->message);
}
