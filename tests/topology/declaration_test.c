/* Queues and exchanges under whole names, with any settings. */
#include "core/container.h"
#include "support/broker.h"
#include "topology/handles.h"

START_TEST(either_end_can_start_first_on_a_defined_exchange) {
    warren_node *first = rig_node(_i, NULL);
    warren_node *second = rig_node(_i, NULL);
    const warren_exchange_options direct = {.type = "direct", .transient = true};
    warren_subscriber *subscriber = puller_on(first, define(first, "a", direct), "red");
    warren_publisher *publisher = publisher_on(second, define(second, "a", direct));
    numbers_publish(publisher, "blue", 7, 7);
    numbers_publish(publisher, "red", 1, 1);
    numbers_expect(subscriber, 1, 1);

    const warren_exchange_options fanout = {.type = "fanout"};
    publisher = publisher_on(second, define(second, "b", fanout));
    subscriber = puller_on(first, define(first, "b", fanout), "");
    numbers_publish(publisher, "anything", 2, 2);
    numbers_expect(subscriber, 2, 2);
    warren_node_close(first);
    warren_node_close(second);
}
END_TEST

START_TEST(each_setting_of_an_exchange_reaches_the_broker) {
    warren_node *node = rig_node(_i, NULL);
    json_t *arguments = json_pack("{s:s}", "alternate-exchange", whole("unrouted"));
    const struct {
        warren_exchange_options options;
        const char *name;
    } others[] = {
        {{.type = "headers"}, "'type'"},
        {{.transient = true}, "'durable'"},
        {{.auto_delete = true}, "'auto_delete'"},
        {{.internal = true}, "'internal'"},
        {{.arguments = arguments}, "'alternate-exchange'"},
    };
    declared_exchange(node, "plain", (warren_exchange_options){0});
    for (size_t i = 0; i < LENGTH_OF(others); i++)
        assert_refused(warren_exchange_declare(define(node, "plain", others[i].options), &error),
                       WARREN_CONFLICT, others[i].name);

    /* Endpoints outlive both the handle and the caller's arguments. */
    warren_exchange *first =
        define(node, "main", (warren_exchange_options){.arguments = arguments});
    json_object_clear(arguments);
    json_decref(arguments);
    warren_publisher *publisher = publisher_on(node, first);
    warren_subscriber *subscriber = puller_on(node, first, NULL);
    warren_exchange_close(first);
    warren_subscriber *rest =
        puller_on(node, define(node, "unrouted", (warren_exchange_options){0}), "#");
    assert_ok(warren_subscribe(subscriber, "a", &error), &error);
    numbers_publish(publisher, "a", 1, 1);
    numbers_publish(publisher, "b", 2, 2);
    numbers_expect(subscriber, 1, 1);
    numbers_expect(rest, 2, 2);
    warren_node_close(node);
}
END_TEST

START_TEST(create_with_existing_uses_what_is_there_and_creates_what_is_not) {
    warren_node *node = rig_node(_i, NULL);
    const warren_queue_options limited = {.existing = true, .max_messages = 5};
    const warren_exchange_options fanout = {.existing = true, .type = "fanout"};
    declared_queue(node, "there", (warren_queue_options){.max_messages = 9}, NULL);
    declared_exchange(node, "there", (warren_exchange_options){.type = "direct"});

    const char *const names[] = {"there", "by-call", "by-subscriber", "by-publisher"};
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        warren_queue *queue = queue_with(node, names[i], limited, NULL);
        warren_exchange *exchange = define(node, names[i], fanout);
        if (i < 2)
            assert_ok(warren_queue_declare(queue, &error) &&
                          warren_exchange_declare(exchange, &error),
                      &error);
        if (i == 0 || i == 2)
            numbers_puller(node, "",
                           &(warren_subscriber_options){.queue = queue, .exchange = exchange});
        if (i == 0 || i == 3)
            ck_assert(publisher_to(node, queue) && publisher_on(node, exchange));
        ck_assert(queue_exists(queue));
        assert_ok(warren_exchange_declare(foreign_exchange(node, names[i]), &error), &error);
        declared_queue(node, names[i], (warren_queue_options){.max_messages = i ? 5 : 9}, NULL);
        declared_exchange(node, names[i],
                          (warren_exchange_options){.type = i ? "fanout" : "direct"});
    }
    assert_refused(
        warren_queue_declare(queue_with(node, "bad", limited, "{\"x-expires\": -1}"), &error),
        WARREN_CONFLICT, "x-expires");
    warren_node_close(node);
}
END_TEST

