/* Bindings with arguments, bindings between exchanges, and bindings that would match everything. */
#include "core/container.h"
#include "topology/handles.h"

#define OSLO "{\"x-match\": \"all\", \"site\": \"oslo\"}"
#define BERGEN "{\"site\": \"bergen\"}"

static const warren_exchange_options headers = {.type = "headers"};

START_TEST(matches_with_the_same_key_come_and_go_separately) {
    warren_node *node = rig_node(_i, NULL);
    warren_exchange *exchange = define(node, "h", headers);
    warren_subscriber *subscriber = puller_on(node, exchange, NULL);
    assert_ok(warren_subscribe_with(subscriber, NULL, parse(OSLO), &error), &error);
    assert_ok(warren_subscribe_with(subscriber, NULL, parse(BERGEN), &error), &error);
    ck_assert(route(node, exchange, "", "oslo", 1) && route(node, exchange, "a", "bergen", 2));
    ck_assert(!route(node, exchange, "", "bodø", 9) && !route(node, exchange, "", NULL, 9));
    numbers_expect(subscriber, 1, 2);
    assert_ok(warren_unsubscribe_with(subscriber, "",
                                      parse("{\"site\": \"oslo\", \"x-match\": \"all\"}"), &error),
              &error);
    ck_assert(!route(node, exchange, "", "oslo", 9) && route(node, exchange, "", "bergen", 3));
    warren_node_close(node);
}
END_TEST

START_TEST(an_exchange_is_bound_to_another_and_unbound) {
    warren_node *node = rig_node(_i, NULL);
    warren_exchange *topics = define(node, "topics", (warren_exchange_options){0});
    warren_exchange *sites =
        define(node, "sites", (warren_exchange_options){.type = "headers", .internal = true});
    warren_exchange *oslo = define(node, "oslo", (warren_exchange_options){.type = "fanout"});
    assert_ok(warren_exchange_bind(sites, topics, "reading.*", NULL, &error), &error);
    assert_ok(warren_exchange_bind(oslo, sites, NULL, parse(OSLO), &error), &error);
    warren_subscriber *subscriber = puller_on(node, oslo, "");
    ck_assert(!route(node, topics, "alarm.a", "oslo", 9) &&
              !route(node, topics, "reading.a", "bergen", 9));
    ck_assert(route(node, topics, "reading.a", "oslo", 1));
    numbers_expect(subscriber, 1, 1);
    assert_ok(warren_exchange_unbind(oslo, sites, NULL, parse(OSLO), &error), &error);
    ck_assert(!route(node, topics, "reading.a", "oslo", 9));
    assert_refused(warren_exchange_bind(oslo, foreign_exchange(node, "none"), "a", NULL, &error),
                   WARREN_NOT_FOUND, "none");
    warren_node_close(node);
}
END_TEST

START_TEST(a_pattern_for_a_headers_exchange_is_refused_everywhere) {
    warren_node *node = rig_node(_i, NULL);
    warren_exchange *const handles[] = {
        declared_exchange(node, "h", headers),
        foreign_exchange(node, "h"),
        define(node, "h", (warren_exchange_options){.type = "topic", .existing = true}),
    };
    warren_queue *queue = declared_queue(node, "q", (warren_queue_options){0}, NULL);
    warren_exchange *next = define(node, "next", (warren_exchange_options){.type = "fanout"});
    puller_on(node, next, "");
    for (size_t i = 0; i < LENGTH_OF(handles); i++) {
        static const char words[] = "with arguments instead of";
        const warren_subscriber_options options = {.exchange = handles[i]};
        assert_refused(try_puller(node, "site=oslo", options), WARREN_INVALID, words);
        assert_refused(
            try_puller(node, "site=oslo",
                       (warren_subscriber_options){.exchange = handles[i], .queue = queue}),
            WARREN_INVALID, words);
        assert_refused(warren_subscribe(puller_on(node, handles[i], NULL), "a.*", &error),
                       WARREN_INVALID, words);
        assert_refused(warren_queue_bind(queue, handles[i], "a", &error), WARREN_INVALID, words);
        assert_refused(warren_exchange_bind(next, handles[i], "a", NULL, &error), WARREN_INVALID,
                       words);
        assert_refused(warren_event_subscriber_open(warren_basic(node),
                                                    &(warren_event_filter){.type = "a"}, NULL,
                                                    &options, &error),
                       WARREN_INVALID, words);
        assert_refused(warren_queue_bind_with(queue, handles[i], NULL,
                                              parse("{\"x-site\": \"oslo\"}"), &error),
                       WARREN_INVALID, "all-with-x");
        assert_refused(warren_queue_bind_with(queue, handles[i], NULL,
                                              parse("{\"x-match\": \"all\", \"x-site\": 1}"),
                                              &error),
                       WARREN_INVALID, "all-with-x");
        ck_assert(!route(node, handles[i], "a", "oslo", 9));
    }
    warren_node_close(node);
}
END_TEST

