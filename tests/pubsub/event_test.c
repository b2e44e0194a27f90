/* Event publishers and subscribers, as a user meets them. */
#include "support/rig.h"

#include "core/container.h"

#include <string.h>
#include <time.h>

#define FILTER(...) (&(warren_event_filter){__VA_ARGS__})

static warren_node *node;
static warren_process *process;
static warren_publisher *publisher;
static warren_error error;

static void open_shop(int transport) {
    node = rig_node(transport, NULL);
    process = warren_process_open(node, "shop", &(warren_process_options){.actor = "till"}, &error);
    warren_process_start(process, &error);
    assert_ok(publisher = warren_event_publisher_open(process, NULL, &error), &error);
}

static void close_shop(void) {
    warren_node_close(node);
}

static warren_subscriber *subscribe_to(const warren_event_filter *filter, const char *queue) {
    warren_subscriber *subscriber = warren_event_subscriber_open(
        process, filter, NULL, &(warren_subscriber_options){.queue_name = queue}, &error);
    assert_ok(subscriber, &error);
    return subscriber;
}

static void emit(const char *type, const warren_emit_options *options) {
    assert_ok(warren_emit(publisher, type, NULL, options, &error), &error);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
}

static warren_delivery *next(warren_subscriber *subscriber) {
    warren_delivery *event = warren_pull(subscriber, PATIENCE_MS, &error);
    assert_ok(event, &error);
    return event;
}

static void expect(warren_subscriber *subscriber, const char *type) {
    warren_delivery *event = next(subscriber);
    ck_assert_str_eq(warren_event_type(event), type);
    warren_ack(event);
}

START_TEST(the_publisher_fills_in_id_time_actor_and_origin) {
    open_shop(_i);
    warren_subscriber *all = subscribe_to(NULL, NULL);
    const time_t before = time(NULL);
    assert_ok(warren_emit_json(publisher, "order.placed", json_integer(7), NULL, &error), &error);
    warren_conversation *ada =
        warren_conversation_new(&(warren_conversation_options){.actor = "ada"}, &error);
    emit("order.paid", &(warren_emit_options){.publish.conversation = ada});
    warren_conversation_release(ada);

    warren_delivery *placed = next(all);
    warren_delivery *paid = next(all);
    ck_assert_str_eq(warren_delivery_topic(placed), ".shop.order.placed.~");
    ck_assert_str_eq(warren_event_origin(placed), "shop");
    ck_assert_str_eq(warren_event_actor(placed), "till");
    ck_assert_str_eq(warren_event_actor(paid), "ada");
    ck_assert_int_eq(json_integer_value(warren_delivery_json(placed)), 7);
    ck_assert_uint_eq(strlen(warren_event_id(placed)), 32);
    ck_assert_str_ne(warren_event_id(placed), warren_event_id(paid));
    ck_assert_int_ge(warren_event_time_seconds(placed), before);
    ck_assert_int_le(warren_event_time_seconds(placed), time(NULL) + 1);
    warren_ack(placed);
    warren_ack(paid);
}
END_TEST

START_TEST(a_given_id_is_kept_but_a_received_one_is_not_passed_on) {
    open_shop(_i);
    warren_subscriber *all = subscribe_to(FILTER(0), NULL);
    warren_message *message = warren_message_from_text("hello");
    warren_message_set_id(message, "mine");
    warren_future *confirm = warren_emit_future(publisher, "first", message, NULL, &error);
    assert_ok(warren_future_wait(confirm, PATIENCE_MS, &error), &error);
    warren_future_release(confirm);
    warren_delivery *first = next(all);
    ck_assert_str_eq(warren_event_id(first), "mine");

    struct outcome outcome = {0};
    warren_emit(publisher, "second", warren_message_ref(warren_delivery_message(first)),
                &(warren_emit_options){.publish = {.done = record_outcome, .state = &outcome}},
                &error);
    tally_await(&outcome.done, 1);
    assert_ok(outcome.error.kind == WARREN_OK, &outcome.error);
    warren_delivery *second = next(all);
    ck_assert_uint_eq(strlen(warren_event_id(second)), 32);
    ck_assert_str_eq(warren_message_data(warren_delivery_message(second)), "hello");
    warren_ack(first);
    warren_ack(second);
}
END_TEST