START_TEST(a_publisher_that_started_offline_creates_what_is_missing) {
    struct faults *faults = faults_open(_i);
    warren_node *other = rig_node(_i, NULL);
    faults_refuse(faults, true);
    warren_node *node =
        eager_node(faults_url(faults), &(warren_node_options){.start_offline = true});
    warren_publisher *publisher =
        publisher_to(node, queue_with(node, "q", (warren_queue_options){.existing = true}, NULL));
    faults_refuse(faults, false);
    numbers_publish(publisher, NULL, 1, 2);
    numbers_expect(puller_of(other, foreign_queue(other, "q")), 1, 2);
    warren_node_close(node);
    warren_node_close(other);
    faults_close(faults);
}
END_TEST

START_TEST(a_foreign_queue_gets_only_the_arguments_that_were_asked_for) {
    warren_node *node = rig_node(_i, NULL);
    declared_queue(node, "quorum", (warren_queue_options){.quorum = true}, NULL);
    declared_queue(node, "quorum", (warren_queue_options){0}, "{\"x-queue-type\": \"quorum\"}");
    declared_queue(node, "stream", (warren_queue_options){.retained = true, .max_bytes = 100000},
                   NULL);
    declared_queue(node, "stream", (warren_queue_options){0},
                   "{\"x-queue-type\": \"stream\", \"x-max-length-bytes\": 100000}");
    assert_refused(
        warren_queue_declare(queue_with(node, "quorum", (warren_queue_options){.quorum = true},
                                        "{\"x-delivery-limit\": 2147483647}"),
                             &error),
        WARREN_CONFLICT, "x-delivery-limit");
    warren_node_close(node);
}
END_TEST

START_TEST(a_stream_that_is_named_in_the_arguments_is_read_as_one) {
    warren_node *node = rig_node(_i, NULL);
    warren_queue *queue =
        queue_with(node, "s", (warren_queue_options){0}, "{\"x-queue-type\": \"stream\"}");
    warren_subscriber *reader = puller_of(node, queue);
    warren_publisher *publisher = publisher_to(node, queue);
    numbers_publish(publisher, NULL, 1, 2);
    ck_assert(!warren_requeue(numbers_pull(reader, 1))); /* That would close the connection. */
    numbers_expect(reader, 2, 2);
    ck_assert_uint_eq(warren_node_get_stats(node).connections, 1);
    warren_node_close(node);
}
END_TEST

START_TEST(a_priority_queue_is_classic_whatever_the_default_type) {
    warren_node *node = rig_node(_i, NULL);
    warren_queue *queue =
        declared_queue(node, "q", (warren_queue_options){.max_priority = 5}, NULL);
    declared_queue(node, "q", (warren_queue_options){0}, "{\"x-max-priority\": 5}");
    warren_publisher *publisher = publisher_to(node, queue);
    for (long number = 3; number >= 1; number--) {
        warren_message *message = warren_message_from_json(json_integer(number));
        warren_message_set_property_integer(message, WARREN_PROPERTY_PRIORITY, 4 - number);
        assert_ok(warren_publish(publisher, NULL, message, NULL, &error), &error);
    }
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    numbers_expect(puller_of(node, queue), 1, 3);
    puller_of(node, queue_with(node, "new",
                               (warren_queue_options){.max_priority = 5, .existing = true}, NULL));
    warren_node_close(node);
}
END_TEST

