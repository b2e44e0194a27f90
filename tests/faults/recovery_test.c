/* What comes back after a lost connection or a deleted queue. `node` connects through the proxy;
 * `bystander` is straight on the broker. Each test runs with one connection and with two. */
#include "support/numbers.h"
#include "support/outage.h"
#include "support/shortcuts.h"

static struct proxy *proxy;
static warren_node *node, *bystander;
static const warren_subscriber_options shared = {.queue_name = "work"};
static const warren_operation keeping[] = {{.name = "ask", .handler = keep_request}, {0}};
static const warren_operation agreeing[] = {{.name = "ask", .handler = agree}, {0}};

static void open_nodes(bool separate_publishing) {
    proxy = proxy_open(test_url(ON_RABBITMQ));
    node = eager_node(proxy_url(proxy),
                      &(warren_node_options){.separate_publishing = separate_publishing});
    bystander = rig_node(ON_RABBITMQ, NULL);
}

static void close_nodes(void) {
    warren_node_close(node);
    warren_node_close(bystander);
    proxy_close(proxy);
}

static void interrupt(void) {
    outage_begin(proxy, node);
    outage_finish(proxy, node);
}

static void expect_nothing(warren_subscriber *subscriber) {
    ck_assert_ptr_null(warren_pull(subscriber, GLANCE_MS, NULL));
}

static void delete_all(warren_queue *queue) {
    warren_error error = {0};
    warren_exchange *space = warren_exchange_open(bystander, WARREN_TOPIC_SPACE, NULL, &error);
    assert_ok(warren_queue_delete(queue, NULL, &error) && warren_exchange_delete(space, &error),
              &error);
}

START_TEST(exchanges_queues_bindings_and_consumers_come_back_once) {
    open_nodes(_i);
    warren_error error = {0};
    warren_subscriber *sharer = numbers_puller(node, "kept", &shared);
    warren_subscriber *loner = numbers_puller(node, "dropped", NULL);
    assert_ok(warren_subscribe(loner, "kept", &error) &&
                  warren_unsubscribe(loner, "dropped", &error),
              &error);
    warren_publisher *publisher = numbers_publisher(node, "kept", NULL);
    warren_queue *queue = plain_queue(bystander, "work", NULL);
    for (long round = 1; round <= 3; round++) {
        outage_begin(proxy, node);
        delete_all(queue);
        ck_assert(warren_publish_json(publisher, "dropped", json_integer(0), NULL, &error));
        ck_assert(warren_publish_json(publisher, NULL, json_integer(round), NULL, &error));
        outage_finish(proxy, node);
        assert_ok(warren_publisher_flush(publisher, &error), &error);
        numbers_expect(sharer, round, round);
        numbers_expect(loner, round, round);
        ck_assert_uint_eq(stats_of(queue).consumers, 1);
    }
    expect_nothing(sharer);
    expect_nothing(loner);
}

START_TEST(what_a_handle_bound_is_back_before_anything_is_sent) {
    open_nodes(_i);
    warren_error error = {0};
    warren_queue *own = plain_queue(node, "work", NULL);
    assert_ok(warren_queue_declare(own, &error) && warren_queue_bind(own, NULL, "kept", &error),
              &error);
    warren_publisher *publisher = numbers_publisher(node, "kept", NULL);
    outage_begin(proxy, node);
    delete_all(plain_queue(bystander, "work", NULL));
    ck_assert(warren_publish_json(publisher, NULL, json_integer(1), NULL, &error));
    outage_finish(proxy, node);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    ck_assert_uint_eq(stats_of(own).messages, 1);
}

START_TEST(a_queue_that_cannot_be_restored_is_reported_and_tried_again) {
    open_nodes(_i);
    warren_error error = {0};
    assert_ok(warren_queue_declare(plain_queue(node, "work", NULL), &error), &error);
    outage_begin(proxy, node);
    warren_queue *rival =
        plain_queue(bystander, "work", &(warren_queue_options){.max_messages = 1});
    assert_ok(warren_queue_delete(rival, NULL, &error) && warren_queue_declare(rival, &error),
              &error);
    outage_finish(proxy, node);
    assert_eventually(rig_logged("was not restored"));
    assert_ok(warren_queue_delete(rival, NULL, &error), &error);
    assert_eventually(rig_queue_length(bystander, "q.work") == 0);
}

