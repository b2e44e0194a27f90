/* A node with a publisher and a subscriber on the shared queue "jobs", for one test. */
#ifndef DISPATCH_FEED_H
#define DISPATCH_FEED_H

#include "numbered.h"

static warren_node *node;
static warren_process *home;
static warren_publisher *publisher;
static _Atomic(warren_subscriber *) subscriber;
static warren_error error;

static inline void open_feed(warren_node *opened) {
    node = opened;
    home = rig_process(node, "home");
    publisher = warren_publisher_open(home, "job", NULL, &error);
    assert_ok(publisher, &error);
}

static inline void close_feed(void) {
    warren_node_close(node);
}

static inline void subscribe(warren_delivery_handler *handler, warren_dispatch_options dispatch) {
    const warren_subscriber_options options = {.queue_name = "jobs", .dispatch = dispatch};
    subscriber = warren_subscriber_open(home, "job", handler, &options, &error);
    assert_ok(subscriber, &error);
}

static inline warren_listener *listener(void) {
    return warren_subscriber_listener(subscriber);
}

static inline void publish(warren_message *message) {
    if (!warren_publish(publisher, NULL, message, NULL, &error))
        ck_abort_msg("%s", error.message);
}

static inline void publish_script(const char *script) {
    for (warren_message *message = NULL; (message = next_in_script(&script));)
        publish(message);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
}

static inline void note_delivery(warren_delivery *delivery, void *state) {
    note(warren_message_data(warren_delivery_message(delivery)));
}

#define assert_queue_length(length) assert_eventually(rig_queue_length(node, "q.jobs") == (length))

#endif