START_TEST(settings_that_contradict_each_other_are_refused_by_name) {
    warren_node *node = rig_node(ON_MEMORY, NULL);
    static const struct {
        warren_queue_options options;
        const char *arguments;
        const char *words;
    } cases[] = {
        {{.quorum = true}, CLASSIC, "x-queue-type contradicts the option quorum"},
        {{.max_priority = 3}, "{\"x-max-priority\": 4}", "the option max_priority"},
        {{.single_active_consumer = true},
         "{\"x-single-active-consumer\": false}",
         "the option single_active_consumer"},
        {{.auto_delete = true}, "{\"x-queue-type\": \"quorum\"}", "auto_delete is for a classic"},
        {{.retained = true, .exclusive = true}, NULL, "exclusive is for a classic"},
        {{.quorum = true}, "{\"x-max-priority\": 4}", "x-max-priority is for a classic"},
        {{.max_priority = 256}, NULL, "max_priority"},
        {{0}, "[1]", "JSON object"},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++)
        assert_refused(queue_with(node, "q", cases[i].options, cases[i].arguments), WARREN_INVALID,
                       cases[i].words);
    declared_queue(node, "q", (warren_queue_options){.max_priority = 4}, "{\"x-max-priority\": 4}");
    warren_queue *limited = queue_with(node, "limited", (warren_queue_options){.quorum = true},
                                       "{\"x-delivery-limit\": 3}");
    assert_refused(
        try_puller(node, NULL,
                   (warren_subscriber_options){.queue = limited, .dispatch.delivery_limit = 4}),
        WARREN_INVALID, "x-delivery-limit");
    assert_refused(
        warren_exchange_define(node, "x", &(warren_exchange_options){.type = "fan-out"}, &error),
        WARREN_INVALID, "unknown exchange type 'fan-out'");
    warren_exchange *internal = define(node, "x", (warren_exchange_options){.internal = true});
    assert_refused(warren_publisher_open(warren_basic(node), "a",
                                         &(warren_publisher_options){.exchange = internal}, &error),
                   WARREN_INVALID, "internal exchange");
    warren_node_close(node);
}
END_TEST

START_TEST(the_default_exchange_routes_by_name_and_has_no_bindings) {
    warren_node *node = rig_node(_i, NULL);
    warren_exchange *exchange = warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, "", &error);
    warren_exchange *other = define(node, "x", (warren_exchange_options){0});
    warren_queue *queue = declared_queue(node, "q", (warren_queue_options){0}, NULL);
    assert_ok(warren_exchange_declare(exchange, &error), &error);
    numbers_publish(publisher_on(node, exchange), warren_queue_name(queue), 1, 2);
    numbers_expect(puller_of(node, queue), 1, 2);
    assert_refused(warren_queue_bind(queue, exchange, "a", &error), WARREN_INVALID,
                   "default exchange");
    assert_refused(warren_exchange_bind(exchange, other, "a", NULL, &error), WARREN_INVALID,
                   "default exchange");
    assert_refused(warren_exchange_bind(other, exchange, "a", NULL, &error), WARREN_INVALID,
                   "default exchange");
    assert_refused(warren_exchange_delete(exchange, &error), WARREN_INVALID, "default exchange");
    assert_refused(warren_exchange_define(node, "", NULL, &error), WARREN_INVALID,
                   "default exchange");
    warren_node_close(node);
}
END_TEST

START_TEST(the_brokers_own_names_can_be_used_but_not_created) {
    warren_node *node = rig_node_at(test_admin_url(_i), NULL);
    warren_exchange *direct = warren_exchange_define(
        node, "amq.direct", &(warren_exchange_options){.type = "direct"}, &error);
    warren_subscriber *subscriber = puller_on(node, direct, test_space());
    ck_assert(route(node, direct, test_space(), NULL, 1));
    numbers_expect(subscriber, 1, 1);
    assert_refused(
        warren_exchange_declare(warren_exchange_define(node, "amq.mine", NULL, &error), &error),
        WARREN_DENIED, "amq.");
    assert_refused(
        warren_queue_declare(warren_queue_open(node, WARREN_FOREIGN_QUEUE, "amq.mine",
                                               &(warren_queue_options){.create = true}, &error),
                             &error),
        WARREN_DENIED, "amq.");
    warren_node_close(node);
}
END_TEST

/* The broker cuts the text of an error at 255 bytes, which must not hide a missing queue. With such
 * a name, any error makes RabbitMQ 4 close the connection. */