START_TEST(the_prefetch_comes_back) {
    open_nodes(_i);
    warren_subscriber *subscriber = numbers_puller(
        node, "n", &(warren_subscriber_options){.queue_name = "work", .prefetch = 3});
    warren_queue *queue = plain_queue(bystander, "work", NULL);
    interrupt();
    assert_eventually(stats_of(queue).consumers == 1);
    numbers_publish(numbers_publisher(bystander, "n", NULL), NULL, 1, 10);
    warren_delivery *held[3];
    for (long i = 0; i < 3; i++)
        held[i] = numbers_pull(subscriber, i + 1);
    expect_nothing(subscriber);
    ck_assert_uint_eq(stats_of(queue).messages, 7);
    for (long i = 0; i < 3; i++)
        warren_ack(held[i]);
    numbers_expect(subscriber, 4, 10);
}

START_TEST(a_pause_outlasts_a_reconnect_and_a_resume_may_come_during_one) {
    open_nodes(_i);
    warren_subscriber *subscriber = numbers_puller(node, "n", &shared);
    warren_queue *queue = plain_queue(bystander, "work", NULL);
    warren_listener_pause(warren_subscriber_listener(subscriber));
    interrupt();
    assert_eventually(stats_of(queue).consumers == 0);
    numbers_publish(numbers_publisher(node, "n", NULL), NULL, 1, 5);
    expect_nothing(subscriber);
    ck_assert_uint_eq(stats_of(queue).messages, 5);

    outage_begin(proxy, node);
    warren_listener_resume(warren_subscriber_listener(subscriber));
    outage_finish(proxy, node);
    numbers_expect(subscriber, 1, 5);
}

START_TEST(a_stream_reader_keeps_its_offset) {
    open_nodes(_i);
    warren_error error = {0};
    warren_subscriber *reader = warren_stream_subscriber_open(
        warren_basic(node), "tape", NULL,
        &(warren_stream_subscriber_options){.from = WARREN_FROM_FIRST}, &error);
    warren_publisher *writer =
        warren_stream_publisher_open(warren_basic(bystander), "tape", NULL, &error);
    assert_ok(reader && writer, &error);
    for (long number = 1; number <= 6; number++) {
        ck_assert(warren_stream_send_json(writer, json_integer(number), NULL, &error));
        if (number % 3 == 0) {
            numbers_expect(reader, number - 2, number);
            interrupt();
        }
    }
    expect_nothing(reader);
}

START_TEST(unconfirmed_messages_are_sent_again_in_order) {
    open_nodes(_i);
    warren_subscriber *subscriber = numbers_puller(bystander, "n", NULL);
    warren_publisher *publisher = numbers_publisher(node, "n", NULL);
    numbers_publish(publisher, NULL, 1, 1);
    proxy_stall(proxy, PROXY_TO_BROKER);
    warren_error error = {0};
    for (long number = 2; number <= 100; number++)
        ck_assert(warren_publish_json(publisher, NULL, json_integer(number), NULL, &error));
    numbers_expect(subscriber, 1, 1);
    expect_nothing(subscriber);
    interrupt();
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    numbers_expect(subscriber, 2, 100);
}

/* Only the first answer is true, so a request that is sent again cannot stand in for it. */
static void answer_in_an_outage(warren_request *request, void *answered) {
    const bool is_first = tally_count(answered) == 0;
    if (is_first)
        outage_begin(proxy, node);
    warren_reply_json(request, json_boolean(is_first));
    tally_add(answered);
}

START_TEST(a_refusal_of_a_message_that_was_sent_again_does_not_deny_its_first_try) {
    open_nodes(_i);
    warren_subscriber *subscriber = numbers_puller(bystander, "n", NULL);
    warren_publisher *publisher =
        numbers_publisher(node, "n", &(warren_publisher_options){.report_unroutable = true});
    numbers_publish(publisher, NULL, 1, 1);
    proxy_stall(proxy, PROXY_TO_CLIENT);
    warren_error error = {0};
    ck_assert(warren_publish_json(publisher, NULL, json_integer(2), NULL, &error));
    numbers_expect(subscriber, 1, 2);
    warren_subscriber_close(subscriber);
    interrupt();
    ck_assert(!warren_publisher_flush(publisher, &error));
    assert_error(&error, WARREN_UNCERTAIN, "no queue takes");
}

