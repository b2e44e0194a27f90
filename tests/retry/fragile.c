/* A worker that dies on a message that holds "poison", and prints every other body that it handles.
 *
 *     fragile subscribe|ordered|quorum|pool|pull|serve   works on the queue or the service "jobs"
 *     fragile hold                                       pulls one message, and never handles it
 *     fragile pack BODY...                               publishes to it in packed mode
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <warren/warren.h>

enum { SLOW_US = 1500000, GAP_TIMEOUT_MS = 200, PULL_TIMEOUT_MS = 20 };

static warren_process *process;
static warren_subscriber *subscriber;
static bool only_holds;
static volatile sig_atomic_t is_stopping;

static void work_on(const warren_message *message) {
    const char *body = warren_message_data(message);
    if (strstr(body, "poison") && !getenv("CURED"))
        raise(SIGKILL);
    if (strstr(body, "slow"))
        usleep(SLOW_US);
    puts(body);
    fflush(stdout);
}

static void handle(warren_delivery *delivery, void *state) {
    work_on(warren_delivery_message(delivery));
}

static void serve(warren_request *request, void *state) {
    work_on(warren_request_message(request));
    warren_reply(request, NULL);
}

static void stop(int number) {
    is_stopping = true;
    warren_process_stop(process);
}

static bool listen_as(warren_node *node, const char *mode, warren_error *error) {
    static const warren_operation operations[] = {{.name = "run", .handler = serve}, {0}};
    static const warren_ordering_options ordering = {.gap_timeout_ms = GAP_TIMEOUT_MS};
    if (strcmp(mode, "serve") == 0)
        return warren_rpc_server_open(process, "jobs", operations, NULL, error);
    const warren_queue_options settings = {.quorum = strcmp(mode, "quorum") == 0};
    const char *crashes = getenv("CRASHES");
    warren_process *pool[] = {NULL, NULL, NULL};
    for (size_t i = 0; i < 2 && strcmp(mode, "pool") == 0; i++)
        warren_process_start(pool[i] = warren_process_open(node, "pool", NULL, error), error);
    const warren_subscriber_options options = {
        .queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, "jobs", &settings, error),
        .dispatch.ordering = strcmp(mode, "ordered") == 0 ? &ordering : NULL,
        .dispatch.workers = pool[0] ? pool : NULL,
        .retry.crashes = crashes ? (unsigned)strtoul(crashes, NULL, 0) : 0,
    };
    const bool has_handler = strcmp(mode, "pull") != 0 && strcmp(mode, "hold") != 0;
    subscriber =
        warren_subscriber_open(process, "job", has_handler ? handle : NULL, &options, error);
    return subscriber;
}

static void pull_until_stopped(void) {
    while (!is_stopping) {
        warren_delivery *delivery = warren_pull(subscriber, PULL_TIMEOUT_MS, NULL);
        if (delivery && only_holds) {
            warren_process_run(process, NULL);
            warren_subscriber_close(subscriber);
            warren_requeue(delivery);
        } else if (delivery) {
            handle(delivery, NULL);
            warren_ack(delivery);
        }
    }
}

static void publish(char **bodies, warren_error *error) {
    warren_publisher *publisher =
        warren_publisher_open(process, "job", &(warren_publisher_options){.packed = true}, error);
    for (; *bodies; bodies++)
        warren_publish(publisher, NULL, warren_message_from_text(*bodies), NULL, error);
    warren_publisher_flush(publisher, error);
}

int main(int count, char **arguments) {
    if (count < 2)
        return EXIT_FAILURE;
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    process = warren_process_open(node, "fragile", NULL, &error);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = stop}, NULL);
    if (strcmp(arguments[1], "pack") == 0) {
        publish(arguments + 2, &error);
    } else if (listen_as(node, arguments[1], &error)) {
        fputs("ready\n", stderr);
        only_holds = strcmp(arguments[1], "hold") == 0;
        if (only_holds || strcmp(arguments[1], "pull") == 0)
            pull_until_stopped();
        else
            warren_process_run(process, &error);
    }
    warren_node_close(node);
    if (error.kind)
        fprintf(stderr, "%s\n", error.message);
    return error.kind ? EXIT_FAILURE : EXIT_SUCCESS;
}
