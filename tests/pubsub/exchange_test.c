/* Exchanges and queues as objects, and endpoints that take them in place of names. */
#include "core/text.h"
#include "support/numbers.h"
#include "support/proxy.h"

static warren_queue *declared(warren_node *node, warren_queue_kind kind, const char *name,
                              warren_queue_options options) {
    warren_error error = {0};
    warren_queue *queue = warren_queue_open(node, kind, name, &options, &error);
    assert_ok(warren_queue_declare(queue, &error), &error);
    return queue;
}

static warren_queue *plain(warren_node *node, warren_queue_options options) {
    return declared(node, WARREN_PLAIN_QUEUE, "jobs", options);
}

static warren_publisher *publisher_to(warren_node *node, const warren_queue *queue) {
    return numbers_publisher(node, NULL, &(warren_publisher_options){.queue = queue});
}

static warren_subscriber *puller_of(warren_node *node, const warren_queue *queue) {
    return numbers_puller(node, NULL, &(warren_subscriber_options){.queue = queue});
}

static void assert_name(const char *name, const char *after_space) {
    char expected[NAME_SIZE];
    text_format(expected, sizeof expected, "%s%s", test_space(), after_space);
    ck_assert_str_eq(name, expected);
}

START_TEST(names_follow_the_wire_format) {
    warren_node *node = rig_node(ON_MEMORY, NULL);
    assert_name(warren_exchange_name(warren_exchange_open(node, WARREN_TOPIC_SPACE, NULL, NULL)),
                "");
    assert_name(warren_exchange_name(warren_exchange_open(node, WARREN_EVENT_SPACE, NULL, NULL)),
                ".events");
    assert_name(warren_exchange_name(warren_exchange_open(node, WARREN_POINT, NULL, NULL)),
                ".xp.data");
    assert_name(warren_queue_name(warren_queue_open(node, WARREN_PLAIN_QUEUE, "a", NULL, NULL)),
                ".q.a");
    assert_name(warren_queue_name(warren_queue_open(node, WARREN_EVENT_QUEUE, "a", NULL, NULL)),
                ".q.a");
    assert_name(warren_queue_name(warren_queue_open(node, WARREN_SERVICE_QUEUE, "a", NULL, NULL)),
                ".rpc.a");
    assert_name(warren_queue_name(warren_queue_open(node, WARREN_PROCESS_QUEUE, "a.1", NULL, NULL)),
                ".rpc.a.1");
    ck_assert_str_eq(
        warren_queue_name(warren_queue_open(node, WARREN_FOREIGN_QUEUE, "a", NULL, NULL)), "a");
    warren_node_close(node);
}
END_TEST

START_TEST(a_queue_is_bound_counted_purged_unbound_and_deleted) {
    warren_error error = {0};
    warren_queue_stats stats;
    uint64_t removed = 0;
    warren_node *node = rig_node(_i, NULL);
    warren_exchange *point = warren_exchange_open(node, WARREN_POINT, "sensors", &error);
    warren_queue *queue = plain(node, (warren_queue_options){0});
    assert_ok(warren_queue_bind(queue, point, "a.*", &error), &error);
    warren_publisher *publisher =
        numbers_publisher(node, "a.b", &(warren_publisher_options){.exchange = point});
    numbers_publish(publisher, NULL, 1, 3);
    assert_ok(warren_queue_get_stats(queue, &stats, &error), &error);
    ck_assert(stats.messages == 3 && stats.consumers == 0);
    assert_ok(warren_queue_purge(queue, &removed, &error), &error);
    ck_assert_uint_eq(removed, 3);
    numbers_publish(publisher, NULL, 4, 4);
    assert_ok(warren_queue_unbind(queue, point, "a.*", &error), &error);
    numbers_publish(publisher, NULL, 5, 5);
    assert_ok(warren_queue_delete(queue, &removed, &error), &error);
    ck_assert_uint_eq(removed, 1);
    ck_assert(!warren_queue_get_stats(queue, &stats, &error));
    assert_error(&error, WARREN_NOT_FOUND, "there is no queue \"");
    warren_queue_close(queue);
    warren_node_close(node);
}
END_TEST

START_TEST(a_conflict_names_the_setting_and_an_existing_queue_is_used_as_it_is) {
    warren_error error = {0};
    warren_node *node = rig_node(_i, NULL);
    warren_queue *queue = plain(node, (warren_queue_options){.max_messages = 5});
    const warren_queue_options other = {.max_messages = 6};
    ck_assert(!warren_queue_declare(
        warren_queue_open(node, WARREN_PLAIN_QUEUE, "jobs", &other, NULL), &error));
    assert_error(&error, WARREN_CONFLICT, "x-max-length");
    ck_assert_ptr_null(warren_subscriber_open(warren_basic(node), "a", numbers_count_in_order,
                                              &(warren_subscriber_options){.queue_name = "jobs"},
                                              &error));
    assert_error(&error, WARREN_CONFLICT, "x-max-length");

    warren_queue *foreign =
        declared(node, WARREN_FOREIGN_QUEUE, warren_queue_name(queue), (warren_queue_options){0});
    numbers_publish(publisher_to(node, foreign), NULL, 1, 2);
    numbers_expect(puller_of(node, plain(node, (warren_queue_options){.existing = true})), 1, 2);
    warren_node_close(node);
}
END_TEST

