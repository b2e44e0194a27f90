/* What the tests of packs share: a packed publisher, and the queue that collects its packs. */
#ifndef PACKED_PACKS_H
#define PACKED_PACKS_H

#include "support/io_hold.h"
#include "support/numbers.h"

#define SUBSCRIBING(...) (&(warren_subscriber_options){__VA_ARGS__})
#define ON_JOBS(...) SUBSCRIBING(.queue_name = "jobs", __VA_ARGS__)

static warren_node *node;
static warren_publisher *publisher;
static warren_error error;

/* A packed publisher of the topic "job", which the shared queue "jobs" collects. */
static inline void open_jobs(warren_node *opened) {
    node = opened;
    warren_subscriber_close(numbers_puller(node, "job", ON_JOBS()));
    publisher = numbers_publisher(node, "job", &(warren_publisher_options){.packed = true});
}

/* Takes `message`. */
static inline void publish(warren_message *message) {
    assert_ok(warren_publish(publisher, NULL, message, NULL, &error), &error);
}

static inline void release_and_flush(void) {
    release_io();
    assert_ok(warren_publisher_flush(publisher, &error), &error);
}

static inline void publish_together(long first, long last) {
    hold_io(node);
    for (long number = first; number <= last; number++)
        publish(warren_message_from_json(json_integer(number)));
    release_and_flush();
}

#define await_length(name, length) assert_eventually(rig_queue_length(node, name) == (length))

static inline void expect_nothing(warren_subscriber *subscriber) {
    warren_delivery *extra = warren_pull(subscriber, GLANCE_MS, &error);
    ck_assert_msg(!extra, "%ld came", number_in(extra));
}

/* Closing hands back whatever was not acknowledged. */
static inline void close_with_nothing_left(warren_subscriber *subscriber) {
    expect_nothing(subscriber);
    warren_subscriber_close(subscriber);
    ck_assert_int_eq(rig_queue_length(node, "q.jobs"), 0);
    warren_node_close(node);
}

#endif