START_TEST(a_name_may_have_255_bytes_of_any_script) {
    warren_node *node = rig_node(_i, NULL);
    char name[NAME_SIZE] = "Tromsø 東京 ";
    const size_t length = WARREN_NAME_MAX - strlen(whole(""));
    memset(name + strlen(name), 'n', length - strlen(name));
    warren_exchange *exchange = define(node, name, (warren_exchange_options){.existing = true});
    warren_queue *queue = queue_with(node, name, (warren_queue_options){.existing = true}, CLASSIC);
    ck_assert_uint_eq(strlen(warren_queue_name(queue)), WARREN_NAME_MAX);
    warren_subscriber *subscriber =
        numbers_puller(node, "ø.*",
                       &(warren_subscriber_options){
                           .queue = queue, .exchange = exchange, .dispatch.max_bytes = 1000});
    ck_assert(route(node, exchange, "ø.京", NULL, 1));
    ck_assert(warren_reject(numbers_pull(subscriber, 1), "no good"));
    warren_queue *dead = warren_queue_open(node, WARREN_DEAD_QUEUE, whole(name), NULL, &error);
    assert_eventually(queue_exists(dead) && stats_of(dead).messages == 1);
    ck_assert_uint_eq(warren_node_get_stats(node).connections, 1);
    char too_long[NAME_SIZE + 1] = {0};
    memset(too_long, 'n', NAME_SIZE);
    assert_refused(warren_exchange_define(node, too_long, NULL, &error), WARREN_TOO_LARGE,
                   "exchange name");
    assert_refused(warren_exchange_define(node, "a\nb", NULL, &error), WARREN_INVALID,
                   "exchange name");
    warren_node_close(node);
}
END_TEST

/* Where the default type is quorum, the question of the queue's type is answered by an error. */
START_TEST(a_question_that_closes_the_connection_is_asked_once) {
    warren_node *node = eager_node(test_url(_i), NULL);
    char name[NAME_SIZE] = "";
    for (int i = 0; i < 60; i++)
        memcpy(name + strlen(name), "京", sizeof "京");
    warren_queue *queue = plain_queue(node, name, NULL);
    warren_subscriber *subscriber = puller_of(node, queue);
    numbers_publish(publisher_to(node, queue), NULL, 1, 2);
    numbers_expect(subscriber, 1, 2);
    puller_of(node, queue);
    ck_assert_uint_le(warren_node_get_stats(node).connections, 2);
    warren_node_close(node);
}
END_TEST

/* RabbitMQ 3 closes the connection over it. */
START_TEST(an_unknown_exchange_type_fails_and_costs_one_connection_at_most) {
    warren_node *node = eager_node(test_url(_i), NULL);
    const warren_exchange_options options = {.type = "x-no-such-plugin"};
    warren_subscriber *bystander =
        puller_of(node, declared_queue(node, "q", (warren_queue_options){0}, NULL));
    warren_exchange *exchange = define(node, "x", options);
    assert_refused(warren_exchange_declare(exchange, &error), WARREN_CONFLICT, "x-no-such-plugin");
    await_state(node, WARREN_NODE_CONNECTED);
    assert_refused(warren_exchange_declare(exchange, &error), WARREN_CONFLICT, "x-no-such-plugin");
    assert_refused(try_puller(node, "a", (warren_subscriber_options){.exchange = exchange}),
                   WARREN_CONFLICT, "x-no-such-plugin");
    numbers_publish(publisher_to(node, foreign_queue(node, "q")), NULL, 1, 1);
    numbers_expect(bystander, 1, 1);
    ck_assert_uint_le(warren_node_get_stats(node).connections, 2);
    warren_node_close(node);
}
END_TEST

START_TEST(an_unknown_type_is_not_restored_in_a_loop) {
    struct faults *faults = faults_open(_i);
    warren_node *other = rig_node(_i, NULL);
    faults_refuse(faults, true);
    warren_node *node =
        eager_node(faults_url(faults), &(warren_node_options){.start_offline = true});
    warren_exchange *exchange =
        define(node, "x", (warren_exchange_options){.type = "x-none", .existing = true});
    warren_subscriber *subscriber = puller_on(node, exchange, "a");
    warren_future *ready = warren_listener_ready(warren_subscriber_listener(subscriber), &error);
    faults_refuse(faults, false);
    assert_refused(warren_future_wait(ready, PATIENCE_MS, &error), WARREN_CONFLICT, "x-none");
    assert_eventually(rig_logged("was not restored") >= 4);
    ck_assert_uint_le(warren_node_get_stats(node).connections, 2);
    warren_future_release(ready);
    warren_node_close(node);
    warren_node_close(other);
    faults_close(faults);
}
END_TEST

