/* Control messages between nodes. */
#include "core/container.h"
#include "endpoints/control/control_bus.h"
#include "support/proxy.h"
#include "support/rig.h"

struct ear {
    warren_node *node;
    const char *key;
    bool hangs_up; /* On its first message. */
    struct subscription line;
    struct tally connected, received;
};

static void on_heard(struct subscription *line, const struct arrival *arrival) {
    struct ear *ear = CONTAINER_OF(line, struct ear, line);
    if (ear->hangs_up)
        control_bus_unsubscribe(line);
    tally_add(&ear->received);
}

static void on_connected(struct subscription *line) {
    tally_add(&CONTAINER_OF(line, struct ear, line)->connected);
}

static void pick_up(void *argument) {
    struct ear *ear = argument;
    ear->line = (struct subscription){.received = on_heard, .connected = on_connected};
    ck_assert(control_bus_subscribe(control_bus_of(ear->node, NULL), &ear->line, ear->key, NULL));
}

static void start_listening(struct ear *ear) {
    loop_call(&ear->node->loop, pick_up, ear);
    tally_await(&ear->connected, 1);
}

static void speak(void *argument) {
    const struct ear *mouth = argument;
    control_bus_send(control_bus_of(mouth->node, NULL), mouth->key, warren_message_from_text("hi"));
}

static void say(warren_node *node, const char *key) {
    loop_call(&node->loop, speak, &(struct ear){node, key});
}

START_TEST(every_line_on_a_key_hears_and_no_other) {
    warren_node *here = rig_node(_i, NULL);
    warren_node *there = rig_node(_i, NULL);
    struct ear ears[] = {{here, "a.b", true}, {here, "a.b"}, {there, "a.b"}, {there, "a.*"}};
    for (size_t i = 0; i < LENGTH_OF(ears); i++)
        start_listening(&ears[i]);
    say(here, "a.b");
    say(here, "a.b");
    say(here, "a.*");
    tally_await(&ears[1].received, 2);
    tally_await(&ears[3].received, 1);
    warren_node_close(here);
    warren_node_close(there);
    ck_assert_int_eq(tally_count(&ears[0].received), 1);
    ck_assert_int_eq(tally_count(&ears[2].received), 2);
    ck_assert_int_eq(tally_count(&ears[3].received), 1);
}

START_TEST(a_node_that_closes_at_once_still_sends) {
    struct ear ear = {rig_node(_i % TRANSPORT_COUNT, NULL), "key"};
    start_listening(&ear);
    warren_node *brief = rig_node(
        _i % TRANSPORT_COUNT, &(warren_node_options){.separate_publishing = _i >= TRANSPORT_COUNT});
    say(brief, "key");
    warren_node_close(brief);
    tally_await(&ear.received, 1);
    warren_node_close(ear.node);
}

START_TEST(a_line_outlasts_its_connection) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    struct ear ear = {
        rig_node_at(proxy_url(proxy), &(warren_node_options){.separate_publishing = _i}), "key"};
    start_listening(&ear);
    proxy_cut(proxy);
    assert_eventually(warren_node_get_stats(ear.node).connections == (_i ? 4 : 2));
    say(ear.node, "key");
    tally_await(&ear.received, 1);
    warren_node_close(ear.node);
    proxy_close(proxy);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("control bus");
    TCase *tests = test_case(suite, "control bus");
    add_on_both_transports(tests, every_line_on_a_key_hears_and_no_other);
    tcase_add_loop_test(tests, a_node_that_closes_at_once_still_sends, 0, 2 * TRANSPORT_COUNT);
    tcase_add_loop_test(tests, a_line_outlasts_its_connection, 0, 2);
    return suite;
}