START_TEST(a_reply_that_comes_during_the_callers_outage_is_kept_for_it) {
    static const warren_operation operations[] = {{.name = "ask", .handler = answer_in_an_outage},
                                                  {0}};
    static struct tally answered;
    open_nodes(_i);
    rig_server(warren_basic(bystander), "oracle", operations, &answered);
    struct outcome outcome = {0};
    call_into(rig_client(warren_basic(node), "oracle"), "ask", &outcome);
    tally_await(&answered, 1);
    outage_finish(proxy, node);
    expect_result(&outcome, "true");
}

START_TEST(a_call_outlasts_its_workers_outage) {
    open_nodes(_i);
    struct kept_requests kept = {0};
    rig_server(warren_basic(node), "oracle", keeping, &kept);
    struct outcome outcome = {0};
    call_into(rig_client(warren_basic(bystander), "oracle"), "ask", &outcome);
    tally_await(&kept.count, 1);
    interrupt();
    tally_await(&kept.count, 2);
    warren_reply_json(kept.requests[0], json_true());
    warren_reply_json(kept.requests[1], json_true());
    expect_result(&outcome, "true");
    ck_assert_int_eq(rig_logged("stopped consuming"), 0);
}

START_TEST(calls_made_during_an_outage_are_answered_after_it) {
    open_nodes(_i);
    warren_process *worker = rig_process(node, "worker");
    rig_server(worker, "oracle", agreeing, NULL);
    warren_rpc_client *client = rig_client(warren_basic(node), "oracle");
    outage_begin(proxy, node);
    struct outcome outcome = {0};
    call_into(client, "ask", &outcome);
    outage_finish(proxy, node);
    expect_result(&outcome, "true");

    warren_rpc_client *direct = rig_client(warren_basic(bystander), warren_process_id(worker));
    assert_eventually(warren_call_json(direct, "ask", json_object(), NULL, NULL) == json_true());
}

static void declare_or_interrupt(int index, void *queue) {
    warren_error error = {0};
    if (index == 0) {
        assert_ok(warren_queue_declare(queue, &error), &error);
        return;
    }
    assert_eventually(rig_queue_length(bystander, "q.work") == 0);
    interrupt();
}

static void purge_or_interrupt(int index, void *queue) {
    warren_error error = {0};
    if (index == 0) {
        ck_assert(!warren_queue_purge(queue, NULL, &error));
        assert_error(&error, WARREN_UNCERTAIN, "may or may not");
        return;
    }
    assert_eventually(rig_queue_length(bystander, "q.work") == 0);
    interrupt();
}

START_TEST(a_declaration_is_repeated_after_a_loss_but_a_purge_is_not) {
    open_nodes(_i);
    warren_queue *queue = plain_queue(node, "work", NULL);
    ck_assert(warren_queue_declare(plain_queue(node, "first", NULL), NULL));
    proxy_stall(proxy, PROXY_TO_CLIENT);
    run_on_threads(2, declare_or_interrupt, queue);

    numbers_publish(numbers_publisher(
                        bystander, NULL,
                        &(warren_publisher_options){.queue = plain_queue(bystander, "work", NULL)}),
                    NULL, 1, 1);
    ck_assert_uint_eq(stats_of(queue).messages, 1);
    proxy_stall(proxy, PROXY_TO_CLIENT);
    run_on_threads(2, purge_or_interrupt, queue);
}

START_TEST(a_delivery_from_before_a_reconnect_settles_nothing_after_it) {
    open_nodes(_i);
    warren_subscriber *subscriber = numbers_puller(node, "n", &shared);
    warren_queue *queue = plain_queue(bystander, "work", NULL);
    numbers_publish(numbers_publisher(bystander, "n", NULL), NULL, 1, 1);
    warren_delivery *stale = numbers_pull(subscriber, 1);
    interrupt();
    /* Both have the tag 1. */
    warren_delivery *fresh = numbers_pull(subscriber, 1);
    ck_assert(warren_delivery_is_redelivered(fresh));
    warren_ack(stale);
    warren_subscriber_close(subscriber);
    warren_ack(fresh);
    assert_eventually(stats_of(queue).messages == 1);
    ck_assert_int_eq(rig_logged("stopped consuming"), 0);
}

