/* Runs a benchmark and its worker. Main thread. */
#include "benchmark.h"

#include "connection.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_BYTES_IN_FLIGHT = 1 << 30, STALL_TIMEOUT_SECONDS = 30 };

struct benchmark_settings benchmark_settings = {.count = 100000, .window = 256, .size = 128};

static bool fail(warren_error *error, warren_error_kind kind, const char *reason) {
    warren_error_set(error, INTERNAL_ERROR, NULL, "%s", reason);
    error->kind = kind;
    return false;
}

/* ---- The worker ---- */

/*
 * The forked worker's main function. It writes the outcome of its start to the pipe `parent`, and
 * runs until SIGTERM, which it also gets if the parent dies.
 */
static _Noreturn void worker_main(benchmark_worker *worker, int parent) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    warren_process *process = connection_process(node, "bench-worker", NULL, &error);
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
        return fail(error, WARREN_NO_RESOURCE, strerror(errno));
    benchmark->worker = fork();
    if (benchmark->worker == 0) {
        close(ends[0]);
        worker_main(worker, ends[1]);
    }
    close(ends[1]);
    if (read(ends[0], error, sizeof *error) != sizeof *error)
        fail(error, WARREN_NO_RESOURCE, "the worker did not start");
    close(ends[0]);
    return error->kind == WARREN_OK;
}

static bool start_worker_in_process(struct benchmark *benchmark, benchmark_worker *worker) {
    warren_error *error = &benchmark->error;
    warren_process *process = connection_process(benchmark->node, "bench-worker", NULL, error);
    return worker(process, error) && warren_process_start(process, error);
}

static void stop_worker(struct benchmark *benchmark) {
    if (benchmark->worker <= 0)
        return;
    int status = 0;
    kill(benchmark->worker, SIGTERM);
    waitpid(benchmark->worker, &status, 0);
    if (status != 0 && benchmark->error.kind == WARREN_OK)
        fail(&benchmark->error, WARREN_NO_RESOURCE, "the worker failed");
}

static bool choose_body(struct benchmark_settings *settings, warren_error *error) {
    settings->body = settings->json_bodies ? &benchmark_json_body : &benchmark_raw_body;
    if (!settings->typed)
        return true;
    if (settings->json_bodies)
        return fail(error, WARREN_INVALID,
                    "--typed and --json-bodies are two encodings; choose one");
#ifdef HAS_PROTOBUF
    settings->body = &benchmark_typed_body;
    return true;
#else
    return fail(error, WARREN_INVALID, "--typed needs a build of Warren with warren-protobuf");
#endif
}

bool benchmark_open(struct benchmark *benchmark, benchmark_worker *worker) {
    struct benchmark_settings *settings = &benchmark_settings;
    warren_error *error = &benchmark->error;
    if (!choose_body(settings, error))
        return false;
    if (settings->window > settings->count)
        settings->window = settings->count;
    if (settings->window * settings->size > MAX_BYTES_IN_FLIGHT)
        return fail(error, WARREN_TOO_LARGE, "--window times --size is over 1 GiB");
    benchmark->copies += !benchmark->copies;
    while ((settings->count - 1) >> benchmark->sample_shift >= BENCHMARK_SAMPLES)
        benchmark->sample_shift++;
    void *shared = mmap(NULL, sizeof *benchmark->progress, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED || !benchmark_bodies_init(settings->size))
        return fail(error, WARREN_NO_RESOURCE, "out of memory");
    benchmark->progress = shared;
    sem_init(&benchmark->progress->finished, true, 0);

    const bool in_memory = connection_is_in_memory();
    if (!in_memory && !fork_worker(benchmark, worker))
        return false;
    benchmark->node = connection_open(error);
    benchmark->process = connection_process(benchmark->node, "bench", NULL, error);
    return benchmark->process && (!in_memory || start_worker_in_process(benchmark, worker));
}

/* ---- The run ---- */

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static bool is_sampled(const struct benchmark *benchmark, uint64_t number) {
    return number >> benchmark->sample_shift << benchmark->sample_shift == number;
}

static _Atomic int64_t *sample_of(const struct benchmark *benchmark, uint64_t number) {
    return &benchmark->progress->sampled_ns[number >> benchmark->sample_shift];
}

void benchmark_start(struct benchmark *benchmark) {
    benchmark->started_ns = now_ns();
}

/* Returns the time at which message `number` is due. */
static int64_t sleep_until_due(const struct benchmark *benchmark, uint64_t number) {
    const int64_t due_ns =
        benchmark->started_ns + (int64_t)(number * NS_PER_SECOND / benchmark_settings.rate);
    const struct timespec due = {due_ns / NS_PER_SECOND, due_ns % NS_PER_SECOND};
    prctl(PR_SET_TIMERSLACK, 1); /* The default would add 50 us to each latency. */
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR)
        continue;
    return due_ns;
}

warren_message *benchmark_send(struct benchmark *benchmark, uint64_t number) {
    const int64_t due_ns = benchmark_settings.rate ? sleep_until_due(benchmark, number) : 0;
    if (is_sampled(benchmark, number))
        atomic_store_explicit(sample_of(benchmark, number), due_ns ? due_ns : now_ns(),
                              memory_order_relaxed);
    return benchmark_settings.body->build(number);
}

void benchmark_fail(struct benchmark *benchmark, const warren_error *error) {
    if (atomic_exchange(&benchmark->progress->has_failed, true))
        return;
    benchmark->progress->error = *error;
    sem_post(&benchmark->progress->finished);
}

bool benchmark_receive(struct benchmark *benchmark, warren_message *message, uint64_t number,
                       bool is_first_copy) {
    struct benchmark_progress *progress = benchmark->progress;
    if (number >= benchmark_settings.count || !benchmark_settings.body->matches(message, number)) {
        warren_error mismatch;
        warren_error_set(&mismatch, INTERNAL_ERROR, NULL,
                         "what came for message %" PRIu64 " is not what was sent", number);
        benchmark_fail(benchmark, &mismatch);
        return false;
    }
    if (is_first_copy && is_sampled(benchmark, number)) {
        _Atomic int64_t *sample = sample_of(benchmark, number);
        atomic_store_explicit(sample, now_ns() - *sample, memory_order_relaxed);
    }
    const uint64_t done = atomic_load_explicit(&progress->done, memory_order_relaxed) + 1;
    atomic_store_explicit(&progress->done, done, memory_order_relaxed);
    if (done < benchmark_settings.count * benchmark->copies)
        return true;
    progress->ended_ns = now_ns();
    sem_post(&progress->finished);
    return false;
}

void benchmark_await(struct benchmark *benchmark) {
    struct benchmark_progress *progress = benchmark->progress;
    for (uint64_t seen = UINT64_MAX; seen != progress->done;) {
        seen = progress->done;
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec += STALL_TIMEOUT_SECONDS;
        if (sem_clockwait(&progress->finished, CLOCK_MONOTONIC, &until) == 0) {
            benchmark->error = progress->error;
            return;
        }
    }
    fail(&benchmark->error, WARREN_TIMEOUT, "nothing more arrives");
}

enum exit_status benchmark_close(struct benchmark *benchmark) {
    warren_node_close(benchmark->node);
    stop_worker(benchmark);
    enum exit_status status = report(&benchmark->error);
    if (status == EXIT_DONE && !benchmark_print_results(benchmark))
        status = EXIT_USAGE;
    benchmark_bodies_free();
    return status;
}