START_TEST(a_foreign_exchange_is_used_if_it_exists_and_never_made) {
    warren_error error = {0};
    warren_node *node = rig_node_at(test_admin_url(_i), NULL); /* amq.direct is in no space. */
    warren_exchange *direct =
        warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, "amq.direct", &error);
    warren_subscriber *subscriber =
        numbers_puller(node, test_space(), &(warren_subscriber_options){.exchange = direct});
    numbers_publish(
        numbers_publisher(node, test_space(), &(warren_publisher_options){.exchange = direct}),
        NULL, 1, 1);
    numbers_expect(subscriber, 1, 1);

    warren_exchange *ours = warren_exchange_open(node, WARREN_POINT, NULL, &error);
    warren_exchange *theirs =
        warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, warren_exchange_name(ours), &error);
    assert_ok(warren_exchange_declare(ours, &error) && warren_exchange_declare(theirs, &error) &&
                  warren_exchange_delete(ours, &error),
              &error);
    ck_assert_ptr_null(warren_publisher_open(
        warren_basic(node), "a", &(warren_publisher_options){.exchange = theirs}, &error));
    assert_error(&error, WARREN_NOT_FOUND, warren_exchange_name(ours));
    error.kind = WARREN_OK;
    ck_assert_ptr_null(warren_subscriber_open(
        warren_basic(node), "a", NULL, &(warren_subscriber_options){.exchange = theirs}, &error));
    assert_error(&error, WARREN_NOT_FOUND, warren_exchange_name(ours));
    warren_node_close(node);
}
END_TEST

START_TEST(a_length_limit_drops_the_oldest_or_refuses_the_newest) {
    warren_error error = {0};
    warren_node *node = rig_node(_i, NULL);
    warren_queue *dropping = plain(node, (warren_queue_options){.max_messages = 2});
    numbers_publish(publisher_to(node, dropping), NULL, 1, 5);
    numbers_expect(puller_of(node, dropping), 4, 5);

    warren_publisher *publisher = publisher_to(
        node, declared(node, WARREN_PLAIN_QUEUE, "strict",
                       (warren_queue_options){.max_bytes = 2, .refuse_when_full = true}));
    /* A quorum queue refuses only once it is past its limit. */
    numbers_publish(publisher, NULL, 1, test_defaults_to_quorum(_i) ? 3 : 2);
    warren_publish_json(publisher, NULL, json_integer(4), NULL, &error);
    ck_assert(!warren_publisher_flush(publisher, &error));
    assert_error(&error, WARREN_FULL, "queue is full");
    warren_node_close(node);
}
END_TEST

START_TEST(messages_and_queues_expire) {
    warren_node *node = rig_node(_i, NULL);
    numbers_publish(publisher_to(node, plain(node, (warren_queue_options){.message_ttl_ms = 20})),
                    NULL, 1, 1);
    assert_eventually(rig_queue_length(node, "q.jobs") == 0);
    warren_queue *brief =
        declared(node, WARREN_PLAIN_QUEUE, "brief", (warren_queue_options){.expires_ms = 50});
    /* Unlike a look at its length, a purge does not count as a use. */
    assert_eventually(!warren_queue_purge(brief, NULL, NULL));
    warren_node_close(node);
}
END_TEST

START_TEST(a_single_active_consumer_hands_over_when_it_leaves) {
    warren_node *node = rig_node(_i, NULL);
    warren_queue *queue = plain(node, (warren_queue_options){.single_active_consumer = true});
    warren_subscriber *first = puller_of(node, queue);
    warren_subscriber *second = puller_of(node, queue);
    warren_publisher *publisher = publisher_to(node, queue);
    numbers_publish(publisher, NULL, 1, 6);
    numbers_expect(first, 1, 6);
    warren_subscriber_close(first);
    numbers_publish(publisher, NULL, 7, 8);
    numbers_expect(second, 7, 8);
    warren_node_close(node);
}
END_TEST

static void echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_from_body(warren_request_message(request)));
}

