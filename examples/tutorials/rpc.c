/*
 * A server computes Fibonacci numbers, and a client asks it for one.
 *
 *     rpc call QUEUE quorum|transient N
 *     rpc serve QUEUE quorum|transient
 *
 * In the plain dialect, a request and its reply are bare bodies, here a number each.
 */
#include <stdio.h>
#include <string.h>
#include <warren/warren.h>

enum { LARGEST_N = 91, BAD_REQUEST = 400 };

static void fib(warren_request *request, void *state) {
    const int64_t n = warren_param_integer(request, "n");
    if (n < 0 || n > LARGEST_N) {
        warren_reply_failure(request, BAD_REQUEST, NULL, NULL, "n must be 0 to %d", LARGEST_N);
        return;
    }
    int64_t current = 0;
    int64_t next = 1;
    for (int64_t i = 0; i < n; i++) {
        const int64_t sum = current + next;
        current = next;
        next = sum;
    }
    warren_reply_json(request, json_integer(current));
}

/* The only operation also gets the requests that name none. Their body becomes `n`. */
static const warren_operation operations[] = {
    {.name = "fib", .params = "n:integer", .handler = fib},
    {0},
};

static void serve(warren_process *process, const warren_queue *queue, warren_error *error) {
    const warren_rpc_server_options options = {.queue = queue, .dialect = warren_plain_dialect()};
    if (warren_rpc_server_open(process, NULL, operations, &options, error) &&
        warren_process_stop_on_signals(process, error)) {
        fputs("ready\n", stderr);
        warren_process_run(process, error);
    }
}

static void call(warren_process *process, warren_queue *queue, const char *n, warren_error *error) {
    /* Once the queue exists, the request waits there for a server. */
    if (!warren_queue_declare(queue, error))
        return;
    const warren_rpc_client_options options = {.queue = queue, .dialect = warren_plain_dialect()};
    warren_rpc_client *client = warren_rpc_client_open(process, NULL, &options, error);
    warren_message *result = warren_call(client, NULL, warren_message_from_text(n), NULL, error);
    if (result)
        puts(warren_message_data(result));
    warren_message_release(result);
}

int main(int argc, char **argv) {
    const bool calls = argc == 5 && strcmp(argv[1], "call") == 0;
    const bool serves = argc == 4 && strcmp(argv[1], "serve") == 0;
    const warren_queue_options settings = {
        .create = true,
        .quorum = argc > 3 && strcmp(argv[3], "quorum") == 0,
        .transient = argc > 3 && strcmp(argv[3], "transient") == 0,
    };
    if (!(calls || serves) || !(settings.quorum || settings.transient)) {
        fputs("usage: rpc call QUEUE quorum|transient N\n"
              "       rpc serve QUEUE quorum|transient\n",
              stderr);
        return 2;
    }

    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "rpc", NULL, &error);
    warren_queue *queue = warren_queue_open(node, WARREN_FOREIGN_QUEUE, argv[2], &settings, &error);
    if (queue && calls)
        call(process, queue, argv[4], &error);
    else if (queue)
        serve(process, queue, &error);

    if (error.kind != WARREN_OK)
        fprintf(stderr, "rpc: %s\n", error.message);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