START_TEST(a_deleted_queue_is_reported_and_made_again_with_its_bindings) {
    open_nodes(_i);
    warren_subscriber *subscriber = numbers_puller(node, "n", &shared);
    warren_publisher *publisher = numbers_publisher(bystander, "n", NULL);
    warren_queue *queue = plain_queue(bystander, "work", NULL);
    numbers_publish(publisher, NULL, 1, 1);
    warren_delivery *orphan = numbers_pull(subscriber, 1);
    ck_assert(warren_queue_delete(queue, NULL, NULL));
    assert_eventually(rig_logged("the queue is deleted"));
    warren_queue_stats stats = {0};
    assert_eventually(warren_queue_get_stats(queue, &stats, NULL) && stats.consumers == 1);
    warren_ack(orphan);
    numbers_publish(publisher, NULL, 2, 3);
    numbers_expect(subscriber, 2, 3);
    ck_assert_uint_eq(stats_of(queue).consumers, 1);
}

START_TEST(a_paused_subscriber_whose_queue_was_deleted_is_repaired_when_it_resumes) {
    open_nodes(_i);
    warren_subscriber *subscriber = numbers_puller(node, "n", &shared);
    warren_queue *queue = plain_queue(bystander, "work", NULL);
    warren_listener_pause(warren_subscriber_listener(subscriber));
    /* The only subscriber of a quorum queue stays a consumer while it is paused. */
    assert_eventually(stats_of(queue).consumers == test_defaults_to_quorum(ON_RABBITMQ));
    ck_assert(warren_queue_delete(queue, NULL, NULL));
    warren_listener_resume(warren_subscriber_listener(subscriber));
    warren_queue_stats stats = {0};
    assert_eventually(warren_queue_get_stats(queue, &stats, NULL) && stats.consumers == 1);
    numbers_publish(numbers_publisher(bystander, "n", NULL), NULL, 1, 1);
    numbers_expect(subscriber, 1, 1);
}

START_TEST(a_publisher_makes_its_deleted_exchange_again) {
    open_nodes(_i);
    warren_publisher *publisher = numbers_publisher(node, "n", NULL);
    numbers_publish(publisher, NULL, 1, 1);
    delete_all(plain_queue(bystander, "work", NULL));
    warren_error error = {0};
    ck_assert(warren_publish_json(publisher, NULL, json_integer(2), NULL, &error));
    ck_assert(!warren_publisher_flush(publisher, &error));
    assert_error(&error, WARREN_NOT_FOUND, test_space());
    numbers_publish(publisher, NULL, 3, 3);
}

static void add(TCase *tests, const TTest *test) {
    tcase_add_loop_test(tests, test, 0, 2);
}

static TCase *new_case(Suite *suite, const char *name) {
    TCase *tests = test_case(suite, name);
    tcase_add_checked_fixture(tests, NULL, close_nodes);
    return tests;
}

Suite *test_suite(void) {
    Suite *suite = suite_create("recovery");
    TCase *tests = new_case(suite, "topology");
    add(tests, exchanges_queues_bindings_and_consumers_come_back_once);
    add(tests, what_a_handle_bound_is_back_before_anything_is_sent);
    add(tests, a_queue_that_cannot_be_restored_is_reported_and_tried_again);
    add(tests, the_prefetch_comes_back);
    add(tests, a_pause_outlasts_a_reconnect_and_a_resume_may_come_during_one);
    add(tests, a_stream_reader_keeps_its_offset);
    tests = new_case(suite, "work");
    add(tests, unconfirmed_messages_are_sent_again_in_order);
    add(tests, a_refusal_of_a_message_that_was_sent_again_does_not_deny_its_first_try);
    add(tests, a_reply_that_comes_during_the_callers_outage_is_kept_for_it);
    add(tests, a_call_outlasts_its_workers_outage);
    add(tests, calls_made_during_an_outage_are_answered_after_it);
    add(tests, a_declaration_is_repeated_after_a_loss_but_a_purge_is_not);
    add(tests, a_delivery_from_before_a_reconnect_settles_nothing_after_it);
    tests = new_case(suite, "deletions");
    add(tests, a_deleted_queue_is_reported_and_made_again_with_its_bindings);
    add(tests, a_paused_subscriber_whose_queue_was_deleted_is_repaired_when_it_resumes);
    add(tests, a_publisher_makes_its_deleted_exchange_again);
    return suite;
}
