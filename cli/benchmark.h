/* What the benchmarks share: their options, the worker at the far end, and the figures. */
#ifndef CLI_BENCHMARK_H
#define CLI_BENCHMARK_H

#include "body.h"
#include "report.h"

#include <sys/types.h>
#include <warren/process.h>

/* As in bench/bare.c, the baseline. */
enum { BENCHMARK_PREFETCH = 512 };

extern struct benchmark_settings {
    uint64_t count;
    uint64_t window;
    uint64_t size;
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
    {"json", NULL, flag_switch, &benchmark_settings.json, "Prints the figures as a JSON object."}
/* clang-format on */

/* Opens the far end's endpoint on `process`. */
typedef bool benchmark_worker(warren_process *process, warren_error *error);

/* Owned by the main thread, which runs `process`. */
struct benchmark {
    warren_node *node;
    warren_process *process;
    warren_error error; /* The first thing that went wrong. */
    char *body;
    uint64_t done;
    float *latencies_us;
    int64_t started_ns;
    int64_t ended_ns;
    pid_t worker;
};

/* Starts the worker and connects. Call it before any thread exists, and benchmark_close after it
 * whatever it returns. */
bool benchmark_open(struct benchmark *benchmark, benchmark_worker *worker);

/* New: the body of message `number`, and whether `message` is that. */
warren_message *benchmark_message(struct benchmark *benchmark, uint64_t number);
bool benchmark_matches(struct benchmark *benchmark, const warren_message *message, uint64_t number);

int64_t benchmark_now_ns(void);

/* Runs `start` on the process, and its callbacks until all messages are done or one has failed. */
void benchmark_run(struct benchmark *benchmark, warren_work_callback *start, void *state);
void benchmark_record(struct benchmark *benchmark, int64_t sent_ns);
void benchmark_fail(struct benchmark *benchmark, const warren_error *error);

/* Ends the worker, and prints the figures or the error. */
enum exit_status benchmark_close(struct benchmark *benchmark);

#endif
