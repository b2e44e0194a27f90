/* `warren bench pubsub`: confirmed messages through the topic exchange. The main thread publishes,
 * and the worker's control thread checks what arrives. */
#include "benchmark.h"
#include "command.h"
#include "connection.h"

#include <time.h>
#include <warren/publisher.h>
#include <warren/subscriber.h>

enum { MOST_SUBSCRIBERS = 2000, LOOK_EVERY = 256 };

static const char topic[] = "warren-bench";

static struct benchmark benchmark;
static uint64_t next_numbers[MOST_SUBSCRIBERS];

static const struct flag flags[] = {
    BENCHMARK_FLAGS,
    {"subscribers", "N", flag_number, &benchmark.copies,
     "Each gets every message, and the figures count deliveries. Default: 1.", .least = 1,
     .most = MOST_SUBSCRIBERS},
    {0},
};

static void check(warren_delivery *delivery, void *state) {
    uint64_t *next_number = state;
    benchmark_receive(&benchmark, warren_delivery_message(delivery), (*next_number)++,
                      next_number == next_numbers);
}

static bool open_worker(warren_process *process, warren_error *error) {
    for (uint64_t i = 0; i < benchmark.copies; i++) {
        const warren_subscriber_options options = {.state = &next_numbers[i],
                                                   .prefetch = BENCHMARK_PREFETCH};
        if (!warren_subscriber_open(process, topic, check, &options, error))
            return false;
    }
    return true;
}

/* RabbitMQ holds back a publisher that outruns a queue, and so does ZeroMQ; mem:// does not. */
static void keep_near_subscribers(uint64_t number) {
    enum { WINDOWS_AHEAD = 4, PAUSE_NS = 20000 };
    while (number > benchmark.score->done / benchmark.copies +
                        WINDOWS_AHEAD * benchmark_settings.window &&
           !benchmark.score->has_failed)
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
}

static bool publish_all(warren_error *error) {
    const warren_publisher_options options = {
        .max_messages = (unsigned)benchmark_settings.window,
        .max_bytes = SIZE_MAX,
        .packed = benchmark_settings.packed,
    };
    warren_publisher *publisher = warren_publisher_open(benchmark.process, topic, &options, error);
    benchmark_start(&benchmark);
    const bool in_memory = connection_is_in_memory();
    for (uint64_t number = 0; number < benchmark_settings.count; number++) {
        if (in_memory && number % LOOK_EVERY == 0)
            keep_near_subscribers(number);
        if (!warren_publish(publisher, NULL, benchmark_send(&benchmark, number), NULL, error))
            return false;
    }
    return warren_publisher_flush(publisher, error);
}

static enum exit_status run(const char *const *operands) {
    if (benchmark_open(&benchmark, open_worker) && publish_all(&benchmark.error))
        benchmark_await(&benchmark);
    return benchmark_close(&benchmark);
}

const struct command bench_pubsub_command = {
    .name = "bench pubsub",
    .operands = "",
    .summary = "Measures confirmed, acknowledged messages: their rate, CPU time and latency.",
    .notes = "It starts its own subscriber to the topic warren-bench: a second program, or on\n"
             "mem:// a second process in this one. The window counts unconfirmed messages.\n"
             "CPU time covers both ends, but not the broker.\n"
             "Example: warren bench pubsub --count 1000000 --window 8192 --packed",
    .flags = flags,
    .run = run,
};
