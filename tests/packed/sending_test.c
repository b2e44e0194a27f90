/* What packed publishers put in a queue, and what becomes of each message. */
#include "packed/packs.h"
#include "transport/pack.h"

#include <stdlib.h>

START_TEST(messages_that_are_ready_together_travel_as_one) {
    open_jobs(rig_node(_i, NULL));
    publish_together(1, 20);
    await_length("q.jobs", 1);
    warren_subscriber *subscriber = numbers_puller(node, "job", ON_JOBS());
    numbers_expect(subscriber, 1, 20);
    close_with_nothing_left(subscriber);
}
END_TEST

START_TEST(without_the_option_nothing_is_packed) {
    open_jobs(rig_node(_i, NULL));
    publisher = numbers_publisher(node, "job", NULL);
    publish_together(1, 20);
    await_length("q.jobs", 20);
    warren_node_close(node);
}
END_TEST

START_TEST(a_long_run_is_cut_into_bounded_packs) {
    enum { COUNT = 3 * PACK_PARTS + 2 };
    open_jobs(rig_node(_i, NULL));
    publish_together(1, COUNT);
    assert_eventually(rig_queue_length(node, "q.jobs") >= 4);
    ck_assert_int_lt(rig_queue_length(node, "q.jobs"), COUNT / 10);
    warren_subscriber *subscriber = numbers_puller(node, "job", ON_JOBS());
    numbers_expect(subscriber, 1, COUNT);
    close_with_nothing_left(subscriber);
}
END_TEST

START_TEST(each_part_keeps_its_id_headers_type_and_bytes) {
    static const char *const names[] = {"ann", "bob", "çem"};
    open_jobs(rig_node(_i, NULL));
    hold_io(node);
    for (int i = 0; i < 3; i++) {
        warren_message *message = warren_message_from_bytes("\0\xff", (size_t)i, names[i]);
        warren_message_set_id(message, names[i]);
        warren_message_set_header_integer(message, names[i], i);
        publish(message);
    }
    release_and_flush();
    await_length("q.jobs", 1);
    warren_subscriber *subscriber = numbers_puller(node, "job", ON_JOBS());
    for (int i = 0; i < 3; i++) {
        warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
        assert_ok(delivery, &error);
        const warren_message *message = warren_delivery_message(delivery);
        json_t *headers = warren_message_headers(message);
        json_t *expected = json_pack("{s:i}", names[i], i);
        ck_assert(json_equal(headers, expected));
        ck_assert_str_eq(warren_message_id(message), names[i]);
        ck_assert_str_eq(warren_message_content_type(message), names[i]);
        ck_assert_int_eq((int)warren_message_size(message), i);
        ck_assert_mem_eq(warren_message_data(message), "\0\xff", (size_t)i);
        ck_assert_str_eq(warren_delivery_topic(delivery), "job");
        ck_assert(!warren_delivery_is_redelivered(delivery));
        json_decref(headers);
        json_decref(expected);
        warren_ack(delivery);
    }
    close_with_nothing_left(subscriber);
}
END_TEST

START_TEST(a_large_body_goes_alone_and_keeps_its_place) {
    char *padded = memset(malloc(PACK_SIZE), ' ', PACK_SIZE);
    padded[0] = '3';
    open_jobs(rig_node(_i, NULL));
    hold_io(node);
    for (int number = 1; number <= 5; number++)
        publish(number == 3 ? warren_message_from_bytes(padded, PACK_SIZE, "application/json")
                            : warren_message_from_json(json_integer(number)));
    release_and_flush();
    await_length("q.jobs", 3);
    warren_subscriber *subscriber = numbers_puller(node, "job", ON_JOBS());
    numbers_expect(subscriber, 1, 5);
    close_with_nothing_left(subscriber);
    free(padded);
}
END_TEST

START_TEST(the_body_limit_applies_to_each_part) {
    open_jobs(rig_node(_i, &(warren_node_options){.max_body_size = 2}));
    publish_together(1, 20);
    await_length("q.jobs", 1);
    warren_subscriber *subscriber = numbers_puller(node, "job", ON_JOBS());
    numbers_expect(subscriber, 1, 20);
    close_with_nothing_left(subscriber);
}
END_TEST