START_TEST(rpc_takes_a_queue_in_place_of_a_name_and_outlives_the_handle) {
    static const warren_operation operations[] = {{.name = "echo", .handler = echo}, {0}};
    warren_error error = {0};
    warren_node *node = rig_node(_i, NULL);
    warren_process *process = rig_process(node, "a");
    warren_queue *queue = warren_queue_open(node, WARREN_SERVICE_QUEUE, "calc",
                                            &(warren_queue_options){.quorum = true}, &error);
    warren_rpc_server_open(process, NULL, operations, &(warren_rpc_server_options){.queue = queue},
                           &error);
    warren_rpc_client *clients[] = {
        warren_rpc_client_open(process, NULL, &(warren_rpc_client_options){.queue = queue}, &error),
        rig_client(process, "calc"),
    };
    warren_queue_close(queue);
    for (int i = 0; i < 2; i++) {
        json_t *result = warren_call_json(clients[i], "echo", json_integer(i + 1), NULL, &error);
        assert_ok(json_integer_value(result) == i + 1, &error);
        json_decref(result);
    }
    warren_node_close(node);
}
END_TEST

START_TEST(refuses_settings_that_do_not_go_together) {
    static const struct {
        warren_queue_options options;
        const char *words;
    } cases[] = {
        {{.retained = true, .quorum = true}, "takes only"},
        {{.max_age_seconds = 1}, "max_age_seconds"},
        {{.refuse_when_full = true}, "needs max_messages"},
        {{.max_bytes = (uint64_t)-1}, "negative"},
        {{.reserved = {1}}, "does not have"},
    };
    warren_error error = {0};
    warren_node *node = rig_node(ON_MEMORY, NULL);
    ck_assert_ptr_null(
        warren_queue_open(node, WARREN_PLAIN_QUEUE, "a", &cases[_i].options, &error));
    assert_error(&error, WARREN_INVALID, cases[_i].words);
    warren_node_close(node);
}
END_TEST

static bool is_routed(warren_publisher *publisher, const char *topic) {
    return warren_publish(publisher, topic, NULL, NULL, NULL) &&
           warren_publisher_flush(publisher, NULL);
}

START_TEST(what_a_handle_declared_is_restored_after_a_reconnect) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *node = rig_node_at(proxy_url(proxy), NULL);
    const warren_queue_options limited = {.max_messages = 5};
    warren_queue_close(plain(node, limited));
    warren_queue *queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, "jobs", &limited, NULL);
    /* Unbinding only looks for the queue, which must not stand in for declaring it. */
    ck_assert(warren_queue_unbind(queue, NULL, "never", NULL) &&
              warren_queue_declare(queue, NULL) && warren_queue_bind(queue, NULL, "undone", NULL) &&
              warren_queue_bind(queue, NULL, "kept", NULL) &&
              warren_queue_unbind(queue, NULL, "undone", NULL));
    warren_node *other = rig_node(ON_RABBITMQ, NULL);
    warren_publisher *publisher =
        numbers_publisher(other, NULL, &(warren_publisher_options){.report_unroutable = true});
    ck_assert(
        warren_queue_delete(plain(other, (warren_queue_options){.existing = true}), NULL, NULL));
    ck_assert(!is_routed(publisher, "kept"));
    proxy_cut(proxy);
    assert_eventually(is_routed(publisher, "kept"));
    ck_assert(!is_routed(publisher, "undone"));
    plain(other, (warren_queue_options){.max_messages = 5});
    warren_node_close(other);
    warren_node_close(node);
    proxy_close(proxy);
}
END_TEST

START_TEST(a_name_with_a_line_break_is_refused) {
    warren_error error = {0};
    warren_node *node = rig_node(ON_MEMORY, NULL);
    ck_assert_ptr_null(warren_queue_open(node, WARREN_PLAIN_QUEUE, "jobs\n", NULL, &error));
    assert_error(&error, WARREN_INVALID, "jobs\\x0a\" holds a line break");
    ck_assert_ptr_null(warren_exchange_open(node, WARREN_POINT, "data\r", &error));
    assert_error(&error, WARREN_INVALID, "data\\x0d\" holds a line break");
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("exchange");
    TCase *tests = test_case(suite, "objects");
    tcase_add_test(tests, names_follow_the_wire_format);
    add_on_both_transports(tests, a_queue_is_bound_counted_purged_unbound_and_deleted);
    add_on_both_transports(tests,
                           a_conflict_names_the_setting_and_an_existing_queue_is_used_as_it_is);
    add_on_both_transports(tests, a_foreign_exchange_is_used_if_it_exists_and_never_made);
    add_on_both_transports(tests, rpc_takes_a_queue_in_place_of_a_name_and_outlives_the_handle);
    tcase_add_test(tests, what_a_handle_declared_is_restored_after_a_reconnect);
    tests = test_case(suite, "settings");
    add_on_both_transports(tests, a_length_limit_drops_the_oldest_or_refuses_the_newest);
    add_on_both_transports(tests, messages_and_queues_expire);
    add_on_both_transports(tests, a_single_active_consumer_hands_over_when_it_leaves);
    tcase_add_loop_test(tests, refuses_settings_that_do_not_go_together, 0, 5);
    tcase_add_test(tests, a_name_with_a_line_break_is_refused);
    return suite;
}
