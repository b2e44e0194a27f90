/* A listener that leaves its failures to the queue's own dead-letter exchange. */
#include "retry/foreign_system.h"
#include "support/faults.h"

#include "core/clock.h"

/* Each test runs on both transports, with classic and with quorum queues. */
#define TRANSPORT (_i % TRANSPORT_COUNT)
#define TYPE (_i < TRANSPORT_COUNT ? "classic" : "quorum")

static warren_subscriber *open_puller(warren_node *node, warren_subscriber_options options) {
    options.queue = foreign_queue(node, "work");
    options.dispatch.reject_to_broker = true;
    return numbers_puller(node, NULL, &options);
}

static void loop_back(void) {
    assert_ok(warren_queue_unbind(other.dead, other.failed, "job", &error), &error);
    json_t *arguments = dead_lettering_to("in");
    json_object_set_new(arguments, "x-message-ttl", json_integer(20));
    other.type = "classic";
    define_queue(named("wait"), arguments, other.failed);
}

START_TEST(a_rejection_a_retry_and_a_refusal_reach_the_exchange) {
    open_other_system(test_url(TRANSPORT), TYPE, NULL);
    warren_node *node = rig_node(TRANSPORT, &(warren_node_options){.max_body_size = 64});
    warren_subscriber *puller = open_puller(node, (warren_subscriber_options){.json_only = true});
    numbers_publish(other.publisher, NULL, 1, 2);
    warren_publish(other.publisher, NULL, warren_message_from_text("{"), NULL, &error);
    warren_publish_json(other.publisher, NULL, json_sprintf("%100s", ""), NULL, &error);
    numbers_publish(other.publisher, NULL, 3, 3);
    warren_reject(pull_attempt(puller, 1, 1), "no");
    warren_retry(pull_attempt(puller, 2, 1), "not now");
    warren_ack(pull_attempt(puller, 3, 1));
    await_length(other.dead, 4);
    json_t *listing = list_foreign(other.node);
    for (size_t i = 0; i < 4; i++)
        ck_assert_str_eq(listed(listing, i, "reason"), "rejected");
    json_decref(listing);
    char own[NAME_SIZE];
    text_format(own, sizeof own, "dead.%s", named("work"));
    ck_assert_int_eq(rig_queue_length(node, own), -1);
    warren_node_close(node);
    warren_node_close(other.node);
}

START_TEST(stated_attempts_wait_in_memory_and_hold_nothing_up) {
    enum { COUNT = 20 };
    open_other_system(test_url(TRANSPORT), TYPE, NULL);
    warren_subscriber *puller = open_puller(
        other.node,
        (warren_subscriber_options){.prefetch = 2, .retry = {.attempts = 2, .delay_ms = 200000}});
    numbers_publish(other.publisher, NULL, 1, COUNT);
    for (long number = 1; number <= COUNT; number++)
        warren_retry(pull_attempt(puller, number, 1), "not now");
    warren_subscriber_close(puller);
    await_length(other.work, COUNT);
    assert_ok(warren_queue_purge(other.work, NULL, &error), &error);

    puller = open_puller(other.node,
                         (warren_subscriber_options){.retry = {.attempts = 3, .delay_ms = 20}});
    numbers_publish(other.publisher, NULL, 1, 1);
    const instant start = clock_now();
    for (unsigned attempt = 1; attempt <= 3; attempt++)
        warren_retry(pull_attempt(puller, 1, attempt), "not now");
    ck_assert_int_ge(clock_now(), clock_add_ms(start, 20 + 40));
    await_length(other.dead, 1);
    warren_node_close(other.node);
}

START_TEST(an_exchange_that_loops_back_counts_attempts_until_a_rejection_ends_them) {
    open_other_system(test_url(TRANSPORT), TYPE, NULL);
    loop_back();
    warren_subscriber *puller =
        open_puller(other.node, (warren_subscriber_options){.retry.dead_letters = "parked"});
    numbers_publish(other.publisher, NULL, 1, 1);
    for (unsigned attempt = 1; attempt <= 5; attempt++)
        warren_retry(pull_attempt(puller, 1, attempt), "not now");
    warren_reject(pull_attempt(puller, 1, 6), "enough");
    assert_eventually(rig_queue_length(other.node, "dead.parked") == 1);
    warren_node_close(other.node);
}

struct counts {
    struct tally runs, done;
};

static void fail_two_once(warren_delivery *delivery, void *state) {
    struct counts *counts = state;
    tally_add(&counts->runs);
    if (number_in(delivery) == 2 && warren_delivery_attempt(delivery) == 1)
        warren_retry(delivery, "not now");
    else
        tally_add(&counts->done);
}

