/* `warren bench pubsub`: confirmed messages through the topic exchange. The main thread publishes,
 * and the worker's control thread checks what arrives. */
#include "benchmark.h"
#include "command.h"
#include "connection.h"
#include "named_queue.h"

#include <time.h>
#include <warren/publisher.h>
#include <warren/queue.h>
#include <warren/subscriber.h>

enum { MAX_SUBSCRIBERS = 2000 };

static const char queue_name[] = "warren-bench";

static struct benchmark benchmark;
static uint64_t next_numbers[MAX_SUBSCRIBERS];

static const struct flag flags[] = {
    BENCHMARK_FLAGS,
    {"subscribers", "N", flag_number, &benchmark.copies,
     "Each gets every message, and the figures count deliveries. Default: 1.", .min = 1,
     .max = MAX_SUBSCRIBERS},
    {0},
};

static void check(warren_delivery *delivery, void *state) {
    uint64_t *next_number = state;
    benchmark_receive(&benchmark, warren_delivery_message(delivery), (*next_number)++,
                      next_number == next_numbers);
}

/*
 * A single subscriber uses a durable queue, like bench/bare.c. That queue stays bound after the
 * run, so runs with several subscribers, whose queues are private, use another topic.
 */
static const char *topic(void) {
    return benchmark.copies == 1 ? "warren-bench.one" : "warren-bench.many";
}

static bool open_worker(warren_process *process, warren_error *error) {
    const bool is_single = benchmark.copies == 1;
    warren_queue *queue = is_single ? named_queue_open(warren_process_node(process),
                                                       WARREN_PLAIN_QUEUE, queue_name, NULL, error)
                                    : NULL;
    /* An interrupted run may have left messages. */
    if (is_single && !warren_queue_purge(queue, NULL, error))
        return false;
    for (uint64_t i = 0; i < benchmark.copies; i++) {
        const warren_subscriber_options options = {
            .state = &next_numbers[i],
            .queue = queue,
            .prefetch = BENCHMARK_PREFETCH,
        };
        if (!warren_subscriber_open(process, topic(), check, &options, error))
            return false;
    }
    return true;
}

/*
 * RabbitMQ slows down a publisher that outruns its queue, but mem:// does not, so this does. It
 * waits until message `number` may be sent, and returns the first number that may not be sent yet.
 */
static uint64_t wait_for_subscribers(uint64_t number) {
    enum { WINDOWS_AHEAD = 2, PAUSE_NS = 20000 };
    for (;;) {
        const uint64_t limit =
            benchmark.progress->done / benchmark.copies + WINDOWS_AHEAD * benchmark_settings.window;
        if (number < limit || benchmark.progress->has_failed)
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
            limit = wait_for_subscribers(number);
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
