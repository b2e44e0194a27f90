/* `warren bench rpc`: echo calls, a window of them in flight. The main thread runs the callbacks.
 */
#include "benchmark.h"
#include "command.h"

#include <inttypes.h>
#include <stdlib.h>
#include <warren/rpc.h>

static const char service[] = "warren-bench";

/* A place in the window: each reply makes the next call. */
struct slot {
    uint64_t number;
    int64_t sent_ns;
};

static struct benchmark benchmark;
static warren_rpc_client_options options;
static warren_rpc_client *client;
static uint64_t sent;

static const struct flag flags[] = {
    BENCHMARK_FLAGS,
    {"expire", NULL, flag_switch, &options.expire_in_queue,
     "Has the broker drop requests at their deadline, which slows it."},
    {0},
};

static void echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_from_body(warren_request_message(request)));
}

static bool open_worker(warren_process *process, warren_error *error) {
    static const warren_operation operations[] = {{.name = "echo", .handler = echo}, {0}};
    const warren_rpc_server_options worker = {.prefetch = BENCHMARK_PREFETCH};
    return warren_rpc_server_open(process, service, operations, &worker, error);
}

static warren_result_callback on_reply;

static void call(struct slot *slot) {
    if (sent == benchmark_settings.count || benchmark.error.kind != WARREN_OK)
        return;
    *slot = (struct slot){.number = sent++, .sent_ns = benchmark_now_ns()};
    warren_error error;
    if (!warren_call_async(client, "echo", benchmark_message(&benchmark, slot->number), NULL,
                           on_reply, slot, &error))
        benchmark_fail(&benchmark, &error);
}

static void on_reply(warren_message *result, const warren_error *error, void *state) {
    struct slot *slot = state;
    if (error) {
        benchmark_fail(&benchmark, error);
    } else if (!benchmark_matches(&benchmark, result, slot->number)) {
        warren_error mismatch;
        warren_error_set(&mismatch, INTERNAL_ERROR, NULL,
                         "the reply to call %" PRIu64 " is not its request", slot->number);
        benchmark_fail(&benchmark, &mismatch);
    } else {
        benchmark_record(&benchmark, slot->sent_ns);
        call(slot);
    }
}

static void fill_window(void *state) {
    struct slot *slots = state;
    for (uint64_t i = 0; i < benchmark_settings.window; i++)
        call(&slots[i]);
}

static enum exit_status run(const char *const *operands) {
    struct slot *slots = NULL;
    if (benchmark_open(&benchmark, open_worker))
        client = warren_rpc_client_open(benchmark.process, service, &options, &benchmark.error);
    if (client)
        slots = calloc(benchmark_settings.window, sizeof *slots);
    if (slots)
        benchmark_run(&benchmark, fill_window, slots);
    else if (client)
        warren_error_set(&benchmark.error, INTERNAL_ERROR, NULL, "out of memory");
    const enum exit_status status = benchmark_close(&benchmark);
    free(slots);
    return status;
}

const struct command bench_rpc_command = {
    .name = "bench rpc",
    .operands = "",
    .summary = "Measures echo calls: their rate, CPU time and latency.",
    .notes =
        "It starts its own worker of the service warren-bench: a second program, or on mem://\n"
        "a second process in this one. CPU time covers both ends, but not the broker.\n"
        "Example: warren bench rpc --count 10000 --window 1",
    .flags = flags,
    .run = run,
};
