/* What the benchmarks share: their options, the worker at the far end, and the figures. */
#ifndef CLI_BENCHMARK_H
#define CLI_BENCHMARK_H

#include "benchmark_body.h"
#include "body.h"
#include "report.h"

#include <semaphore.h>
#include <sys/types.h>
#include <warren/process.h>

/* The prefetch is that of bench/bare.c, the baseline. */
enum { BENCHMARK_PREFETCH = 512, BENCHMARK_SAMPLES = 1 << 16, NS_PER_SECOND = 1000000000 };

extern struct benchmark_settings {
    uint64_t count;
    uint64_t window;
    uint64_t size;
    bool packed;
    bool json_bodies;
    bool json;
} benchmark_settings;

/* clang-format off */
#define BENCHMARK_FLAGS                                                                            \
    {"count", "N", flag_number, &benchmark_settings.count,                                         \
     "Messages to send. Default: 100000.", .least = 1, .most = 100000000},                         \
    {"window", "N", flag_number, &benchmark_settings.window,                                       \
     "Messages in flight. Default: 256.", .least = 1, .most = 100000},                             \
    {"size", "BYTES", flag_number, &benchmark_settings.size,                                       \
     "Of each body. Default: 128.", .most = MAX_BODY_SIZE},                                        \
    {"packed", NULL, flag_switch, &benchmark_settings.packed, "Sends in packed mode."},            \
    {"json-bodies", NULL, flag_switch, &benchmark_settings.json_bodies,                            \
     "Builds and parses JSON, in place of raw bytes."},                                            \
    {"json", NULL, flag_switch, &benchmark_settings.json, "Prints the figures as a JSON object."}
/* clang-format on */

/* Opens the far end's endpoints on `process`. */
typedef bool benchmark_worker(warren_process *process, warren_error *error);

/* In memory that the worker shares. Whichever thread receives the messages owns it. */
struct scoreboard {
    sem_t finished;     /* Posted when all are done, or one has failed. */
    warren_error error; /* The first thing that went wrong with a message. */
    _Atomic bool has_failed;
    int64_t ended_ns;
    _Atomic uint64_t done;
    _Atomic int64_t sampled_ns[BENCHMARK_SAMPLES]; /* When it was sent; later, how long it took. */
};

/* Owned by the main thread, but for the scoreboard. */
struct benchmark {
    warren_node *node;
    warren_process *process;
    warren_error error;
    uint64_t copies; /* That arrive of each message. Set before benchmark_open; 0 is one. */
    unsigned stride; /* One message in two to this power is timed. */
    struct scoreboard *score;
    int64_t started_ns;
    pid_t worker;
};

/* Starts the worker and connects. Call it before any thread exists, and benchmark_close after it
 * whatever it returns. */
bool benchmark_open(struct benchmark *benchmark, benchmark_worker *worker);

void benchmark_start(struct benchmark *benchmark);

/* New: message `number`, whose time starts now. */
warren_message *benchmark_send(struct benchmark *benchmark, uint64_t number);

/* Counts `message` as done. False if the run is over: it was the last, or is not `number`. */
bool benchmark_receive(struct benchmark *benchmark, warren_message *message, uint64_t number,
                       bool is_first_copy);

void benchmark_fail(struct benchmark *benchmark, const warren_error *error);

/* Waits for the run to be over, for as long as it makes progress. */
void benchmark_await(struct benchmark *benchmark);

/* For benchmark_close, once the worker has ended. If it returns false, it has said why. */
bool benchmark_print_figures(const struct benchmark *benchmark);

/* Ends the worker, and prints the figures or the error. */
enum exit_status benchmark_close(struct benchmark *benchmark);

#endif
