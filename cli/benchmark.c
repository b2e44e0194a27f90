/* Runs and measures a benchmark. Main thread. */
#include "benchmark.h"

#include "connection.h"
#include "output.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_BYTES_IN_FLIGHT = 1 << 30, NS_PER_SECOND = 1000000000 };

struct benchmark_settings benchmark_settings = {.count = 100000, .window = 256, .size = 128};

static bool refuse(warren_error *error, warren_error_kind kind, const char *reason) {
    warren_error_set(error, INTERNAL_ERROR, NULL, "%s", reason);
    error->kind = kind;
    return false;
}

/* ---- The worker ---- */

/* Tells its parent how its start went, then works until SIGTERM, which the parent's death sends. */
static _Noreturn void be_worker(benchmark_worker *worker, int parent) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    warren_process *process = warren_process_open(node, "bench-worker", NULL, &error);
    const bool ready = worker(process, &error) && warren_process_stop_on_signals(process, &error);
    const bool worked = write(parent, &error, sizeof error) == sizeof error && ready &&
                        warren_process_run(process, &error);
    warren_node_close(node);
    exit(!worked);
}

static bool fork_worker(struct benchmark *benchmark, benchmark_worker *worker) {
    warren_error *error = &benchmark->error;
    int ends[2];
    if (pipe(ends) != 0)
        return refuse(error, WARREN_NO_RESOURCE, strerror(errno));
    benchmark->worker = fork();
    if (benchmark->worker == 0) {
        close(ends[0]);
        be_worker(worker, ends[1]);
    }
    close(ends[1]);
    if (read(ends[0], error, sizeof *error) != sizeof *error)
        refuse(error, WARREN_NO_RESOURCE, "the worker did not start");
    close(ends[0]);
    return error->kind == WARREN_OK;
}

static bool start_worker_here(struct benchmark *benchmark, benchmark_worker *worker) {
    warren_error *error = &benchmark->error;
    warren_process *process = warren_process_open(benchmark->node, "bench-worker", NULL, error);
    return worker(process, error) && warren_process_start(process, error);
}

static void end_worker(struct benchmark *benchmark) {
    if (benchmark->worker <= 0)
        return;
    int status = 0;
    kill(benchmark->worker, SIGTERM);
    waitpid(benchmark->worker, &status, 0);
    if (status != 0 && benchmark->error.kind == WARREN_OK)
        refuse(&benchmark->error, WARREN_NO_RESOURCE, "the worker failed");
}

bool benchmark_open(struct benchmark *benchmark, benchmark_worker *worker) {
    struct benchmark_settings *settings = &benchmark_settings;
    warren_error *error = &benchmark->error;
    if (settings->window > settings->count)
        settings->window = settings->count;
    if (settings->window * settings->size > MAX_BYTES_IN_FLIGHT)
        return refuse(error, WARREN_TOO_LARGE, "--window times --size is over 1 GiB");
    const bool in_memory = connection_is_in_memory();
    if (!in_memory && !fork_worker(benchmark, worker))
        return false;

    benchmark->latencies_us = calloc(settings->count, sizeof *benchmark->latencies_us);
    benchmark->body = malloc(settings->size + sizeof(uint64_t));
    if (!benchmark->latencies_us || !benchmark->body)
        return refuse(error, WARREN_NO_RESOURCE, "out of memory");
    memset(benchmark->body, 'x', settings->size);

    benchmark->node = connection_open(error);
    benchmark->process = warren_process_open(benchmark->node, "bench", NULL, error);
    return benchmark->process && (!in_memory || start_worker_here(benchmark, worker));
}

/* ---- The run ---- */

static const char *numbered_body(struct benchmark *benchmark, uint64_t number) {
    return memcpy(benchmark->body, &number, sizeof number);
}

warren_message *benchmark_message(struct benchmark *benchmark, uint64_t number) {
    return warren_message_from_bytes(numbered_body(benchmark, number), benchmark_settings.size,
                                     NULL);
}

bool benchmark_matches(struct benchmark *benchmark, const warren_message *message,
                       uint64_t number) {
    const size_t size = benchmark_settings.size;
    return warren_message_size(message) == size &&
           memcmp(warren_message_data(message), numbered_body(benchmark, number), size) == 0;
}

int64_t benchmark_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

void benchmark_run(struct benchmark *benchmark, warren_work_callback *start, void *state) {
    benchmark->started_ns = benchmark_now_ns();
    if (warren_process_post(benchmark->process, start, state, &benchmark->error))
        warren_process_run(benchmark->process, &benchmark->error);
}

void benchmark_record(struct benchmark *benchmark, int64_t sent_ns) {
    benchmark->ended_ns = benchmark_now_ns();
    benchmark->latencies_us[benchmark->done++] = (float)(benchmark->ended_ns - sent_ns) / 1e3F;
    if (benchmark->done == benchmark_settings.count)
        warren_process_stop(benchmark->process);
}

void benchmark_fail(struct benchmark *benchmark, const warren_error *error) {
    if (benchmark->error.kind != WARREN_OK)
        return;
    benchmark->error = *error;
    warren_process_stop(benchmark->process);
}

/* ---- The figures ---- */

static double cpu_us(int who) {
    struct rusage usage;
    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e6 +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

static int compare_floats(const void *left, const void *right) {
    const float first = *(const float *)left;
    const float second = *(const float *)right;
    return (first > second) - (first < second);
}

static double percentile_us(const struct benchmark *benchmark, uint64_t percent) {
    return benchmark->latencies_us[(benchmark->done * percent - 1) / 100];
}

static bool print_figures(struct benchmark *benchmark) {
    const double count = (double)benchmark->done;
    const double cpu = (cpu_us(RUSAGE_SELF) + cpu_us(RUSAGE_CHILDREN)) / count;
    const double seconds = (double)(benchmark->ended_ns - benchmark->started_ns) / NS_PER_SECOND;
    qsort(benchmark->latencies_us, benchmark->done, sizeof(float), compare_floats);
    printf(benchmark_settings.json
               ? "{\"count\": %" PRIu64 ", \"window\": %" PRIu64 ", \"size\": %" PRIu64
                 ", \"per_second\": %.0f, \"cpu_us_per_message\": %.2f, \"p50_us\": %.1f, "
                 "\"p99_us\": %.1f}\n"
               : "%" PRIu64 " messages, %" PRIu64 " in flight, %" PRIu64 " bytes each\n"
                 "%.0f a second, %.2f us of CPU each, latency p50 %.1f us, p99 %.1f us\n",
           benchmark->done, benchmark_settings.window, benchmark_settings.size, count / seconds,
           cpu, percentile_us(benchmark, 50), percentile_us(benchmark, 99));
    return output_flush();
}

enum exit_status benchmark_close(struct benchmark *benchmark) {
    warren_node_close(benchmark->node);
    end_worker(benchmark);
    enum exit_status status = report(&benchmark->error);
    if (status == EXIT_DONE && !print_figures(benchmark))
        status = EXIT_USAGE;
    free(benchmark->latencies_us);
    free(benchmark->body);
    return status;
}
