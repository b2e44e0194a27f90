/*
 * What the `warren bench` commands share: their options, the worker that receives the messages, and
 * the results. Main thread, except for struct benchmark_progress.
 */
#ifndef CLI_BENCHMARK_H
#define CLI_BENCHMARK_H

#include "benchmark_body.h"
#include "body.h"
#include "report.h"

#include <semaphore.h>
#include <sys/types.h>
#include <warren/process.h>

/* The prefetch equals that of bench/bare.c, the baseline. */
enum { BENCHMARK_PREFETCH = 512, BENCHMARK_SAMPLES = 1 << 16, NS_PER_SECOND = 1000000000 };

extern struct benchmark_settings {
    uint64_t count;
    uint64_t window;
    uint64_t size;
    uint64_t rate; /* Messages a second; 0 means as many as possible. */
    bool packed;
    bool json_bodies;
    bool typed;
    bool json;
    const struct benchmark_body *body; /* benchmark_open sets it. */
} benchmark_settings;

/* clang-format off */
#define BENCHMARK_FLAGS                                                                            \
    {"count", "N", flag_number, &benchmark_settings.count,                                         \
     "Messages to send. Default: 100000.", .min = 1, .max = 100000000},                            \
    {"window", "N", flag_number, &benchmark_settings.window,                                       \
     "Messages in flight. Default: 256.", .min = 1, .max = 100000},                                \
    {"size", "BYTES", flag_number, &benchmark_settings.size,                                       \
     "Of each body. Default: 128.", .max = MAX_BODY_SIZE},                                         \
    {"packed", NULL, flag_switch, &benchmark_settings.packed, "Sends in packed mode."},            \
    {"json-bodies", NULL, flag_switch, &benchmark_settings.json_bodies,                            \
     "Builds and reads a nested order as JSON, in place of raw bytes."},                           \
    {"typed", NULL, flag_switch, &benchmark_settings.typed,                                        \
     "Builds and reads the same order as protobuf."},                                              \
    {"json", NULL, flag_switch, &benchmark_settings.json, "Prints the figures as a JSON object."}
/* clang-format on */

/* Opens the worker's endpoints on `process`. */
typedef bool benchmark_worker(warren_process *process, warren_error *error);

/* Lives in memory shared with the forked worker. The thread that receives the messages owns it. */
struct benchmark_progress {
    sem_t finished;     /* Posted when all messages are done, or one has failed. */
    warren_error error; /* The first error. */
    _Atomic bool has_failed;
    int64_t ended_ns;
    _Atomic uint64_t done;
    _Atomic int64_t sampled_ns[BENCHMARK_SAMPLES]; /* Send times, later replaced by latencies. */
};

/* The main thread owns it, except for `progress`. */
struct benchmark {
    warren_node *node;
    warren_process *process;
    warren_error error;
    uint64_t copies;       /* Deliveries per message; 0 means 1. Set it before benchmark_open. */
    unsigned sample_shift; /* One message in 2^sample_shift is timed. */
    struct benchmark_progress *progress;
    int64_t started_ns;
    pid_t worker;
};

/*
 * Starts the worker and connects. It forks, so call it before any thread exists. Call
 * benchmark_close afterwards even if it fails.
 */
bool benchmark_open(struct benchmark *benchmark, benchmark_worker *worker);

void benchmark_start(struct benchmark *benchmark);

/*
 * Returns a new message with this number, and records its send time. At a fixed rate it first
 * sleeps until the message is due, and records that time, so a stall counts for each late message.
 */
warren_message *benchmark_send(struct benchmark *benchmark, uint64_t number);

/*
 * Counts `message` as done. Returns false if the run is over, because this was the last message or
 * its body is not that of message `number`.
 */
bool benchmark_receive(struct benchmark *benchmark, warren_message *message, uint64_t number,
                       bool is_first_copy);

void benchmark_fail(struct benchmark *benchmark, const warren_error *error);

/* Waits for the run to end. Times out only if the run stops making progress. */
void benchmark_await(struct benchmark *benchmark);

/* benchmark_close calls this after the worker has exited. On failure it prints an error. */
bool benchmark_print_results(const struct benchmark *benchmark);

/* Stops the worker, and prints the results or the error. */
enum exit_status benchmark_close(struct benchmark *benchmark);

#endif
