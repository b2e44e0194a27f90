/* Another application's queue, with a direct dead-letter exchange that routes only the key "job".
 * Whatever goes wrong fails the test. */
#ifndef RETRY_FOREIGN_SYSTEM_H
#define RETRY_FOREIGN_SYSTEM_H

#include "core/text.h"
#include "support/numbers.h"
#include "support/shortcuts.h"

static warren_error error;

static struct {
    warren_node *node;
    const char *type; /* Of the queues that are declared next. */
    warren_exchange *in, *failed;
    warren_queue *work, *dead;
    warren_publisher *publisher;
} other;

/* Borrowed until the fourth call from now. */
static inline const char *named(const char *suffix) {
    static char names[4][NAME_SIZE];
    static unsigned next;
    char *name = names[next++ % 4];
    text_format(name, NAME_SIZE, "%s.%s", test_space(), suffix);
    return name;
}

static inline warren_exchange *define_exchange(const char *suffix) {
    warren_exchange *exchange = warren_exchange_define(
        other.node, named(suffix), &(warren_exchange_options){.type = "direct"}, &error);
    assert_ok(warren_exchange_declare(exchange, &error), &error);
    return exchange;
}

/* Takes `arguments`, which may be NULL. `exchange` may be NULL too. */
static inline warren_queue *define_queue(const char *name, json_t *arguments,
                                         const warren_exchange *exchange) {
    arguments = arguments ? arguments : json_object();
    json_object_set_new(arguments, "x-queue-type", json_string(other.type));
    const warren_queue_options options = {.create = true, .arguments = arguments};
    warren_queue *queue =
        warren_queue_open(other.node, WARREN_FOREIGN_QUEUE, name, &options, &error);
    json_decref(arguments);
    assert_ok(warren_queue_declare(queue, &error), &error);
    assert_ok(!exchange || warren_queue_bind(queue, exchange, "job", &error), &error);
    return queue;
}

/* New. */
static inline json_t *dead_lettering_to(const char *suffix) {
    return json_pack("{s:s}", "x-dead-letter-exchange", named(suffix));
}

/* Takes `more`, the work queue's further arguments, which may be NULL. */
static inline void open_other_system(const char *url, const char *type, json_t *more) {
    other.node = rig_node_at(url, NULL);
    other.type = type;
    other.in = define_exchange("in");
    other.failed = define_exchange("failed");
    json_t *arguments = dead_lettering_to("failed");
    json_object_update_new(arguments, more);
    other.work = define_queue(named("work"), arguments, other.in);
    other.dead = define_queue(named("dlq"), NULL, other.failed);
    other.publisher =
        numbers_publisher(other.node, "job", &(warren_publisher_options){.exchange = other.in});
}

static inline warren_queue *foreign_queue(warren_node *node, const char *suffix) {
    warren_queue *queue =
        warren_queue_open(node, WARREN_FOREIGN_QUEUE, named(suffix), NULL, &error);
    assert_ok(queue, &error);
    return queue;
}

#define await_length(queue, length) assert_eventually(stats_of(queue).messages == (length))

/* Pulls `number` on its `attempt`. */
static inline warren_delivery *pull_attempt(warren_subscriber *subscriber, long number,
                                            unsigned attempt) {
    warren_delivery *delivery = numbers_pull(subscriber, number);
    ck_assert_uint_eq(warren_delivery_attempt(delivery), attempt);
    return delivery;
}

static inline bool add_to_listing(const warren_dead_letter *letter, void *listing) {
    json_array_append_new(listing,
                          json_pack("{s:s%, s:s, s:s, s:s, s:s, s:i, s:I, s:s}", "body",
                                    (const char *)warren_message_data(letter->message),
                                    warren_message_size(letter->message), "topic", letter->topic,
                                    "exchange", letter->exchange, "queue", letter->queue, "reason",
                                    letter->reason, "attempts", (int)letter->attempts, "time",
                                    (json_int_t)letter->time_ms, "id", letter->id));
    return true;
}

static const warren_dead_letter_options all_foreign = {.foreign = true};

/* New: the dead letters of the queue "dlq". */
static inline json_t *list_foreign(warren_node *node) {
    json_t *listing = json_array();
    const warren_dead_letter_options options = {.foreign = true, .state = listing};
    assert_ok(warren_dead_letters_list(node, named("dlq"), add_to_listing, &options, &error),
              &error);
    return listing;
}

static inline const char *listed(const json_t *listing, size_t index, const char *field) {
    return json_string_value(json_object_get(json_array_get(listing, index), field));
}

static inline json_int_t listed_number(const json_t *listing, size_t index, const char *field) {
    return json_integer_value(json_object_get(json_array_get(listing, index), field));
}

#endif