START_TEST(a_transient_queue_that_the_broker_denies_fails_clearly) {
    warren_node *node = eager_node(test_url(ON_RABBITMQ), NULL);
    warren_queue *queue = queue_with(node, "q", (warren_queue_options){.transient = true}, NULL);
    assert_refused(try_puller(node, NULL, (warren_subscriber_options){.queue = queue}),
                   WARREN_CONFLICT, "durable or exclusive");
    assert_refused(warren_queue_declare(queue, &error), WARREN_CONFLICT, "durable or exclusive");
    declared_queue(node, "q", (warren_queue_options){.exclusive = true}, NULL);
    ck_assert_uint_eq(warren_node_get_stats(node).connections, 2);
    warren_node_close(node);
}
END_TEST

/* RabbitMQ 4 cannot send that refusal, and closes the connection. */
START_TEST(a_refusal_of_a_long_name_costs_one_connection_at_most) {
    char name[NAME_SIZE] = "";
    for (size_t length = 0; length < 220; length += strlen("é"))
        text_format(name + length, sizeof name - length, "é");
    warren_node *node = eager_node(test_url(_i), NULL);
    warren_queue *queue = foreign_queue(node, name);
    for (int i = 0; i < 3; i++) {
        ck_assert(!warren_queue_declare(queue, &error));
        ck_assert_msg(error.kind == WARREN_NOT_FOUND || strstr(error.message, "not ASCII"), "%s",
                      error.message);
    }
    ck_assert_uint_le(warren_node_get_stats(node).connections, 2);
    declared_queue(node, name, (warren_queue_options){0}, CLASSIC);
    const warren_subscriber_options options = {.exchange = foreign_exchange(node, name)};
    ck_assert(!try_puller(node, "a", options));
    ck_assert_msg(error.kind == WARREN_NOT_FOUND || strstr(error.message, "not ASCII"), "%s",
                  error.message);
    ck_assert_uint_le(warren_node_get_stats(node).connections, 3);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("declaration");
    TCase *tests = test_case(suite, "declaration");
    add_on_both_transports(tests, either_end_can_start_first_on_a_defined_exchange);
    add_on_both_transports(tests, each_setting_of_an_exchange_reaches_the_broker);
    add_on_both_transports(tests, create_with_existing_uses_what_is_there_and_creates_what_is_not);
    add_on_both_transports(tests, a_publisher_that_started_offline_creates_what_is_missing);
    add_on_both_transports(tests, a_foreign_queue_gets_only_the_arguments_that_were_asked_for);
    add_on_both_transports(tests, a_stream_that_is_named_in_the_arguments_is_read_as_one);
    add_on_both_transports(tests, a_priority_queue_is_classic_whatever_the_default_type);
    tcase_add_test(tests, settings_that_contradict_each_other_are_refused_by_name);
    add_on_both_transports(tests, the_default_exchange_routes_by_name_and_has_no_bindings);
    add_on_both_transports(tests, the_brokers_own_names_can_be_used_but_not_created);
    add_on_both_transports(tests, a_name_may_have_255_bytes_of_any_script);
    add_on_both_transports(tests, a_question_that_closes_the_connection_is_asked_once);
    add_on_both_transports(tests, a_refusal_of_a_long_name_costs_one_connection_at_most);
    add_on_both_transports(tests, an_unknown_exchange_type_fails_and_costs_one_connection_at_most);
    add_on_both_transports(tests, an_unknown_type_is_not_restored_in_a_loop);
    if (test_runs_if(test_is_production() && broker_is_at_least(NULL, 4, 0),
                     "a denied transient queue", "needs the production pass on RabbitMQ 4"))
        tcase_add_test(tests, a_transient_queue_that_the_broker_denies_fails_clearly);
    return suite;
}