START_TEST(a_value_never_matches_in_another_place_or_in_part) {
    open_shop(_i);
    warren_subscriber *subscriber = subscribe_to(FILTER(.origin = "a"), NULL);
    warren_event_subscribe(subscriber, FILTER(.type = "order"), &error);
    warren_event_subscribe(subscriber, FILTER(.type = "*"), &error);
    emit("no", &(warren_emit_options){.origin = "host.a"});
    emit("no", &(warren_emit_options){.origin_type = "a"});
    emit("no", &(warren_emit_options){.sub_type = "order"});
    emit("orders", NULL);
    emit("big.order", NULL);
    emit("order.placed", &(warren_emit_options){.origin = "a"});
    emit("*", NULL);
    expect(subscriber, "order.placed");
    expect(subscriber, "*");
    assert_eventually(rig_logged("type has no wildcards, so \"*\" is plain text") == 1);
    ck_assert_int_eq(rig_logged("no wildcards"), 1);
}
END_TEST

START_TEST(filters_come_and_go_while_it_runs) {
    open_shop(_i);
    warren_subscriber *subscriber = subscribe_to(FILTER(.nothing = true), NULL);
    emit("a.early", NULL);
    assert_ok(warren_event_subscribe(subscriber, FILTER(.type = "a"), &error), &error);
    assert_ok(warren_event_subscribe(subscriber, FILTER(.type = "a.b", .exact = true), &error),
              &error);
    emit("a.c", NULL);
    assert_ok(warren_event_unsubscribe(subscriber, FILTER(.type = "a"), &error), &error);
    emit("a.late", NULL);
    emit("a.b.c", NULL);
    emit("a.b", NULL);
    expect(subscriber, "a.c");
    expect(subscriber, "a.b");
}
END_TEST

enum { SHARED_EVENTS = 200 };

struct sharing {
    struct tally all;
    struct tally each[SHARED_EVENTS];
};

static void count_event(warren_delivery *event, void *state) {
    struct sharing *sharing = state;
    tally_add(&sharing->each[json_integer_value(warren_delivery_json(event))]);
    tally_add(&sharing->all);
}

START_TEST(sharers_filters_add_up_and_no_event_vanishes) {
    open_shop(_i);
    static struct sharing sharing;
    const warren_subscriber_options options = {.queue_name = "audit", .state = &sharing};
    warren_subscriber *orders = warren_event_subscriber_open(process, FILTER(.type = "order"),
                                                             count_event, &options, &error);
    warren_subscriber *refunds = warren_event_subscriber_open(
        warren_basic(node), FILTER(.type = "refund"), count_event, &options, &error);
    assert_ok(orders && refunds, &error);
    for (int i = 0; i < SHARED_EVENTS; i++) {
        warren_emit_json(publisher, i % 3 ? "order" : "refund", json_integer(i), NULL, &error);
        warren_emit_json(publisher, "other", json_integer(i), NULL, &error);
    }
    tally_await(&sharing.all, SHARED_EVENTS);
    warren_subscriber_close(orders);
    warren_subscriber_close(refunds);
    for (int i = 0; i < SHARED_EVENTS; i++)
        ck_assert_int_eq(tally_count(&sharing.each[i]), 1);

    /* The filters outlast those who set them, and a newcomer gets what they collect. */
    emit("refund", NULL);
    emit("order", NULL);
    warren_subscriber *newcomer = subscribe_to(FILTER(.type = "stock"), "audit");
    expect(newcomer, "refund");
    expect(newcomer, "order");
}
END_TEST

START_TEST(a_message_with_no_event_key_still_arrives) {
    open_shop(_i);
    warren_subscriber *subscriber = subscribe_to(FILTER(.nothing = true), "mixed");
    warren_subscriber_close(warren_subscriber_open(
        process, "#", NULL, &(warren_subscriber_options){.queue_name = "mixed"}, &error));
    warren_publisher *plain = warren_publisher_open(process, NULL, NULL, &error);
    static const char *const topics[] = {"", "a", "a.b.c.d", "a.b.~", "a.b.c.~d", "%", ".."};
    for (size_t i = 0; i < LENGTH_OF(topics); i++) {
        assert_ok(warren_publish(plain, topics[i], NULL, NULL, &error), &error);
        expect(subscriber, topics[i]);
    }
}
END_TEST