/* Publishes a message to each topic at once, and waits for the outcomes. */
static void publish_to_each(const char *const *topics, struct outcome *outcomes, int count) {
    hold_io(node);
    for (int i = 0; i < count; i++) {
        const warren_publish_options told = {.done = record_outcome, .state = &outcomes[i]};
        assert_ok(warren_publish_json(publisher, topics[i], json_integer(7), &told, &error),
                  &error);
    }
    release_io();
    for (int i = 0; i < count; i++)
        tally_await(&outcomes[i].done, 1);
}

static void publish_from_a_process(warren_publisher_options options) {
    options.packed = true;
    publisher = warren_publisher_open(rig_process(node, "sender"), NULL, &options, &error);
    assert_ok(publisher, &error);
}

START_TEST(an_unroutable_pack_fails_each_of_its_parts_and_no_other) {
    static const char *const topics[] = {"job", "job", "lost", "lost", "lost", "job", "job"};
    struct outcome outcomes[7] = {0};
    open_jobs(rig_node(_i, NULL));
    publish_from_a_process((warren_publisher_options){.report_unroutable = true});
    publish_to_each(topics, outcomes, 7);
    for (int i = 0; i < 7; i++)
        ck_assert_int_eq(outcomes[i].error.kind, *topics[i] == 'j' ? WARREN_OK : WARREN_NOT_FOUND);
    await_length("q.jobs", 2);
    warren_node_close(node);
}
END_TEST

START_TEST(a_full_queue_counts_packs_and_refuses_each_part) {
    static const char *const topics[3];
    struct outcome taken[3] = {0};
    struct outcome refused[3] = {0};
    node = rig_node(_i, NULL);
    const warren_queue_options small = {.max_messages = 1, .refuse_when_full = true};
    warren_queue *queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, "small", &small, &error);
    numbers_use_up_overshoot(_i, node, queue);
    publish_from_a_process((warren_publisher_options){.queue = queue});
    publish_to_each(topics, taken, 3);
    publish_to_each(topics, refused, 3);
    for (int i = 0; i < 3; i++) {
        ck_assert_int_eq(taken[i].error.kind, WARREN_OK);
        assert_error(&refused[i].error, WARREN_FULL, "full");
    }
    warren_node_close(node);
}
END_TEST

START_TEST(a_lone_pack_that_the_broker_refuses_has_failed_for_certain) {
    static const char *const topics[] = {"job", "job", "job"};
    struct outcome before[3] = {0};
    struct outcome after[3] = {0};
    node = rig_node(_i, NULL);
    warren_exchange *space = warren_exchange_open(node, WARREN_TOPIC_SPACE, NULL, &error);
    publish_from_a_process((warren_publisher_options){0});
    publish_to_each(topics, before, 3);
    assert_ok(warren_exchange_delete(space, &error), &error);
    publish_to_each(topics, after, 3);
    for (int i = 0; i < 3; i++)
        assert_error(&after[i].error, WARREN_NOT_FOUND, "exchange");
    warren_node_close(node);
}
END_TEST

START_TEST(events_are_packed_by_type_and_keep_their_own_ids) {
    static const char *const types[] = {"order.placed", "order.placed", "order.paid", "order.paid"};
    const warren_event_filter orders = {.type = "order"};
    node = rig_node(_i, NULL);
    warren_process *shop = rig_process(node, "shop");
    warren_subscriber_close(warren_event_subscriber_open(shop, &orders, NULL, ON_JOBS(), &error));
    publisher = warren_event_publisher_open(
        shop, &(warren_event_publisher_options){.publisher.packed = true}, &error);
    hold_io(node);
    for (int i = 0; i < 4; i++)
        assert_ok(warren_emit_json(publisher, types[i], json_integer(i), NULL, &error), &error);
    release_and_flush();
    await_length("q.jobs", 2);
    warren_subscriber *subscriber =
        warren_event_subscriber_open(shop, &orders, NULL, ON_JOBS(), &error);
    warren_delivery *events[4];
    for (int i = 0; i < 4; i++) {
        events[i] = numbers_pull(subscriber, i);
        ck_assert_str_eq(warren_event_type(events[i]), types[i]);
        ck_assert_str_eq(warren_event_origin(events[i]), "shop");
        ck_assert_int_gt(warren_event_time_seconds(events[i]), 0);
    }
    ck_assert_str_ne(warren_event_id(events[0]), warren_event_id(events[1]));
    for (int i = 0; i < 4; i++)
        warren_ack(events[i]);
    close_with_nothing_left(subscriber);
}
END_TEST