START_TEST(everything_can_still_be_asked_of_a_headers_exchange) {
    warren_node *node = rig_node(_i, NULL);
    declared_exchange(node, "h", headers);
    warren_exchange *exchange = foreign_exchange(node, "h");
    warren_subscriber *const subscribers[] = {
        puller_on(node, exchange, ""),
        puller_on(node, exchange, "#"),
        warren_event_subscriber_open(warren_basic(node), NULL, NULL,
                                     &(warren_subscriber_options){.exchange = exchange}, &error),
    };
    assert_ok(subscribers[2], &error);
    ck_assert(route(node, exchange, "a", NULL, 1));
    for (size_t i = 0; i < LENGTH_OF(subscribers); i++)
        numbers_expect(subscribers[i], 1, 1);
    warren_node_close(node);
}
END_TEST

START_TEST(a_match_for_an_exchange_that_ignores_it_is_refused) {
    warren_node *node = rig_node(_i, NULL);
    const char *const types[] = {"fanout", "topic", "direct"};
    warren_queue *queue = declared_queue(node, "q", (warren_queue_options){0}, NULL);
    for (size_t i = 0; i < LENGTH_OF(types); i++) {
        static const char words[] = "only a headers exchange";
        warren_exchange *known =
            declared_exchange(node, types[i], (warren_exchange_options){.type = types[i]});
        warren_exchange *unknown = foreign_exchange(node, types[i]);
        assert_refused(warren_queue_bind_with(queue, known, "#", parse(OSLO), &error),
                       WARREN_INVALID, words);
        assert_refused(warren_queue_bind_with(queue, unknown, "#", parse(OSLO), &error),
                       WARREN_INVALID, words);
        assert_refused(
            warren_subscribe_with(puller_on(node, unknown, NULL), "", parse(BERGEN), &error),
            WARREN_INVALID, words);
        assert_refused(warren_queue_bind_with(queue, unknown, "a", parse(OSLO), &error),
                       WARREN_INVALID, "only one of them");
        ck_assert(!route(node, known, "", "oslo", 9) &&
                  !route(node, known, "warren-type-probe", NULL, 9));
    }
    assert_refused(
        warren_queue_bind_with(queue, NULL, "", parse("{\"x-match\": \"some\"}"), &error),
        WARREN_INVALID, "x-match must be");
    warren_node_close(node);
}
END_TEST

/* The exchange is auto-delete, so it would not outlast a probe that was removed too early. */
START_TEST(finding_out_the_type_leaves_nothing_behind) {
    warren_node *node = rig_node(_i, NULL);
    warren_queue *queue = declared_queue(node, "q", (warren_queue_options){0}, NULL);
    declared_exchange(node, "x", (warren_exchange_options){.auto_delete = true});
    warren_exchange *exchange = foreign_exchange(node, "x");
    assert_ok(
        warren_queue_bind_with(queue, exchange, "a.*", parse("{\"x-note\": [1.5, null]}"), &error),
        &error);
    ck_assert(route(node, exchange, "a.b", NULL, 1));
    assert_ok(warren_queue_unbind_with(queue, exchange, "a.*", parse("{\"x-note\": [1.5, null]}"),
                                       &error),
              &error);
    assert_refused(warren_exchange_declare(exchange, &error), WARREN_NOT_FOUND, "no exchange");
    warren_node_close(node);
}
END_TEST

