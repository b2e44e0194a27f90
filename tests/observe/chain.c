/* Three services for the Python tests: front calls middle, which calls back. It prints the port of
 * its monitor, and then its log and, with the argument "traced", its spans, as lines of JSON. */
#include <stdio.h>
#include <string.h>
#include <warren/warren.h>

static void pass_on(warren_request *request, void *client) {
    warren_error error;
    warren_message *result = warren_call(client, "go", NULL, NULL, &error);
    if (result)
        warren_reply(request, result);
    else
        warren_reply_error(request, &error);
}

static void tell_trace(warren_request *request, void *state) {
    warren_log(NULL, WARREN_LOG_WARNING, "reached the %s", "back");
    warren_reply_json(
        request, json_pack("s?", warren_conversation_traceparent(warren_conversation_current())));
}

static void print_span(warren_span *span, void *state) {
    printf("{\"span\": \"%s\", \"parent\": \"%s\", \"trace\": \"%s\", \"name\": \"%s %s\"}\n",
           span->id, span->parent_id ? span->parent_id : "", span->trace_id,
           warren_endpoint_role_name(span->role), span->destination);
}

static bool open_link(warren_node *node, const char *name, const char *next, warren_error *error) {
    warren_process *process = warren_process_open(node, name, NULL, error);
    const warren_operation operations[] = {
        {.name = "go",
         .handler = next ? pass_on : tell_trace,
         .state = next ? warren_rpc_client_open(process, next, NULL, error) : NULL},
        {.name = "odd \"name\"\\\n\xc3\xa9}", .handler = tell_trace},
        {0},
    };
    return warren_rpc_server_open(process, name, operations, NULL, error) &&
           warren_process_start(process, error);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    warren_error error = {0};
    warren_node *node = warren_node_open(
        NULL, &(warren_node_options){.log = warren_log_json, .log_state = stdout}, &error);
    if (argc > 1 && strcmp(argv[1], "traced") == 0)
        warren_trace(node, &(warren_trace_options){.end = print_span}, &error);
    warren_monitor *monitor =
        warren_monitor_open(node, &(warren_monitor_options){.any_port = true}, &error);
    warren_process *waiter = warren_process_open(node, "a \"quoted\" name", NULL, &error);
    if (open_link(node, "back", NULL, &error) && open_link(node, "middle", "back", &error) &&
        open_link(node, "front", "middle", &error) &&
        warren_publisher_open(waiter, "news", NULL, &error) &&
        warren_process_stop_on_signals(waiter, &error) && monitor) {
        printf("{\"port\": %u}\n", warren_monitor_port(monitor));
        fputs("ready\n", stderr);
        warren_process_run(waiter, &error);
    }
    if (error.kind != WARREN_OK)
        fprintf(stderr, "chain: %s\n", error.message);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
