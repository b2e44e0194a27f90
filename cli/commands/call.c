/*
 * `warren call`: makes one call and prints its replies. The main thread waits, and the node's
 * built-in process prints.
 */
#include "body.h"
#include "command.h"
#include "connection.h"
#include "output.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <warren/answers.h>

enum { DEFAULT_ALL_TIMEOUT_MS = 2000 };

static unsigned timeout_ms;
static bool calls_all;
static uint64_t worker_count;
static struct pairs headers;

static const struct flag flags[] = {
    {"timeout", "DURATION", flag_duration, &timeout_ms,
     "How long to wait, such as 250ms or 5s. Default: 30s, or 2s with --all."},
    {"all", NULL, flag_switch, &calls_all, "Calls every worker, and prints a reply a line."},
    {"count", "N", flag_number, &worker_count, "With --all, ends when N workers have answered.",
     .min = 1, .max = UINT16_MAX},
    RAW_FLAG,
    HEADER_FLAG(&headers),
    ENVELOPE_FLAG,
    {0},
};

struct printer {
    const char *service;
    const char *operation;
    bool has_seen_failure;
    bool cannot_print;
};

static sem_t finished;
static atomic_int caught_signal;

static void on_signal(int number) {
    caught_signal = number;
    sem_post(&finished);
}

static void on_end(warren_message *failure, const warren_error *error, void *state) {
    sem_post(&finished);
}

static bool print(const struct printer *printer, warren_message *answer, const char *worker) {
    json_t *metadata =
        json_pack("{ssss}", "service", printer->service, "operation", printer->operation);
    json_object_set_new(metadata, "worker", json_string(worker));
    return output_message(answer, metadata);
}

static void on_answer(warren_message *answer, void *state) {
    struct printer *printer = state;
    const char *worker = warren_answer_worker(answer);
    warren_error failure;
    if (!warren_answer_succeeded(answer, &failure)) {
        complain("worker %s failed:", worker ? worker : "without a name");
        report_call(&failure, answer);
        printer->has_seen_failure = true;
    } else if (!printer->cannot_print && !print(printer, answer, worker)) {
        printer->cannot_print = true;
        sem_post(&finished);
    }
}

/* Every operation accepts a streaming call, so the user need not know which ones stream. */
static warren_answers *start(warren_node *node, const struct printer *printer,
                             warren_message *arguments, warren_error *error) {
    warren_rpc_client *client =
        warren_rpc_client_open(connection_basic(node, error), printer->service, NULL, error);
    if (!calls_all)
        return warren_call_stream(client, printer->operation, arguments,
                                  &(warren_call_stream_options){.timeout_ms = timeout_ms}, error);
    const warren_call_all_options options = {
        .timeout_ms = timeout_ms ? timeout_ms : DEFAULT_ALL_TIMEOUT_MS,
        .count = (unsigned)worker_count,
    };
    return warren_call_all(client, printer->operation, arguments, &options, error);
}

/* Makes the call and closes the node. An interrupted call is cancelled at its worker. */
static warren_future *call(warren_node *node, struct printer *printer, warren_message *arguments,
                           warren_error *error) {
    const struct sigaction action = {.sa_handler = on_signal,
                                     .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
    sem_init(&finished, 0, 0);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    warren_future *end =
        warren_answers_each(start(node, printer, arguments, error), on_answer, printer, error);
    if (warren_future_then(end, warren_basic(node), on_end, NULL, error))
        while (sem_wait(&finished) != 0)
            continue;
    warren_future_cancel(end);
    warren_node_close(node);
    if (caught_signal)
        raise(caught_signal);
    return end;
}

static bool check_flags(void) {
    if (worker_count && !calls_all)
        return complain("--count needs --all");
    return output_check_flags();
}

static enum exit_status run(const char *const *operands) {
    warren_message *arguments = check_flags() ? body_from_operand(operands[2]) : NULL;
    if (!arguments)
        return EXIT_USAGE;
    body_add_headers(arguments, &headers);

    warren_error error = {0};
    static struct printer printer;
    printer = (struct printer){.service = operands[0], .operation = operands[1]};
    warren_future *end = call(connection_open(&error), &printer, arguments, &error);

    enum exit_status status = printer.has_seen_failure ? EXIT_FAILED : EXIT_DONE;
    if (printer.cannot_print)
        status = output_failure_status();
    else if (error.kind != WARREN_OK || !warren_future_wait(end, 0, &error))
        status = report_call(&error, warren_future_result(end));
    warren_future_release(end);
    return status;
}

const struct command call_command = {
    .name = "call",
    .operands = "SERVICE OPERATION [JSON|-]",
    .min_operands = 2,
    .max_operands = 3,
    .summary = "Calls an operation of a service and prints the result.",
    .notes = "With -, the JSON comes from standard input. A failure goes to standard error.\n"
             "A streaming reply is printed a part a line, and the timeout is for each part.\n"
             "SIGINT or SIGTERM cancels the call at its worker.\n"
             "Example: warren call calc add '{\"a\": 2, \"b\": 3}' --timeout 5s",
    .flags = flags,
    .run = run,
};
