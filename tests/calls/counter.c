/* A worker of "counter" for pika_test.py. It says on standard error what its handlers see. */
#include <stdio.h>
#include <warren/parts.h>
#include <warren/warren.h>

enum { MINUTE_MS = 60000 };

static void count(warren_request *request, void *state) {
    warren_error error;
    for (int64_t number = 1; number <= warren_param_integer(request, "to"); number++) {
        if (!warren_reply_part(request, warren_message_from_json(json_integer(number)), MINUTE_MS,
                               &error)) {
            fprintf(stderr, "%s\n", error.message);
            break;
        }
    }
    warren_reply(request,
                 NULL); /* After a refusal too, to show that this cannot pass for an end. */
}

static void sleep_long(warren_request *request, void *state) {
    warren_error error;
    fputs("sleeping\n", stderr);
    if (!warren_sleep(MINUTE_MS, &error))
        fputs("woken\n", stderr);
}

/* Blocks this worker in a call to its own service. */
static void ask_another(warren_request *request, void *process) {
    warren_error error = {0};
    warren_rpc_client *client = warren_rpc_client_open(process, "counter", NULL, &error);
    warren_message *result = warren_call(client, "sleep", NULL, NULL, &error);
    warren_rpc_client_close(client);
    if (result)
        warren_reply(request, result);
    else
        warren_reply_error(request, &error);
}

int main(void) {
    static const warren_operation operations[] = {
        {"count", "to:integer", count, .as_task = true, .streams = true},
        {"sleep", .handler = sleep_long, .as_task = true},
        {"sleep_in_parts", .handler = sleep_long, .as_task = true, .streams = true},
        {"ask_another", .handler = ask_another},
        {0},
    };
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "counter", NULL, &error);
    const warren_rpc_server_options options = {.state = process};
    if (warren_rpc_server_open(process, "counter", operations, &options, &error) &&
        warren_process_stop_on_signals(process, &error)) {
        fputs("ready\n", stderr);
        warren_process_run(process, &error);
    }
    warren_node_close(node);
    fputs(error.message, stderr);
    return error.kind != WARREN_OK;
}