START_TEST(a_basic_publisher_has_only_the_origin_that_it_is_given) {
    open_shop(_i);
    warren_subscriber *nameless = subscribe_to(FILTER(.origin = ""), NULL);
    warren_subscriber *named = subscribe_to(FILTER(.origin = "a.b", .origin_type = "host"), NULL);
    publisher = warren_event_publisher_open(
        warren_basic(node),
        &(warren_event_publisher_options){.origin = "a.b", .origin_type = "host"}, &error);
    emit("named", NULL);
    publisher = warren_event_publisher_open(warren_basic(node), NULL, &error);
    emit("nameless", NULL);
    expect(nameless, "nameless");
    expect(named, "named");
}
END_TEST

START_TEST(a_key_of_255_bytes_passes_and_one_more_is_refused) {
    open_shop(_i);
    char type[WARREN_NAME_MAX] = {0};
    memset(type, 'x', WARREN_NAME_MAX - strlen(".shop..~"));
    warren_subscriber *all = subscribe_to(FILTER(0), NULL);
    emit(type, NULL);
    expect(all, type);
    type[strlen(type)] = 'x';
    ck_assert(!warren_emit_json(publisher, type, json_true(), NULL, &error));
    assert_error(&error, WARREN_TOO_LARGE, "routing key of 256 bytes");
    memset(type, '#', strlen(type));
    ck_assert(!warren_event_subscribe(all, FILTER(.origin = type), &error));
    assert_error(&error, WARREN_TOO_LARGE, "the limit is 255");
}
END_TEST

START_TEST(what_is_wrong_is_named) {
    open_shop(ON_MEMORY);
    const struct {
        const warren_event_filter *filter;
        const char *words;
    } cases[] = {
        {FILTER(.exact = true), "needs a type"},
        {FILTER(.nothing = true, .origin = "a"), "no other field"},
        {FILTER(.type = ""), "event type is empty"},
        {FILTER(.origin_type = "\xff"), "origin type is not UTF-8"},
        {FILTER(.sub_type = "#.a.#"), "too many #"},
        {FILTER(.type = "a", .exact = true, .sub_type = "#.a.#.b.#"), "too many #"},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        ck_assert(!warren_event_subscriber_open(process, cases[i].filter, NULL, NULL, &error));
        assert_error(&error, WARREN_INVALID, cases[i].words);
    }
    ck_assert(!warren_emit_future(publisher, NULL, warren_message_from_text(""), NULL, &error));
    assert_error(&error, WARREN_INVALID, "event type is empty");
    ck_assert(!warren_publish(publisher, "a", NULL, NULL, &error));
    assert_error(&error, WARREN_INVALID, "this is an event publisher");
    ck_assert(!warren_subscribe(subscribe_to(FILTER(.sub_type = "#.#"), NULL), "#", &error));
    assert_error(&error, WARREN_INVALID, "this is an event subscriber");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("events");
    TCase *tests = test_case(suite, "events");
    tcase_add_checked_fixture(tests, NULL, close_shop);
    add_on_both_transports(tests, the_publisher_fills_in_id_time_actor_and_origin);
    add_on_both_transports(tests, a_given_id_is_kept_but_a_received_one_is_not_passed_on);
    add_on_both_transports(tests, a_value_never_matches_in_another_place_or_in_part);
    add_on_both_transports(tests, filters_come_and_go_while_it_runs);
    add_on_both_transports(tests, sharers_filters_add_up_and_no_event_vanishes);
    add_on_both_transports(tests, a_message_with_no_event_key_still_arrives);
    add_on_both_transports(tests, a_basic_publisher_has_only_the_origin_that_it_is_given);
    add_on_both_transports(tests, a_key_of_255_bytes_passes_and_one_more_is_refused);
    tcase_add_test(tests, what_is_wrong_is_named);
    return suite;
}
