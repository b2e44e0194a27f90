/* Exchanges and queues under whole names in test_space(). Whatever goes wrong fails the test. */
#ifndef TOPOLOGY_HANDLES_H
#define TOPOLOGY_HANDLES_H

#include "core/text.h"
#include "support/faults.h"
#include "support/numbers.h"
#include "support/shortcuts.h"

static warren_error error;

#define assert_refused(result, kind, words)                                                        \
    do {                                                                                           \
        ck_assert_msg(!(result), "%s succeeded", #result);                                         \
        assert_error(&error, kind, words);                                                         \
        error = (warren_error){0};                                                                 \
    } while (0)

/* SPACE.`name`, borrowed until the next call. */
static inline const char *whole(const char *name) {
    static char buffer[NAME_SIZE];
    text_format(buffer, sizeof buffer, "%s.%s", test_space(), name);
    return buffer;
}

/* New. */
static inline json_t *parse(const char *text) {
    json_t *value = text ? json_loads(text, 0, NULL) : NULL;
    ck_assert(value || !text);
    return value;
}

static inline warren_exchange *define(warren_node *node, const char *name,
                                      warren_exchange_options options) {
    warren_exchange *exchange = warren_exchange_define(node, whole(name), &options, &error);
    assert_ok(exchange, &error);
    return exchange;
}

static inline warren_exchange *declared_exchange(warren_node *node, const char *name,
                                                 warren_exchange_options options) {
    warren_exchange *exchange = define(node, name, options);
    assert_ok(warren_exchange_declare(exchange, &error), &error);
    return exchange;
}

static inline warren_exchange *foreign_exchange(warren_node *node, const char *name) {
    return warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, whole(name), &error);
}

/* NULL if the options are refused. `arguments` is JSON, or NULL. */
static inline warren_queue *queue_with(warren_node *node, const char *name,
                                       warren_queue_options options, const char *arguments) {
    json_t *parsed = parse(arguments);
    options.arguments = parsed;
    options.create = true;
    warren_queue *queue =
        warren_queue_open(node, WARREN_FOREIGN_QUEUE, whole(name), &options, &error);
    json_decref(parsed);
    return queue;
}

static inline warren_queue *declared_queue(warren_node *node, const char *name,
                                           warren_queue_options options, const char *arguments) {
    warren_queue *queue = queue_with(node, name, options, arguments);
    assert_ok(warren_queue_declare(queue, &error), &error);
    return queue;
}

static inline warren_queue *foreign_queue(warren_node *node, const char *name) {
    return warren_queue_open(node, WARREN_FOREIGN_QUEUE, whole(name), NULL, &error);
}

/* Whatever the broker's default type is. */
#define CLASSIC "{\"x-queue-type\": \"classic\"}"

static inline warren_publisher *publisher_on(warren_node *node, const warren_exchange *exchange) {
    return numbers_publisher(node, NULL, &(warren_publisher_options){.exchange = exchange});
}

static inline warren_publisher *publisher_to(warren_node *node, const warren_queue *queue) {
    return numbers_publisher(node, NULL, &(warren_publisher_options){.queue = queue});
}

static inline warren_subscriber *puller_of(warren_node *node, const warren_queue *queue) {
    return numbers_puller(node, NULL, &(warren_subscriber_options){.queue = queue});
}

static inline warren_subscriber *puller_on(warren_node *node, const warren_exchange *exchange,
                                           const char *pattern) {
    return numbers_puller(node, pattern, &(warren_subscriber_options){.exchange = exchange});
}

/* NULL if it is refused. */
static inline warren_subscriber *try_puller(warren_node *node, const char *pattern,
                                            warren_subscriber_options options) {
    return warren_subscriber_open(warren_basic(node), pattern, NULL, &options, &error);
}

/* `site` is a header, and may be NULL. Returns the outcome, which is zeroed for a confirm. */
static inline warren_error try_route(warren_node *node, const warren_exchange *exchange,
                                     const char *key, const char *site, long number) {
    warren_publisher *publisher = numbers_publisher(
        node, key, &(warren_publisher_options){.exchange = exchange, .report_unroutable = true});
    warren_message *message = warren_message_from_json(json_integer(number));
    if (site)
        warren_message_set_header(message, "site", site);
    assert_ok(warren_publish(publisher, NULL, message, NULL, &error), &error);
    warren_error outcome = {0};
    warren_publisher_flush(publisher, &outcome);
    warren_publisher_close(publisher);
    return outcome;
}

/* Returns false if no queue took the message. Any other failure fails the test. */
static inline bool was_routed(const warren_error *outcome) {
    if (outcome->kind != WARREN_OK)
        assert_error(outcome, WARREN_NOT_FOUND, "no queue takes");
    return outcome->kind == WARREN_OK;
}

static inline bool route(warren_node *node, const warren_exchange *exchange, const char *key,
                         const char *site, long number) {
    const warren_error outcome = try_route(node, exchange, key, site, number);
    return was_routed(&outcome);
}

static inline bool queue_exists(warren_queue *queue) {
    warren_queue_stats stats;
    return warren_queue_get_stats(queue, &stats, NULL);
}

static inline void await_connection(warren_node *node, uint64_t number) {
    assert_eventually(warren_node_get_stats(node).connections >= number);
    await_state(node, WARREN_NODE_CONNECTED);
}

#endif
