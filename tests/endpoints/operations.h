/* Every public function that waits for the broker, each with a timeout of BRIEF_MS. Each returns
 * whether it succeeded. */
#ifndef ENDPOINTS_OPERATIONS_H
#define ENDPOINTS_OPERATIONS_H

#include "channel/node.h"
#include "core/container.h"
#include "support/outage.h"

#include <warren/answers.h>
#include <warren/dead_letters.h>
#include <warren/discovery.h>

enum { BRIEF_MS = 20 };

static warren_node *node;
static warren_process *owner;
static warren_rpc_client *client;
static warren_publisher *publisher;
static warren_subscriber *subscriber;
static warren_queue *queue;

static inline void ignore_request(warren_request *request, void *state) {
    warren_reply(request, NULL);
}

static inline void open_handles(const char *service) {
    warren_error error = {0};
    const warren_publisher_options brief = {.timeout_ms = BRIEF_MS, .max_messages = 1};
    client = rig_client(owner, service);
    publisher = warren_publisher_open(owner, "news", &brief, &error);
    subscriber = warren_subscriber_open(owner, "other", NULL, NULL, &error);
    queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, "jobs", NULL, &error);
    assert_ok(publisher && subscriber && warren_queue_declare(queue, &error), &error);
}

/* ---- With a timeout of their own ---- */

static inline bool try_call(warren_error *error) {
    return warren_call(client, "run", NULL, &(warren_call_options){BRIEF_MS}, error);
}

static inline bool try_retried_call(warren_error *error) {
    const warren_call_options options = {BRIEF_MS, .idempotent = true, .attempts = 2};
    return warren_call(client, "run", NULL, &options, error);
}

static inline bool read_one(warren_answers *answers, warren_error *error) {
    const bool has_answer = warren_answers_next(answers, error);
    warren_answers_close(answers);
    return has_answer;
}

static inline bool try_stream(warren_error *error) {
    const warren_call_stream_options options = {.timeout_ms = BRIEF_MS};
    return read_one(warren_call_stream(client, "run", NULL, &options, error), error);
}

static inline bool try_call_all(warren_error *error) {
    const warren_call_all_options options = {.timeout_ms = BRIEF_MS};
    return read_one(warren_call_all(client, "run", NULL, &options, error), error);
}

static inline bool try_future(warren_error *error) {
    warren_future *call = warren_call_future(client, "run", NULL, NULL, error);
    const bool is_done = warren_future_wait(call, BRIEF_MS, error) ||
                         warren_future_wait_all(&call, 1, BRIEF_MS, error) ||
                         warren_future_wait_first(&call, 1, BRIEF_MS, error) == 0;
    warren_future_cancel(call);
    warren_future_release(call);
    return is_done;
}

static inline bool try_flush(warren_error *error) {
    return warren_publish(publisher, NULL, NULL, NULL, error) &&
           warren_publisher_flush(publisher, error);
}

static inline bool try_full_buffer(warren_error *error) {
    warren_publish(publisher, NULL, NULL, NULL, NULL);
    return warren_publish(publisher, NULL, NULL, NULL, error) &&
           warren_publisher_flush(publisher, error);
}

static inline bool try_pull(warren_error *error) {
    return warren_pull(subscriber, BRIEF_MS, error);
}

/* ---- With the node's timeout ---- */

static inline bool try_declare(warren_error *error) {
    return warren_queue_declare(queue, error);
}

static inline bool try_stats(warren_error *error) {
    warren_queue_stats stats;
    return warren_listener_get_stats(warren_subscriber_listener(subscriber), &stats, error);
}

static inline bool try_subscribe(warren_error *error) {
    return warren_subscribe(subscriber, "more", error) ||
           warren_unsubscribe(subscriber, "other", error);
}

static inline bool try_open_publisher(warren_error *error) {
    return warren_publisher_open(owner, "news", NULL, error);
}

static inline bool try_open_subscriber(warren_error *error) {
    return warren_subscriber_open(owner, "news", NULL, NULL, error);
}

static inline bool try_open_server(warren_error *error) {
    static const warren_operation operations[] = {{"run", .handler = ignore_request}, {0}};
    return warren_rpc_server_open(warren_basic(node), "new", operations, NULL, error);
}

static inline bool try_retain(warren_error *error) {
    return warren_stream_retain(node, NULL, "wind", NULL, error);
}

static inline bool try_dead_letters(warren_error *error) {
    return warren_dead_letters_purge(node, "jobs", NULL, NULL, error);
}

static inline bool try_discovery(warren_error *error) {
    return warren_discover(node, &(warren_discovery_options){.timeout_ms = BRIEF_MS}, error);
}

static const struct {
    const char *name;
    bool (*run)(warren_error *error);
    bool has_own_timeout;
} operations[] = {
    {"call", try_call, true},
    {"retried call", try_retried_call, true},
    {"stream", try_stream, true},
    {"call to all", try_call_all, true},
    {"future", try_future, true},
    {"flush", try_flush, true},
    {"full buffer", try_full_buffer, true},
    {"pull", try_pull, true},
    {"declare", try_declare},
    {"stats", try_stats},
    {"subscribe", try_subscribe},
    {"open publisher", try_open_publisher},
    {"open subscriber", try_open_subscriber},
    {"open server", try_open_server},
    {"retain", try_retain},
    {"dead letters", try_dead_letters},
    {"discovery", try_discovery},
};

#endif
