/* Topology that comes back after a cut or a deletion, whichever handles it was made through. */
#include "topology/handles.h"

static const warren_exchange_options fleeting = {.auto_delete = true};

static json_t *site(const char *name) {
    return json_pack("{s:s}", "site", name);
}

START_TEST(all_that_went_during_an_outage_is_restored) {
    struct faults *faults = faults_open(_i);
    warren_node *other = rig_node(_i, NULL);
    warren_node *node = eager_node(faults_url(faults), NULL);
    /* The handles that only use an exchange come before the one that declares it. */
    warren_queue *queue =
        declared_queue(node, "q", (warren_queue_options){.existing = true}, CLASSIC);
    warren_exchange *sites = declared_exchange(
        node, "sites", (warren_exchange_options){.type = "headers", .existing = true});
    declared_exchange(node, "entry", (warren_exchange_options){0});
    warren_exchange *entry = foreign_exchange(node, "entry");
    assert_ok(warren_exchange_bind(sites, entry, "a.*", NULL, &error) &&
                  warren_exchange_bind(sites, entry, "b.*", NULL, &error) &&
                  warren_exchange_unbind(sites, entry, "b.*", NULL, &error),
              &error);
    warren_exchange *foreign_sites = foreign_exchange(node, "sites");
    assert_ok(warren_queue_bind_with(queue, foreign_sites, NULL, site("oslo"), &error) &&
                  warren_queue_bind_with(queue, foreign_sites, NULL, site("bergen"), &error) &&
                  warren_queue_bind_with(queue, foreign_sites, NULL, site("bodø"), &error) &&
                  warren_queue_unbind_with(queue, foreign_sites, NULL, site("bergen"), &error),
              &error);
    warren_subscriber *subscriber = puller_on(node, foreign_sites, NULL);
    assert_ok(warren_subscribe_with(subscriber, NULL, site("molde"), &error), &error);

    faults_refuse(faults, true);
    faults_cut(faults);
    assert_ok(warren_queue_delete(foreign_queue(other, "q"), NULL, &error) &&
                  warren_exchange_delete(foreign_exchange(other, "sites"), &error) &&
                  warren_exchange_delete(foreign_exchange(other, "entry"), &error),
              &error);
    faults_refuse(faults, false);
    await_connection(node, 2);
    ck_assert(route(node, entry, "a.a", "oslo", 1) && route(node, entry, "a.a", "bodø", 2));
    ck_assert(route(node, entry, "a.a", "molde", 3));
    ck_assert(!route(node, entry, "a.a", "bergen", 9) && !route(node, entry, "b.a", "oslo", 9));
    numbers_expect(puller_of(node, queue), 1, 2);
    numbers_expect(subscriber, 3, 3);
    warren_node_close(node);
    warren_node_close(other);
    faults_close(faults);
}
END_TEST

START_TEST(many_patterns_on_a_foreign_exchange_are_restored) {
    enum { COUNT = 150 };
    struct faults *faults = faults_open(_i);
    warren_node *node = eager_node(faults_url(faults), NULL);
    warren_exchange *exchange = declared_exchange(node, "x", (warren_exchange_options){0});
    warren_subscriber *subscriber = puller_on(node, foreign_exchange(node, "x"), NULL);
    char key[NAME_SIZE];
    for (int i = 0; i < COUNT; i++) {
        text_format(key, sizeof key, "key.%d", i);
        assert_ok(warren_subscribe(subscriber, key, &error), &error);
    }
    faults_cut(faults);
    await_connection(node, 2);
    ck_assert(route(node, exchange, "key.0", NULL, 1) && route(node, exchange, key, NULL, 2));
    numbers_expect(subscriber, 1, 2);
    warren_node_close(node);
    faults_close(faults);
}
END_TEST

/* When the old connection goes, so do its queue, and the exchange that only this was bound to. */
START_TEST(an_exclusive_queue_comes_back_once_the_old_connection_is_gone) {
    struct faults *faults = faults_open(_i);
    warren_node *node = eager_node(faults_url(faults), NULL);
    warren_queue *queue =
        declared_queue(node, "q", (warren_queue_options){.exclusive = true}, NULL);
    warren_exchange *exchange = define(node, "x", fleeting);
    assert_ok(warren_queue_bind(queue, exchange, "a", &error), &error);
    warren_subscriber *subscriber = puller_of(node, queue);
    faults_cut_unnoticed(faults);
    await_connection(node, 2);
    assert_eventually(rig_logged("RESOURCE_LOCKED") >= 3);
    faults_notice(faults);
    assert_eventually(queue_exists(queue));
    assert_eventually(warren_exchange_declare(foreign_exchange(node, "x"), NULL));
    assert_eventually(route(node, exchange, "a", NULL, 1));
    numbers_expect(subscriber, 1, 1);
    warren_node_close(node);
    faults_close(faults);
}
END_TEST

/* RabbitMQ nacks a message that it routes to a queue whose process has just ended. */
static bool route_while_queue_goes(warren_node *node, const warren_exchange *exchange) {
    const warren_error outcome = try_route(node, exchange, "a", NULL, 1);
    return !test_error_is(&outcome, WARREN_FULL, "full or unavailable") && was_routed(&outcome);
}

