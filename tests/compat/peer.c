/* Does for the compatibility tests what the warren command cannot. It is built against each release
 * and against today's library, so it may use only the API of the first release. Main thread.
 *
 *     peer ack|retry|reject COUNT    does that to COUNT messages of the queue "jobs"
 *     peer serve                     is a worker of the service "jobs"
 *     peer ask                       is that too, and blocks in a call to the operation "slow"
 *     peer call COUNT                makes that many packed calls to the service "front"
 *
 * It prints each message that it receives as a line of JSON. Variables: QUORUM makes the queue a
 * quorum queue, DELAY_MS is the pause before a retry, and with CRASH a message or an `echo` call
 * kills the worker.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <warren/warren.h>

enum { ATTEMPTS = 3, PARTS = 500, MAX_CALLS = 1000, PATIENCE_MS = 60000, CODE_CONFLICT = 409 };

static warren_process *process;
static warren_subscriber *subscriber;
static const char *verdict;
static unsigned remaining;

static unsigned number_in(const char *text) {
    return text ? (unsigned)strtoul(text, NULL, 0) : 0;
}

/* Takes `line`, and adds the message's fields to it. */
static void print(json_t *line, warren_message *message) {
    json_object_set_new(line, "content_type", json_string(warren_message_content_type(message)));
    json_object_set_new(line, "headers", warren_message_headers(message));
    json_object_set_new(line, "body", json_loads(warren_message_data(message), 0, NULL));
    json_dumpf(line, stdout, JSON_COMPACT);
    json_decref(line);
    putchar('\n');
    fflush(stdout);
}

static void handle(warren_delivery *delivery, void *state) {
    if (getenv("CRASH"))
        raise(SIGKILL);
    const unsigned attempt = warren_delivery_attempt(delivery);
    print(json_pack("{sssi}", "topic", warren_delivery_topic(delivery), "attempt", (int)attempt),
          warren_delivery_message(delivery));
    if (--remaining == 0) {
        warren_listener_pause(warren_subscriber_listener(subscriber));
        warren_process_stop(process);
    }
    if (strcmp(verdict, "retry") == 0)
        warren_retry(delivery, "attempt %u failed", attempt);
    else if (strcmp(verdict, "reject") == 0)
        warren_reject(delivery, "it is not wanted");
}

static void subscribe(warren_node *node, warren_error *error) {
    const warren_queue_options settings = {.quorum = getenv("QUORUM") != NULL};
    const warren_subscriber_options options = {
        .queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, "jobs", &settings, error),
        .retry = {.attempts = ATTEMPTS, .delay_ms = number_in(getenv("DELAY_MS"))},
    };
    subscriber = warren_subscriber_open(process, "job.#", handle, &options, error);
    if (subscriber && remaining) {
        fputs("ready\n", stderr);
        warren_process_run(process, error);
    }
}

static void echo(warren_request *request, void *state) {
    if (getenv("CRASH"))
        raise(SIGKILL);
    warren_message *message = warren_request_message(request);
    const char *actor = warren_conversation_actor(warren_request_conversation(request));
    print(json_pack("{ss?}", "actor", actor), message);
    warren_reply(request, warren_message_from_body(message));
}

static void refuse(warren_request *request, void *state) {
    warren_reply_failure(request, CODE_CONFLICT, "out_of_stock", json_pack("{si}", "left", 1),
                         "too few in stock");
}

static void await_cancellation(warren_request *request, void *state) {
    fputs("waiting\n", stderr);
    warren_sleep(2 * PATIENCE_MS, NULL);
    if (warren_request_is_cancelled(request))
        fputs("cancelled\n", stderr);
}

static void count_up(warren_request *request, void *state) {
    for (int part = 0; part < PARTS; part++)
        warren_reply_part(request, warren_message_from_json(json_integer(part)), PATIENCE_MS, NULL);
    warren_reply(request, NULL);
}

static void serve(warren_error *error) {
    static const warren_operation operations[] = {
        {.name = "echo", .handler = echo},
        {.name = "refuse", .handler = refuse},
        {.name = "wait", .handler = await_cancellation, .as_task = true},
        {.name = "count", .handler = count_up, .as_task = true, .streams = true},
        {0},
    };
    if (warren_rpc_server_open(process, "jobs", operations, NULL, error)) {
        fputs("ready\n", stderr);
        warren_process_run(process, error);
    }
}

static void call_slow(void *state) {
    warren_error *error = state;
    warren_rpc_client *client = warren_rpc_client_open(process, "jobs", NULL, error);
    warren_message *result = warren_call(client, "slow", NULL, NULL, error);
    if (result)
        print(json_object(), result);
    warren_message_release(result);
    warren_process_stop(process);
}

static void ask(warren_error *error) {
    if (warren_process_post(process, call_slow, error, error))
        serve(error);
}

static void call_packed(unsigned count, warren_error *error) {
    const warren_rpc_client_options options = {.packed = true, .timeout_ms = PATIENCE_MS};
    warren_rpc_client *client = warren_rpc_client_open(process, "front", &options, error);
    warren_future *calls[MAX_CALLS];
    for (unsigned i = 0; i < count; i++) {
        warren_message *arguments = warren_message_from_json(json_pack("{si}", "n", (int)i));
        calls[i] = warren_call_future(client, "echo", arguments, NULL, error);
    }
    for (unsigned i = 0; i < count; i++) {
        if (warren_future_wait(calls[i], PATIENCE_MS, error))
            print(json_object(), warren_future_result(calls[i]));
        warren_future_release(calls[i]);
    }
}

static void stop(int number) {
    warren_process_stop(process);
}

int main(int count, char **arguments) {
    if (count < 2 || number_in(arguments[2]) > MAX_CALLS)
        return EXIT_FAILURE;
    verdict = arguments[1];
    remaining = number_in(arguments[2]);

    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    process = warren_process_open(node, "peer", NULL, &error);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = stop}, NULL);
    if (strcmp(arguments[1], "serve") == 0)
        serve(&error);
    else if (strcmp(arguments[1], "ask") == 0)
        ask(&error);
    else if (strcmp(arguments[1], "call") == 0)
        call_packed(remaining, &error);
    else
        subscribe(node, &error);
    warren_node_close(node);
    if (error.kind)
        fprintf(stderr, "%s\n", error.message);
    return error.kind ? EXIT_FAILURE : EXIT_SUCCESS;
}
