/* `warren bench pubsub`: confirmed messages through the topic exchange. The main thread publishes,
 * and the worker's control thread checks what arrives. */
#include "benchmark.h"
#include "command.h"
#include "connection.h"

#include <time.h>
#include <warren/publisher.h>
#include <warren/queue.h>
#include <warren/subscriber.h>

enum { MOST_SUBSCRIBERS = 2000 };

static const char queue_name[] = "warren-bench";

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

/* A lone subscriber has a durable queue, like bench/bare.c. That stays bound, so several
 * subscribers, whose queues are private, have another topic. */
static const char *topic(void) {
    return benchmark.copies == 1 ? "warren-bench.one" : "warren-bench.many";
}

/* Of what an interrupted run left. */
static bool empty_queue(warren_node *node, warren_error *error) {
    warren_queue *queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, queue_name, NULL, error);
    const bool is_empty =
        warren_queue_declare(queue, error) && warren_queue_purge(queue, NULL, error);
    warren_queue_close(queue);
    return is_empty;
}

static bool open_worker(warren_process *process, warren_error *error) {
    const bool is_alone = benchmark.copies == 1;
    if (is_alone && !empty_queue(warren_process_node(process), error))
        return false;
    for (uint64_t i = 0; i < benchmark.copies; i++) {
        const warren_subscriber_options options = {
            .state = &next_numbers[i],
            .queue_name = is_alone ? queue_name : NULL,
            .prefetch = BENCHMARK_PREFETCH,
        };
        if (!warren_subscriber_open(process, topic(), check, &options, error))
            return false;
    }
    return true;
}

/* RabbitMQ holds back a publisher that outruns a queue, and so does ZeroMQ; mem:// does not.
 * Waits until `number` may be sent, and returns the first that may not. */
static uint64_t keep_near_subscribers(uint64_t number) {
    enum { WINDOWS_AHEAD = 2, PAUSE_NS = 20000 };
    for (;;) {
        const uint64_t limit =
            benchmark.score->done / benchmark.copies + WINDOWS_AHEAD * benchmark_settings.window;
        if (number < limit || benchmark.score->has_failed)
            return limit;
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    }
}

static bool publish_all(warren_error *error) {
    const warren_publisher_options options = {
        .max_messages = (unsigned)benchmark_settings.window,
        .max_bytes = SIZE_MAX,
        .packed = benchmark_settings.packed,
    };
    warren_publisher *publisher =
        warren_publisher_open(benchmark.process, topic(), &options, error);
    benchmark_start(&benchmark);
    uint64_t limit = connection_is_in_memory() ? 0 : UINT64_MAX;
    for (uint64_t number = 0; number < benchmark_settings.count; number++) {
        if (number >= limit)
            limit = keep_near_subscribers(number);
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
    .notes = "It starts its own subscriber on the queue warren-bench: a second program, or on\n"
             "mem:// a second process in this one. The window counts unconfirmed messages.\n"
             "CPU time covers both ends, but not the broker.\n"
             "Example: warren bench pubsub --count 1000000 --window 8192 --packed",
    .flags = flags,
    .run = run,
};