START_TEST(what_loops_back_is_no_duplicate) {
    open_other_system(test_url(TRANSPORT), TYPE, NULL);
    loop_back();
    struct counts counts = {0};
    const warren_subscriber_options options = {
        .queue = foreign_queue(other.node, "work"),
        .state = &counts,
        .dispatch = {.reject_to_broker = true, .ordered = true, .remembered_ids = 10}};
    subscribe_with(other.node, NULL, fail_two_once, &options);
    const warren_publisher_options numbered = {other.in, .ordered = true, .with_ids = true};
    numbers_publish(numbers_publisher(other.node, "job", &numbered), NULL, 1, 3);
    tally_await(&counts.done, 3);
    ck_assert_int_eq(tally_count(&counts.runs), 4);
    warren_node_close(other.node);
}

/* Messages that are published during an outage leave as one pack. */
static void publish_pack(int transport, long count) {
    struct faults *faults = faults_open(transport);
    warren_node *node = eager_node(faults_url(faults), NULL);
    const warren_publisher_options options = {
        warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, named("in"), &error), .packed = true,
        .with_ids = true};
    warren_publisher *publisher = numbers_publisher(node, "job", &options);
    faults_refuse(faults, true);
    faults_cut(faults);
    await_state(node, WARREN_NODE_DISCONNECTED);
    for (long number = 1; number <= count; number++)
        warren_publish_json(publisher, NULL, json_integer(number), NULL, &error);
    faults_refuse(faults, false);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    warren_node_close(node);
    faults_close(faults);
    await_length(other.work, 1);
}

START_TEST(a_rejected_part_takes_its_pack_along_even_after_a_close) {
    open_other_system(test_url(TRANSPORT), TYPE, NULL);
    publish_pack(TRANSPORT, 3);
    warren_subscriber *puller = open_puller(other.node, (warren_subscriber_options){.prefetch = 1});
    warren_reject(numbers_pull(puller, 1), "no");
    warren_subscriber_close(puller);

    puller = open_puller(other.node, (warren_subscriber_options){0});
    warren_reject(numbers_pull(puller, 1), "no");
    numbers_expect(puller, 2, 3);
    await_length(other.dead, 1);
    assert_ok(warren_dead_letters_replay(other.node, named("dlq"), &all_foreign, NULL, &error),
              &error);
    numbers_expect(puller, 1, 3);
    warren_node_close(other.node);
}

static int64_t number_in_body(warren_message *message, const char **source, void *state) {
    return json_integer_value(warren_message_json(message, NULL));
}

struct held_part {
    struct tally is_held;
    struct tally runs; /* Of the first part. */
    warren_delivery *delivery;
};

static void reject_second_and_hold_third(warren_delivery *delivery, void *state) {
    struct held_part *held = state;
    if (number_in(delivery) == 1) {
        tally_add(&held->runs);
    } else if (number_in(delivery) == 2) {
        warren_reject(delivery, "no");
    } else if (!held->delivery) {
        warren_delivery_defer(delivery);
        held->delivery = delivery;
        tally_add(&held->is_held);
    }
}

/* The rejection waits for the rest of the pack, so the cut is sure to lose it. */
START_TEST(an_ordered_listener_repeats_a_rejection_that_a_cut_has_lost) {
    open_other_system(test_url(TRANSPORT), TYPE, NULL);
    publish_pack(TRANSPORT, 3);
    struct faults *faults = faults_open(TRANSPORT);
    warren_node *node = eager_node(faults_url(faults), NULL);
    struct held_part held = {0};
    warren_queue *queue = foreign_queue(node, "work");
    const warren_subscriber_options options = {
        .queue = queue,
        .state = &held,
        .dispatch = {.reject_to_broker = true,
                     .ordering = &(warren_ordering_options){.number = number_in_body}}};
    subscribe_with(node, NULL, reject_second_and_hold_third, &options);
    tally_await(&held.is_held, 1);
    stats_of(queue); /* The I/O thread has the rejection by the time that it answers this. */
    faults_cut(faults);
    warren_ack(held.delivery);
    await_length(other.dead, 1);
    ck_assert_int_eq(tally_count(&held.runs), 1);
    warren_node_close(node);
    faults_close(faults);
    warren_node_close(other.node);
}

START_TEST(remembered_ids_keep_the_handled_parts_of_a_pack_from_running_again) {
    open_other_system(test_url(_i), "classic", NULL);
    loop_back();
    publish_pack(_i, 3);
    struct counts counts = {0};
    const warren_subscriber_options options = {
        .queue = foreign_queue(other.node, "work"),
        .state = &counts,
        .dispatch = {.reject_to_broker = true, .remembered_ids = 10}};
    warren_subscriber *subscriber = subscribe_with(other.node, NULL, fail_two_once, &options);
    tally_await(&counts.done, 3);
    numbers_publish(other.publisher, NULL, 4, 4);
    tally_await(&counts.done, 4);
    warren_subscriber_close(subscriber);
    ck_assert_int_eq(tally_count(&counts.runs), 5);
    assert_eventually(rig_logged("with its whole pack") == 1);
    warren_node_close(other.node);
}