START_TEST(an_unroutable_message_that_is_itself_a_pack_fails) {
    node = rig_node(_i, NULL);
    publisher = numbers_publisher(
        node, "nowhere", &(warren_publisher_options){.packed = true, .report_unroutable = true});
    struct packing packing = {0};
    warren_message *part = warren_message_from_text("part");
    ck_assert(packing_add(&packing, part));
    publish(pack_new(&packing));
    ck_assert(!warren_publisher_flush(publisher, &error));
    assert_error(&error, WARREN_NOT_FOUND, "nowhere");
    warren_message_release(part);
    warren_node_close(node);
}

START_TEST(a_headers_exchange_routes_each_part_by_its_own_headers) {
    static const char *const sites[] = {"oslo", "oslo", "rome", "oslo", "oslo", NULL, "oslo"};
    node = rig_node(_i, NULL);
    warren_exchange *exchange = warren_exchange_define(
        node, test_space(), &(warren_exchange_options){.type = "headers"}, &error);
    warren_queue *queue = warren_queue_open(node, WARREN_PLAIN_QUEUE, "jobs", NULL, &error);
    assert_ok(warren_queue_declare(queue, &error), &error);
    assert_ok(
        warren_queue_bind_with(queue, exchange, NULL, json_pack("{ss}", "site", "oslo"), &error),
        &error);
    publish_from_a_process((warren_publisher_options){.exchange = exchange, .ordered = true});
    hold_io(node);
    for (size_t i = 0; i < sizeof sites / sizeof *sites; i++) {
        warren_message *message = warren_message_from_json(json_integer((json_int_t)i));
        if (sites[i])
            warren_message_set_header(message, "site", sites[i]);
        assert_ok(warren_publish(publisher, "job", message, NULL, &error), &error);
    }
    release_and_flush();
    await_length("q.jobs", 3);
    warren_subscriber *subscriber = numbers_puller(node, NULL, SUBSCRIBING(.queue = queue));
    for (long i = 0; i < (long)(sizeof sites / sizeof *sites); i++)
        if (sites[i] && *sites[i] == 'o')
            warren_ack(numbers_pull(subscriber, i));
    close_with_nothing_left(subscriber);
}
END_TEST

/* A thread that ran the loop for each of its messages would leave none to pack. */
START_TEST(a_burst_forms_packs_though_nothing_holds_up_the_io_thread) {
    enum { BURST = 2000 };
    open_jobs(rig_node(_i, NULL));
    numbers_publish(publisher, NULL, 1, BURST);
    ck_assert_int_lt(rig_queue_length(node, "q.jobs"), BURST);
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("packed sending");
    TCase *tests = test_case(suite, "sending");
    add_on_both_transports(tests, messages_that_are_ready_together_travel_as_one);
    add_on_both_transports(tests, without_the_option_nothing_is_packed);
    add_on_both_transports(tests, a_long_run_is_cut_into_bounded_packs);
    add_on_both_transports(tests, each_part_keeps_its_id_headers_type_and_bytes);
    add_on_both_transports(tests, a_large_body_goes_alone_and_keeps_its_place);
    add_on_both_transports(tests, the_body_limit_applies_to_each_part);
    add_on_both_transports(tests, an_unroutable_pack_fails_each_of_its_parts_and_no_other);
    add_on_both_transports(tests, a_full_queue_counts_packs_and_refuses_each_part);
    add_on_both_transports(tests, a_lone_pack_that_the_broker_refuses_has_failed_for_certain);
    add_on_both_transports(tests, events_are_packed_by_type_and_keep_their_own_ids);
    add_on_both_transports(tests, an_unroutable_message_that_is_itself_a_pack_fails);
    add_on_both_transports(tests, a_headers_exchange_routes_each_part_by_its_own_headers);
    add_on_both_transports(tests, a_burst_forms_packs_though_nothing_holds_up_the_io_thread);
    return suite;
}