/* The handle restores its binding on the old queue, which then goes with the old consumer. */
START_TEST(an_auto_delete_queue_that_is_made_anew_is_bound_again) {
    struct faults *faults = faults_open(_i);
    warren_node *node = eager_node(faults_url(faults), NULL);
    warren_queue *queue =
        declared_queue(node, "q", (warren_queue_options){.auto_delete = true}, NULL);
    warren_exchange *exchange = define(node, "x", (warren_exchange_options){0});
    assert_ok(warren_queue_bind(queue, exchange, "a", &error), &error);
    warren_subscriber *subscriber = numbers_puller(
        node, NULL, &(warren_subscriber_options){.queue = queue, .dispatch.exclusive = true});
    faults_cut_unnoticed(faults);
    await_connection(node, 2);
    assert_eventually(rig_logged("is in use"));
    faults_notice(faults);
    warren_delivery *delivery = NULL;
    assert_eventually(route_while_queue_goes(node, exchange) &&
                      (delivery = warren_pull(subscriber, GLANCE_MS, NULL)));
    warren_ack(delivery);
    warren_node_close(node);
    faults_close(faults);
}
END_TEST

START_TEST(an_auto_delete_exchange_comes_back_with_what_feeds_it) {
    warren_node *node = rig_node(_i, NULL);
    warren_exchange *entry = define(node, "entry", (warren_exchange_options){0});
    warren_exchange *exchange = define(node, "x", fleeting);
    assert_ok(warren_exchange_bind(exchange, entry, "a", NULL, &error), &error);
    warren_subscriber_close(puller_on(node, exchange, "#"));
    assert_eventually(!warren_exchange_declare(foreign_exchange(node, "x"), NULL));
    warren_subscriber *subscriber = puller_on(node, exchange, "#");
    assert_eventually(route(node, entry, "a", NULL, 1));
    numbers_expect(subscriber, 1, 1);
    warren_node_close(node);
}
END_TEST

START_TEST(a_publisher_outlasts_its_auto_delete_exchange) {
    warren_node *node = rig_node(_i, NULL);
    warren_exchange *exchange = define(node, "x", fleeting);
    warren_publisher *publisher = publisher_on(node, exchange);
    warren_subscriber *subscriber = puller_on(node, exchange, "a");
    numbers_publish(publisher, "a", 1, 1);
    numbers_expect(subscriber, 1, 1);
    assert_ok(warren_unsubscribe(subscriber, "a", &error), &error);
    assert_eventually(!warren_exchange_declare(foreign_exchange(node, "x"), NULL));
    numbers_publish(publisher, "a", 7, 9);
    assert_ok(warren_subscribe(subscriber, "a", &error), &error);
    numbers_publish(publisher, "a", 2, 2);
    numbers_expect(subscriber, 2, 2);
    warren_node_close(node);
}
END_TEST

START_TEST(a_node_binds_again_when_its_publisher_finds_the_exchange_deleted) {
    warren_node *node = rig_node(_i, NULL);
    warren_node *other = rig_node(_i, NULL);
    warren_exchange *exchange = define(node, "x", (warren_exchange_options){0});
    warren_subscriber *subscriber = puller_on(node, exchange, "a");
    assert_ok(warren_queue_bind(declared_queue(node, "q", (warren_queue_options){0}, NULL),
                                exchange, "b", &error),
              &error);
    warren_publisher *publisher = publisher_on(node, exchange);
    numbers_publish(publisher, "c", 9, 9);
    assert_ok(warren_exchange_delete(foreign_exchange(other, "x"), &error), &error);
    assert_ok(warren_publish_json(publisher, "c", json_integer(9), NULL, &error), &error);
    assert_refused(warren_publisher_flush(publisher, &error), WARREN_NOT_FOUND, "no exchange");
    numbers_publish(publisher, "c", 9, 9);
    assert_eventually(route(node, exchange, "a", NULL, 1));
    assert_eventually(route(node, exchange, "b", NULL, 2));
    numbers_expect(subscriber, 1, 1);
    ck_assert_uint_eq(warren_node_get_stats(node).connections, 1);
    warren_node_close(node);
    warren_node_close(other);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("restoring");
    TCase *tests = test_case(suite, "restoring");
    add_on_both_transports(tests, all_that_went_during_an_outage_is_restored);
    add_on_both_transports(tests, many_patterns_on_a_foreign_exchange_are_restored);
    add_on_both_transports(tests, an_exclusive_queue_comes_back_once_the_old_connection_is_gone);
    add_on_both_transports(tests, an_auto_delete_queue_that_is_made_anew_is_bound_again);
    add_on_both_transports(tests, an_auto_delete_exchange_comes_back_with_what_feeds_it);
    add_on_both_transports(tests, a_publisher_outlasts_its_auto_delete_exchange);
    add_on_both_transports(tests, a_node_binds_again_when_its_publisher_finds_the_exchange_deleted);
    return suite;
}
