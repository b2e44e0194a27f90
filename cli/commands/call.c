/*
 * `warren call`: makes one call and prints its replies. The main thread waits, and the node's
 * built-in process prints.
 */
#include "body.h"
#include "command.h"
#include "connection.h"
#include "dialect_flags.h"
#include "foreign.h"
#include "message_flags.h"
#include "output.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <warren/answers.h>

enum { DEFAULT_ALL_TIMEOUT_MS = 2000 };

static unsigned timeout_ms;
static bool calls_all;
static uint64_t worker_count;
static bool is_one_way;
static const char *exchange;
static const char *key;

static const struct flag flags[] = {
    {"timeout", "DURATION", flag_duration, &timeout_ms,
     "How long to wait, such as 250ms or 5s. Default: 30s, or 2s with --all."},
    {"all", NULL, flag_switch, &calls_all, "Calls every worker, and prints a reply a line."},
    {"count", "N", flag_number, &worker_count, "With --all, ends when N workers have answered.",
     .min = 1, .max = UINT16_MAX},
    {"one-way", NULL, flag_switch, &is_one_way,
     "Asks for no reply, and waits only for the broker."},
    DIALECT_FLAGS,
    {"exchange", "NAME", flag_text, &exchange, "Sends the request through this exchange."},
    {"key", "KEY", flag_text, &key, "The routing key for --exchange. Default: SERVICE."},
    RAW_FLAG,
    TEXT_FLAG,
    HEADER_FLAGS,
    PROPERTY_FLAGS,
    COMPRESS_FLAG,
    ENVELOPE_FLAG,
    {0},
};

struct printer {
    const char *service;
    const char *operation; /* May be NULL. */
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
        json_pack("{s:s*,s:s*}", "service", printer->service, "operation", printer->operation);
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

static warren_rpc_client *open_client(warren_node *node, const char *service, warren_error *error) {
    warren_rpc_client_options options = {.dialect = service_dialect, .key = key};
    if (exchange && !(options.exchange = foreign_exchange_open(node, exchange, error)))
        return NULL;
    /* The library takes a dialect's service for a foreign one, and any other for one of ours. */
    if (service_dialect ? service_is_in_space() : service_is_foreign) {
        const warren_queue_kind kind =
            service_is_foreign ? WARREN_FOREIGN_QUEUE : WARREN_SERVICE_QUEUE;
        if (!(options.queue = warren_queue_open(node, kind, service, NULL, error)))
            return NULL;
    }
    return warren_rpc_client_open(connection_basic(node, error), service, &options, error);
}

static bool has_one_outcome(void) {
    return !calls_all && (service_dialect || is_one_way);
}

/* Every operation of Warren's accepts a streaming call, so the user need not know which ones
 * stream. */
static warren_future *start(warren_node *node, struct printer *printer, warren_message *arguments,
                            warren_error *error) {
    warren_rpc_client *client = open_client(node, printer->service, error);
    if (has_one_outcome())
        return warren_call_future(
            client, printer->operation, arguments,
            &(warren_call_options){.timeout_ms = timeout_ms, .one_way = is_one_way}, error);
    const warren_call_all_options all = {
        .timeout_ms = timeout_ms ? timeout_ms : DEFAULT_ALL_TIMEOUT_MS,
        .count = (unsigned)worker_count,
    };
    const warren_call_stream_options stream = {.timeout_ms = timeout_ms};
    return warren_answers_each(
        calls_all ? warren_call_all(client, printer->operation, arguments, &all, error)
                  : warren_call_stream(client, printer->operation, arguments, &stream, error),
        on_answer, printer, error);
}

/* Makes the call and closes the node. An interrupted call is cancelled at its worker. */
static warren_future *call(warren_node *node, struct printer *printer, warren_message *arguments,
                           warren_error *error) {
    const struct sigaction action = {.sa_handler = on_signal,
                                     .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
    sem_init(&finished, 0, 0);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    warren_future *end = start(node, printer, arguments, error);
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
    if (key && !exchange)
        return complain("--key needs --exchange");
    if (calls_all && (is_one_way || exchange))
        return complain("choose --all or --%s", is_one_way ? "one-way" : "exchange");
    if (calls_all && service_is_foreign)
        return complain("--all reaches only the workers in the space, so not with --foreign");
    return output_check_flags();
}

/* A plain call may leave out the operation, so a single word after the service is its body. An
 * empty operation is none too. */
static warren_message *read_operands(const char *const *operands, struct printer *printer) {
    const bool is_plain = service_dialect == warren_plain_dialect();
    if (!is_plain && !operands[1]) {
        complain("call needs SERVICE OPERATION [BODY|-]; only --dialect plain needs no OPERATION");
        return NULL;
    }
    const bool has_operation = !is_plain || (operands[1] && operands[2]);
    const bool names_one = has_operation && (!is_plain || *operands[1]);
    *printer = (struct printer){operands[0], names_one ? operands[1] : NULL};
    body_is_untouched = is_plain;
    body_has_text_flag = true;
    return body_from_operand(operands[has_operation ? 2 : 1]);
}

/* As at the end of a streaming call, an empty result is not printed unless it has an envelope. */
static void print_result(struct printer *printer, warren_message *result) {
    if (!is_one_way && (output_in_envelopes || warren_message_size(result)))
        printer->cannot_print = !print(printer, result, NULL);
}

static enum exit_status run(const char *const *operands) {
    static struct printer printer;
    warren_message *arguments = check_flags() ? read_operands(operands, &printer) : NULL;
    if (!arguments)
        return EXIT_USAGE;
    message_flags_apply(arguments);

    warren_error error = {0};
    warren_future *end = call(connection_open(&error), &printer, arguments, &error);
    if (error.kind == WARREN_OK && warren_future_wait(end, 0, &error) && has_one_outcome())
        print_result(&printer, warren_future_result(end));
    if (error.kind == WARREN_NOT_FOUND && service_is_in_space() && !exchange && !calls_all)
        report_add_hint(&error, "if it is another system's queue, add --foreign");

    enum exit_status status = printer.has_seen_failure ? EXIT_FAILED : EXIT_DONE;
    if (printer.cannot_print)
        status = output_failure_status();
    else if (error.kind != WARREN_OK)
        status = report_call(&error, warren_future_result(end));
    warren_future_release(end);
    return status;
}

const struct command call_command = {
    .name = "call",
    .operands = "SERVICE OPERATION [BODY|-]",
    .min_operands = 1,
    .max_operands = 3,
    .summary = "Calls an operation of a service and prints the result.",
    .notes = "BODY is JSON, and - reads it from standard input. A failure goes to standard error.\n"
             "With --dialect plain, BODY is any bytes, and OPERATION may be left out.\n"
             "A streaming reply is printed a part a line, and the timeout is for each part.\n"
             "SIGINT or SIGTERM cancels the call at its worker.\n"
             "Example: warren call calc add '{\"a\": 2, \"b\": 3}' --timeout 5s",
    .flags = flags,
    .run = run,
};
