/*
 * `warren bench rpc`: keeps a window of echo calls in flight, or makes one blocking call at a time.
 * The main thread makes the calls and runs the callbacks.
 */
#include "benchmark.h"
#include "command.h"
#include "named_queue.h"

#include <warren/rpc.h>

static const char service[] = "warren-bench";

static struct benchmark benchmark;
static warren_rpc_client_options options;
static warren_rpc_client *client;
static uint64_t sent;
static bool is_blocking;

static const struct flag flags[] = {
    BENCHMARK_FLAGS,
    {"expire", NULL, flag_switch, &options.expire_in_queue,
     "Has the broker drop requests at their deadline, which slows it."},
    {"blocking", NULL, flag_switch, &is_blocking,
     "Makes one blocking call at a time, in place of a window of callbacks."},
    {"rate", "N", flag_number, &benchmark_settings.rate,
     "Makes N blocking calls a second. Latency counts from when each was due.", .min = 1,
     .max = 1000000},
    {0},
};

static bool open_worker(warren_process *process, warren_error *error) {
    const warren_rpc_server_options worker = {
        .queue = named_queue_open(warren_process_node(process), WARREN_SERVICE_QUEUE, service, NULL,
                                  error),
        .prefetch = BENCHMARK_PREFETCH,
    };
    return worker.queue && benchmark_settings.body->serve(process, service, &worker, error);
}

static warren_result_callback on_reply;

static void fail(const warren_error *error) {
    benchmark_fail(&benchmark, error);
    warren_process_stop(benchmark.process);
}

static void call(void) {
    if (sent == benchmark_settings.count)
        return;
    const uint64_t number = sent++;
    warren_error error;
    if (!warren_call_async(client, benchmark_settings.body->operation,
                           benchmark_send(&benchmark, number), NULL, on_reply,
                           (void *)(uintptr_t)number, &error))
        fail(&error);
}

static void on_reply(warren_message *result, const warren_error *error, void *number) {
    if (error)
        fail(error);
    else if (benchmark_receive(&benchmark, result, (uintptr_t)number, true))
        call();
    else
        warren_process_stop(benchmark.process);
}

static void fill_window(void *state) {
    benchmark_start(&benchmark);
    for (uint64_t i = 0; i < benchmark_settings.window; i++)
        call();
}

static bool call_with_callbacks(warren_error *error) {
    return warren_process_post(benchmark.process, fill_window, NULL, error) &&
           warren_process_run(benchmark.process, error);
}

static bool call_blocking(warren_error *error) {
    benchmark_start(&benchmark);
    for (bool has_more = true; has_more; sent++) {
        warren_message *result = warren_call(client, benchmark_settings.body->operation,
                                             benchmark_send(&benchmark, sent), NULL, error);
        if (!result)
            return false;
        has_more = benchmark_receive(&benchmark, result, sent, true);
        warren_message_release(result);
    }
    return true;
}

static enum exit_status run(const char *const *operands) {
    warren_error *error = &benchmark.error;
    options.packed = benchmark_settings.packed;
    is_blocking |= benchmark_settings.rate != 0;
    if (is_blocking)
        benchmark_settings.window = 1;
    if (benchmark_open(&benchmark, open_worker))
        client = warren_rpc_client_open(benchmark.process, service, &options, error);
    if (client && (is_blocking ? call_blocking(error) : call_with_callbacks(error)))
        benchmark_await(&benchmark);
    return benchmark_close(&benchmark);
}

const struct command bench_rpc_command = {
    .name = "bench rpc",
    .operands = "",
    .summary = "Measures echo calls: their rate, CPU time and latency.",
    .notes =
        "It starts its own worker of the service warren-bench: a second program, or on mem://\n"
        "a second process in this one. CPU time covers both ends, but not the broker.\n"
        "Example: warren bench rpc --count 10000 --blocking",
    .flags = flags,
    .run = run,
};