START_TEST(requeues_count_towards_the_delivery_limit) {
    open_other_system(test_url(_i), "quorum", json_pack("{s:i}", "x-delivery-limit", 2));
    warren_subscriber *puller = open_puller(other.node, (warren_subscriber_options){0});
    numbers_publish(other.publisher, NULL, 1, 1);
    for (int i = 0; i < 3; i++)
        warren_requeue(numbers_pull(puller, 1));
    await_length(other.dead, 1);
    json_t *listing = list_foreign(other.node);
    ck_assert_str_eq(listed(listing, 0, "reason"), "delivery_limit");
    json_decref(listing);
    warren_node_close(other.node);
}

/* The exchange would drop it, since its routing key is now the queue's name. */
START_TEST(another_workers_retry_goes_to_warrens_dead_letters) {
    open_other_system(test_url(_i), "classic", NULL);
    const warren_subscriber_options copying = {.queue = foreign_queue(other.node, "work"),
                                               .retry.delay_ms = 300};
    warren_subscriber *puller = numbers_puller(other.node, NULL, &copying);
    numbers_publish(other.publisher, NULL, 1, 1);
    warren_retry(numbers_pull(puller, 1), "not now");
    warren_subscriber_close(puller);
    puller = open_puller(other.node, (warren_subscriber_options){0});
    warren_reject(pull_attempt(puller, 1, 2), "no");
    char own[NAME_SIZE];
    text_format(own, sizeof own, "dead.%s", named("work"));
    assert_eventually(rig_queue_length(other.node, own) == 1);
    warren_node_close(other.node);
}

static void refuse(warren_request *request, void *state) {
    warren_reply_failure(request, 500, "broken", NULL, "it is broken");
}

START_TEST(a_server_rejects_a_failed_one_way_request) {
    static const warren_operation operations[] = {{"run", .handler = refuse}, {0}};
    open_other_system(test_url(_i), "classic", NULL);
    const warren_rpc_server_options options = {.queue = foreign_queue(other.node, "work"),
                                               .dispatch.reject_to_broker = true};
    assert_ok(warren_rpc_server_open(warren_basic(other.node), NULL, operations, &options, &error),
              &error);
    warren_message *request = warren_message_from_json(json_object());
    warren_message_set_property(request, WARREN_PROPERTY_TYPE, "run");
    assert_ok(warren_publish(other.publisher, NULL, request, NULL, &error), &error);
    await_length(other.dead, 1);
    assert_eventually(rig_logged("it is broken") > 0);
    warren_node_close(other.node);
}

START_TEST(a_stream_is_refused) {
    warren_node *node = rig_node(ON_MEMORY, NULL);
    const warren_subscriber_options options = {
        .queue = plain_queue(node, "log", &(warren_queue_options){.retained = true}),
        .dispatch.reject_to_broker = true};
    ck_assert(!warren_subscriber_open(warren_basic(node), NULL, NULL, &options, &error));
    assert_error(&error, WARREN_INVALID, "is a stream");
    warren_node_close(node);
}

Suite *test_suite(void) {
    enum { KINDS = 2 * TRANSPORT_COUNT };
    Suite *suite = suite_create("broker_rejection");
    TCase *tests = test_case(suite, "reject_to_broker");
    tcase_add_loop_test(tests, a_rejection_a_retry_and_a_refusal_reach_the_exchange, 0, KINDS);
    tcase_add_loop_test(tests, stated_attempts_wait_in_memory_and_hold_nothing_up, 0, KINDS);
    tcase_add_loop_test(
        tests, an_exchange_that_loops_back_counts_attempts_until_a_rejection_ends_them, 0, KINDS);
    tcase_add_loop_test(tests, what_loops_back_is_no_duplicate, 0, KINDS);
    tcase_add_loop_test(tests, a_rejected_part_takes_its_pack_along_even_after_a_close, 0, KINDS);
    tcase_add_loop_test(tests, an_ordered_listener_repeats_a_rejection_that_a_cut_has_lost, 0,
                        KINDS);
    add_on_both_transports(tests,
                           remembered_ids_keep_the_handled_parts_of_a_pack_from_running_again);
    add_on_both_transports(tests, requeues_count_towards_the_delivery_limit);
    add_on_both_transports(tests, another_workers_retry_goes_to_warrens_dead_letters);
    add_on_both_transports(tests, a_server_rejects_a_failed_one_way_request);
    tcase_add_test(tests, a_stream_is_refused);
    return suite;
}
