/* Numbered messages, for tests of what arrives and in what order. */
#include "support/numbers.h"

#include "support/shortcuts.h"

warren_publisher *numbers_publisher(warren_node *node, const char *topic,
                                    const warren_publisher_options *options) {
    warren_error error = {0};
    warren_publisher *publisher = warren_publisher_open(warren_basic(node), topic, options, &error);
    assert_ok(publisher, &error);
    return publisher;
}

warren_subscriber *numbers_puller(warren_node *node, const char *pattern,
                                  const warren_subscriber_options *options) {
    return subscribe_with(node, pattern, NULL, options);
}

void numbers_publish(warren_publisher *publisher, const char *topic, long first, long last) {
    warren_error error = {0};
    for (long number = first; number <= last && error.kind == WARREN_OK; number++)
        warren_publish_json(publisher, topic, json_integer(number), NULL, &error);
    assert_ok(error.kind == WARREN_OK && warren_publisher_flush(publisher, &error), &error);
}

long number_in(warren_delivery *delivery) {
    return (long)json_integer_value(warren_delivery_json(delivery));
}

warren_delivery *numbers_pull(warren_subscriber *subscriber, long number) {
    warren_error error = {0};
    warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
    ck_assert_msg(delivery, "waiting for %ld: %s", number, error.message);
    ck_assert_int_eq(number_in(delivery), number);
    return delivery;
}

long numbers_use_up_overshoot(int transport, warren_node *node, warren_queue *queue) {
    if (!test_defaults_to_quorum(transport))
        return 0;
    warren_publisher *publisher =
        numbers_publisher(node, NULL, &(warren_publisher_options){.queue = queue});
    numbers_publish(publisher, NULL, -1, -1);
    warren_publisher_close(publisher);
    return 1;
}

void numbers_expect(warren_subscriber *subscriber, long first, long last) {
    for (long number = first; number <= last; number++)
        ck_assert(warren_ack(numbers_pull(subscriber, number)));
}

void numbers_count_in_order(warren_delivery *delivery, void *tally) {
    const long expected = tally_count(tally) + 1;
    if (number_in(delivery) != expected)
        ck_abort_msg("%ld came in place of %ld", number_in(delivery), expected);
    tally_add(tally);
}
