/* Topology on a broker of its own: one that restarts, and has a plugin and restricted users. */
#include "support/broker.h"
#include "topology/handles.h"

static struct broker *broker;

/* "consumer" may bind and read, but configure nothing, and may use only keys under "public". */
static void start_broker(void) {
    broker = broker_open(&(struct broker_options){
        .plugins = (const char *const[]){"rabbitmq_consistent_hash_exchange", NULL},
        .definitions =
            "{\"users\": [{\"name\": \"consumer\", \"password\": \"secret\", \"tags\": []}],"
            " \"permissions\": [{\"user\": \"consumer\", \"vhost\": \"/\","
            "   \"configure\": \"\", \"write\": \"q$\", \"read\": \".*\"}],"
            " \"topic_permissions\": [{\"user\": \"consumer\", \"vhost\": \"/\","
            "   \"exchange\": \"amq.topic\", \"write\": \"\", \"read\": \"^public\"}]}",
    });
}

static void stop_broker(void) {
    broker_close(broker);
}

START_TEST(a_probe_needs_no_permission_that_the_binding_does_not) {
    warren_node *owner = rig_node_at(broker_url(broker, 1), NULL);
    warren_node *node = rig_node_at(broker_vhost_url(broker, "consumer:secret", "/"), NULL);
    declared_queue(owner, "q", (warren_queue_options){0}, NULL);
    warren_queue *queue = foreign_queue(node, "q");
    warren_exchange *topics =
        warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, "amq.topic", &error);
    warren_exchange *headers =
        warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, "amq.headers", &error);
    assert_ok(warren_queue_bind(queue, topics, "public.*", &error), &error);
    assert_refused(warren_queue_bind(queue, topics, "secret.*", &error), WARREN_DENIED, "secret.*");
    assert_refused(warren_queue_bind(queue, headers, "a", &error), WARREN_INVALID,
                   "with arguments");
    assert_ok(warren_queue_bind_with(queue, headers, NULL, parse("{\"site\": \"oslo\"}"), &error),
              &error);
    warren_subscriber *subscriber = numbers_puller(
        node, NULL, &(warren_subscriber_options){.queue = queue, .dispatch.max_bytes = 1000});
    ck_assert(route(owner, topics, "public.a", NULL, 1) && route(owner, headers, "", "oslo", 2));
    numbers_expect(subscriber, 1, 2);
    warren_node_close(node);
    warren_node_close(owner);
}
END_TEST

START_TEST(a_probe_does_not_disturb_a_plugins_exchange) {
    warren_node *node = rig_node_at(broker_url(broker, 1), NULL);
    warren_exchange *exchange =
        declared_exchange(node, "hash", (warren_exchange_options){.type = "x-consistent-hash"});
    warren_queue *queue = declared_queue(node, "q", (warren_queue_options){0}, NULL);
    assert_ok(warren_queue_bind(queue, exchange, "3", &error), &error);
    assert_ok(warren_queue_bind(queue, foreign_exchange(node, "hash"), "3", &error), &error);
    ck_assert(route(node, exchange, "any", NULL, 1));
    warren_node_close(node);
}
END_TEST

START_TEST(what_a_restart_loses_is_created_again) {
    warren_node *node = eager_node(broker_url(broker, 1), NULL);
    const warren_queue_options options = {
        .existing = true, .transient = true, .exclusive = broker_is_at_least(broker, 3, 13)};
    warren_exchange *entry = define(node, "entry", (warren_exchange_options){.transient = true});
    warren_exchange *sites =
        define(node, "sites",
               (warren_exchange_options){.type = "headers", .transient = true, .existing = true});
    assert_ok(warren_exchange_bind(sites, entry, "a.#", NULL, &error), &error);
    warren_subscriber *subscriber = numbers_puller(
        node, NULL,
        &(warren_subscriber_options){.queue = queue_with(node, "consumed", options, NULL),
                                     .exchange = sites,
                                     .dispatch.exclusive = true});
    assert_ok(warren_subscribe_with(subscriber, NULL, parse("{\"site\": \"oslo\"}"), &error),
              &error);
    warren_queue *fed = queue_with(node, "fed", options, NULL);
    warren_publisher *publisher = publisher_to(node, fed);
    numbers_publish(publisher, NULL, 7, 9);

    broker_restart(broker, 1);
    await_connection(node, 2);
    ck_assert(route(node, entry, "a.b", "oslo", 1) && !route(node, entry, "a.b", "bergen", 9));
    numbers_expect(subscriber, 1, 1);
    ck_assert(!queue_exists(fed));
    numbers_publish(publisher, NULL, 1, 1);
    numbers_expect(puller_of(node, fed), 1, 1);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("restart");
    TCase *tests = test_case(suite, "restart");
    tcase_add_unchecked_fixture(tests, start_broker, stop_broker);
    tcase_add_test(tests, a_probe_needs_no_permission_that_the_binding_does_not);
    tcase_add_test(tests, a_probe_does_not_disturb_a_plugins_exchange);
    tcase_add_test(tests, what_a_restart_loses_is_created_again);
    return suite;
}
