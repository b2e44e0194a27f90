/* What the tests of the receive path share: a sender, and workers on the shared queue "jobs" whose
 * connections a test can cut. */
#ifndef RECEIVE_JOBS_H
#define RECEIVE_JOBS_H

#include "dispatch/numbered.h"
#include "endpoints/receive/listener.h"
#include "support/faults.h"

#include <warren/dead_letters.h>

enum { MOST_WORKERS = 16, MOST_KEPT = 1024 };

/* How often a test repeats a step whose timing a busy machine has spoiled. */
enum { MOST_ROUNDS = 5 };

struct test_worker {
    struct faults *faults;
    warren_node *node;
    warren_process *process;
    warren_subscriber *subscriber;
};

static int transport;
static warren_node *node; /* The sender's, which no fault reaches. */
static warren_publisher *publisher;
static struct test_worker workers[MOST_WORKERS];
static int worker_count;
static warren_error error;

/* Short, since a close waits for deliveries that a test keeps. Raise it if a close must finish. */
static unsigned worker_close_timeout_ms = 1000;

static inline void open_jobs(int on, const warren_publisher_options *options) {
    transport = on;
    node = rig_node(transport, NULL);
    publisher = warren_publisher_open(rig_process(node, "sender"), "job", options, &error);
    assert_ok(publisher, &error);
}

static inline void close_worker(struct test_worker *worker) {
    warren_node_close(worker->node);
    if (worker->faults)
        faults_close(worker->faults);
    *worker = (struct test_worker){0};
}

static inline void close_jobs(void) {
    for (int i = 0; i < worker_count; i++)
        close_worker(&workers[i]);
    warren_node_close(node);
}

/* With no endpoint yet. */
static inline struct test_worker *open_node_for_worker(void) {
    ck_assert_int_lt(worker_count, MOST_WORKERS);
    struct test_worker *worker = &workers[worker_count++];
    worker->faults = faults_open(transport);
    worker->node = eager_node(faults_url(worker->faults),
                              &(warren_node_options){.close_timeout_ms = worker_close_timeout_ms});
    worker->process = rig_process(worker->node, "worker");
    return worker;
}

/* The handler's state is the worker. The queue is "jobs", unless the options name dead letters. */
static inline struct test_worker *subscribe(struct test_worker *worker,
                                            warren_delivery_handler *handler,
                                            warren_subscriber_options options) {
    options.state = worker;
    options.queue_name = options.queue || options.retry.dead_letters ? NULL : "jobs";
    worker->subscriber = warren_subscriber_open(worker->process, "job", handler, &options, &error);
    assert_ok(worker->subscriber, &error);
    return worker;
}

static inline struct test_worker *open_worker(warren_delivery_handler *handler,
                                              warren_subscriber_options options) {
    return subscribe(open_node_for_worker(), handler, options);
}

static inline warren_listener *listener_of(const struct test_worker *worker) {
    return warren_subscriber_listener(worker->subscriber);
}

/* For loop_call: the listener takes the broker's consumer timeout to be 200 ms. */
static inline void assume_short_timeout(void *listener) {
    ((warren_listener *)listener)->consumer.timeout.known_ms = 4L * GLANCE_MS;
}

/* Returns once the worker consumes again. */
static inline void cut(const struct test_worker *worker) {
    const uint64_t connections = warren_node_get_stats(worker->node).connections;
    faults_cut(worker->faults);
    assert_eventually(warren_node_get_stats(worker->node).connections > connections);
    warren_queue_stats stats = {0};
    assert_eventually(
        !worker->subscriber ||
        (warren_listener_get_stats(listener_of(worker), &stats, NULL) && stats.consumers > 0));
}

static inline void publish(warren_message *message) {
    assert_ok(warren_publish(publisher, NULL, message, NULL, &error), &error);
}

static inline void flush(void) {
    assert_ok(warren_publisher_flush(publisher, &error), &error);
}

static inline void publish_script(const char *script) {
    for (warren_message *message = NULL; (message = next_in_script(&script));)
        publish(message);
    flush();
}

static inline void note_delivery(warren_delivery *delivery, void *state) {
    note(warren_message_data(warren_delivery_message(delivery)));
}

/* The deliveries that `keep` has deferred, in their order. */
static _Atomic(warren_delivery *) kept[MOST_KEPT];
static struct tally kept_count;

/* For one thread at a time. */
static inline void keep(warren_delivery *delivery, void *state) {
    ck_assert_int_lt(tally_count(&kept_count), MOST_KEPT);
    warren_delivery_defer(delivery);
    kept[tally_count(&kept_count)] = delivery;
    tally_add(&kept_count);
}

#define await_length(queue, length) assert_eventually(rig_queue_length(node, queue) == (length))

struct dead_letters {
    char bodies[WARREN_ERROR_MESSAGE_SIZE];
    const char *reason;
};

static inline bool note_dead_letter(const warren_dead_letter *letter, void *state) {
    struct dead_letters *seen = state;
    const size_t used = strlen(seen->bodies);
    text_format(seen->bodies + used, sizeof seen->bodies - used, "%s%s", used ? " " : "",
                (const char *)warren_message_data(letter->message));
    ck_assert_msg(strstr(letter->reason, seen->reason), "the reason is: %s", letter->reason);
    return true;
}

/* `bodies` has spaces between them. Each letter's reason must hold `reason`. */
static inline void expect_dead_letters(const char *bodies, const char *reason) {
    long count = 1;
    for (const char *at = bodies; *at; at++)
        count += *at == ' ';
    await_length("dead.jobs", count);
    struct dead_letters seen = {.reason = reason};
    const warren_dead_letter_options options = {.state = &seen};
    assert_ok(warren_dead_letters_list(node, "jobs", note_dead_letter, &options, &error), &error);
    ck_assert_str_eq(seen.bodies, bodies);
}

#endif
