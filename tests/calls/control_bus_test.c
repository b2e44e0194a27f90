/* Control messages between nodes. */
#include "core/container.h"
#include "endpoints/control/control_bus.h"
#include "support/proxy.h"
#include "support/rig.h"

struct receiver {
    warren_node *node;
    const char *key;
    bool unsubscribes; /* On its first message. */
    struct subscription subscription;
    struct tally connected, received;
};

static void on_received(struct subscription *subscription, const struct arrival *arrival) {
    struct receiver *receiver = CONTAINER_OF(subscription, struct receiver, subscription);
    if (receiver->unsubscribes)
        control_bus_unsubscribe(subscription);
    tally_add(&receiver->received);
}

static void on_connected(struct subscription *subscription) {
    tally_add(&CONTAINER_OF(subscription, struct receiver, subscription)->connected);
}

static void subscribe(void *argument) {
    struct receiver *receiver = argument;
    receiver->subscription =
        (struct subscription){.received = on_received, .connected = on_connected};
    ck_assert(control_bus_subscribe(control_bus_of(receiver->node, NULL), &receiver->subscription,
                                    receiver->key, NULL));
}

static void start_listening(struct receiver *receiver) {
    loop_call(&receiver->node->loop, subscribe, receiver);
    tally_await(&receiver->connected, 1);
}

static void speak(void *argument) {
    const struct receiver *sender = argument;
    control_bus_send(control_bus_of(sender->node, NULL), sender->key,
                     warren_message_from_text("hi"));
}

static void say(warren_node *node, const char *key) {
    loop_call(&node->loop, speak, &(struct receiver){node, key});
}

START_TEST(every_subscription_of_a_key_receives_and_no_other) {
    warren_node *here = rig_node(_i, NULL);
    warren_node *there = rig_node(_i, NULL);
    struct receiver receivers[] = {
        {here, "a.b", true}, {here, "a.b"}, {there, "a.b"}, {there, "a.*"}};
    for (size_t i = 0; i < LENGTH_OF(receivers); i++)
        start_listening(&receivers[i]);
    say(here, "a.b");
    say(here, "a.b");
    say(here, "a.*");
    tally_await(&receivers[1].received, 2);
    tally_await(&receivers[3].received, 1);
    warren_node_close(here);
    warren_node_close(there);
    ck_assert_int_eq(tally_count(&receivers[0].received), 1);
    ck_assert_int_eq(tally_count(&receivers[2].received), 2);
    ck_assert_int_eq(tally_count(&receivers[3].received), 1);
}

START_TEST(a_node_that_closes_at_once_still_sends) {
    struct receiver receiver = {rig_node(_i % TRANSPORT_COUNT, NULL), "key"};
    start_listening(&receiver);
    warren_node *brief = rig_node(
        _i % TRANSPORT_COUNT, &(warren_node_options){.separate_publishing = _i >= TRANSPORT_COUNT});
    say(brief, "key");
    warren_node_close(brief);
    tally_await(&receiver.received, 1);
    warren_node_close(receiver.node);
}

START_TEST(a_subscription_outlasts_its_connection) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    struct receiver receiver = {
        rig_node_at(proxy_url(proxy), &(warren_node_options){.separate_publishing = _i}), "key"};
    start_listening(&receiver);
    proxy_cut(proxy);
    assert_eventually(warren_node_get_stats(receiver.node).connections == (_i ? 4 : 2));
    say(receiver.node, "key");
    tally_await(&receiver.received, 1);
    warren_node_close(receiver.node);
    proxy_close(proxy);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("control bus");
    TCase *tests = test_case(suite, "control bus");
    add_on_both_transports(tests, every_subscription_of_a_key_receives_and_no_other);
    tcase_add_loop_test(tests, a_node_that_closes_at_once_still_sends, 0, 2 * TRANSPORT_COUNT);
    tcase_add_loop_test(tests, a_subscription_outlasts_its_connection, 0, 2);
    return suite;
}