START_TEST(a_match_on_a_foreign_exchange_does_not_disturb_the_consumer) {
    warren_node *node = rig_node(_i, NULL);
    declared_exchange(node, "h", headers);
    warren_exchange *exchange = foreign_exchange(node, "h");
    warren_queue *queue = queue_with(node, "q", (warren_queue_options){.auto_delete = true}, NULL);
    warren_subscriber *subscriber = numbers_puller(
        node, NULL,
        &(warren_subscriber_options){.queue = queue, .exchange = exchange, .prefetch = 1});
    numbers_publish(publisher_to(node, queue), NULL, 1, 2);
    warren_delivery *held = numbers_pull(subscriber, 1);
    assert_refused(warren_subscribe(subscriber, "a", &error), WARREN_INVALID, "with arguments");
    assert_ok(warren_subscribe_with(subscriber, NULL, parse(OSLO), &error), &error);
    ck_assert(route(node, exchange, "", "oslo", 3) && !route(node, exchange, "", "bergen", 9));
    warren_ack(held);
    numbers_expect(subscriber, 2, 3);
    warren_node_close(node);
}
END_TEST

START_TEST(a_node_that_starts_offline_checks_its_bindings_when_it_connects) {
    struct faults *faults = faults_open(_i);
    warren_node *owner = rig_node(_i, NULL);
    warren_exchange *exchange = declared_exchange(owner, "h", headers);
    faults_refuse(faults, true);
    warren_node *node =
        eager_node(faults_url(faults), &(warren_node_options){.start_offline = true});
    warren_subscriber *subscriber = puller_on(node, foreign_exchange(node, "h"), "site=oslo");
    assert_ok(warren_subscribe_with(subscriber, NULL, parse(BERGEN), &error), &error);
    warren_future *ready = warren_listener_ready(warren_subscriber_listener(subscriber), &error);
    faults_refuse(faults, false);
    assert_refused(warren_future_wait(ready, PATIENCE_MS, &error), WARREN_INVALID,
                   "with arguments");
    await_state(node, WARREN_NODE_CONNECTED);
    ck_assert(!route(owner, exchange, "", "oslo", 9) && route(owner, exchange, "", "bergen", 1));
    numbers_expect(subscriber, 1, 1);
    warren_future_release(ready);
    warren_node_close(node);
    warren_node_close(owner);
    faults_close(faults);
}
END_TEST

START_TEST(a_pattern_that_does_less_than_it_says_gets_a_warning) {
    warren_node *node = rig_node(ON_MEMORY, NULL);
    warren_exchange *direct = define(node, "d", (warren_exchange_options){.type = "direct"});
    warren_exchange *fanout = define(node, "f", (warren_exchange_options){.type = "fanout"});
    ck_assert(puller_on(node, direct, "a.b") && puller_on(node, direct, "a.*"));
    ck_assert(puller_on(node, fanout, "#") && puller_on(node, fanout, "a"));
    assert_ok(warren_subscribe_with(puller_on(node, define(node, "h", headers), NULL), NULL,
                                    parse("{\"a\": 1, \"x-b\": 2}"), &error),
              &error);
    assert_eventually(rig_logged("ignores the argument \"x-b\""));
    ck_assert_int_eq(rig_logged("has no wildcards"), 1);
    ck_assert_int_eq(rig_logged("ignores the pattern"), 1);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("binding");
    TCase *tests = test_case(suite, "binding");
    add_on_both_transports(tests, matches_with_the_same_key_come_and_go_separately);
    add_on_both_transports(tests, an_exchange_is_bound_to_another_and_unbound);
    add_on_both_transports(tests, a_pattern_for_a_headers_exchange_is_refused_everywhere);
    add_on_both_transports(tests, everything_can_still_be_asked_of_a_headers_exchange);
    add_on_both_transports(tests, a_match_for_an_exchange_that_ignores_it_is_refused);
    add_on_both_transports(tests, finding_out_the_type_leaves_nothing_behind);
    add_on_both_transports(tests, a_match_on_a_foreign_exchange_does_not_disturb_the_consumer);
    add_on_both_transports(tests, a_node_that_starts_offline_checks_its_bindings_when_it_connects);
    tcase_add_test(tests, a_pattern_that_does_less_than_it_says_gets_a_warning);
    return suite;
}
