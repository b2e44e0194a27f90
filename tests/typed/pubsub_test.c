/* Typed messages on topics and as events. */
#include "stock_service.h"
#include "store_next.warren.h"
#include "support/shortcuts.h"

static warren_error error;
static warren_node *node;

struct seen {
    struct tally orders;
    int items;
};

static void add_order(warren_delivery *delivery, const Store__V1__Order *order, void *state) {
    struct seen *seen = state;
    seen->items += order->lines[0]->count;
    tally_add(&seen->orders);
}

static warren_publisher *open_publisher(int transport) {
    node = rig_node(transport, NULL);
    warren_publisher *publisher = warren_publisher_open(warren_basic(node), "order", NULL, &error);
    assert_ok(publisher, &error);
    return publisher;
}

static void publish(warren_publisher *publisher, warren_message *message) {
    assert_ok(warren_publish(publisher, NULL, message, NULL, &error), &error);
}

START_TEST(a_handler_gets_each_encoding_and_a_newer_version) {
    warren_publisher *publisher = open_publisher(_i);
    struct seen seen = {0};
    assert_ok(store__v1__order__subscribe(warren_basic(node), "order", add_order,
                                          &(warren_subscriber_options){.state = &seen}, &error),
              &error);
    assert_ok(store__v1__order__publish(publisher, NULL, ORDER(LINE(1)), NULL, &error), &error);
    publish(publisher, store__v1__order__to_json(ORDER(LINE(10))));
    warren_message *renamed = store__v2__order__to_message(
        &(Store__V2__Order){.n_lines = 1,
                            .lines = (Store__V2__Line *[]){&(Store__V2__Line){.count = 100}},
                            .coupon = "a"});
    warren_message_set_property(renamed, WARREN_PROPERTY_TYPE, "store.v3.Purchase");
    warren_message_set_header(renamed, "protobuf-type", "store.v3.Purchase");
    warren_message_compress(renamed, "gzip");
    publish(publisher, renamed);
    tally_await(&seen.orders, 3);
    ck_assert_int_eq(seen.items, 111);
    warren_node_close(node);
}
END_TEST

START_TEST(what_the_handler_cannot_have_goes_to_the_dead_letters_with_the_reason) {
    warren_publisher *publisher = open_publisher(_i);
    struct seen seen = {0};
    const warren_subscriber_options options = {.state = &seen, .queue_name = "orders"};
    assert_ok(store__v1__order__subscribe(warren_basic(node), "order", add_order, &options, &error),
              &error);
    assert_ok(store__v1__order__publish(publisher, NULL, ORDER(LINE(-1)), NULL, &error), &error);
    assert_ok(store__v1__line__publish(publisher, NULL, LINE(1), NULL, &error), &error);
    publish(publisher, warren_message_from_bytes("\x12", 1, "application/x-protobuf"));
    publish(publisher, warren_message_from_text("hello"));
    publish(publisher, store__v1__order__to_message(ORDER(LINE(5))));
    tally_await(&seen.orders, 1);
    assert_eventually(rig_queue_length(node, "dead.orders") == 4);
    assert_eventually(rig_logged("lines[0].count must be at least 0") &&
                      rig_logged("the message has the type store.v1.Line, not store.v1.Order") &&
                      rig_logged("lines[0] is malformed protobuf") && rig_logged("malformed JSON"));
    ck_assert_int_eq(seen.items, 5);
    warren_node_close(node);
}
END_TEST

START_TEST(an_event_has_a_typed_handler_too) {
    node = rig_node(_i, NULL);
    struct seen seen = {0};
    assert_ok(store__v1__order__subscribe_events(
                  warren_basic(node), &(warren_event_filter){.type = "order"}, add_order,
                  &(warren_subscriber_options){.state = &seen}, &error),
              &error);
    warren_publisher *events = warren_event_publisher_open(warren_basic(node), NULL, &error);
    assert_ok(warren_emit(events, "order.placed", store__v1__order__to_message(ORDER(LINE(8))),
                          NULL, &error),
              &error);
    tally_await(&seen.orders, 1);
    ck_assert_int_eq(seen.items, 8);
    warren_node_close(node);
}
END_TEST

START_TEST(another_type_is_refused_however_it_was_sent) {
    warren_publisher *publisher = open_publisher(_i);
    warren_process *process = warren_basic(node);
    struct seen seen = {0};
    warren_subscriber_options options = {.state = &seen, .queue_name = "orders"};
    assert_ok(store__v1__order__subscribe(process, "order", add_order, &options, &error), &error);
    options.queue_name = "events";
    assert_ok(store__v1__order__subscribe_events(process, &(warren_event_filter){.type = "order"},
                                                 add_order, &options, &error),
              &error);
    warren_publisher *events = warren_event_publisher_open(process, NULL, &error);
    /* Each of these would decode as an order with no lines. */
    const Store__V1__Line line = {.sku = "kettle"};
    warren_message *messages[] = {store__v1__line__to_message(&line),
                                  store__v1__line__to_json(&line)};
    for (size_t i = 0; i < 2; i++) {
        publish(publisher, warren_message_ref(messages[i]));
        assert_ok(warren_emit(events, "order.placed", messages[i], NULL, &error), &error);
    }
    assert_eventually(rig_queue_length(node, "dead.orders") == 2 &&
                      rig_queue_length(node, "dead.events") == 2);
    assert_eventually(rig_logged("the message has the type store.v1.Line, not store.v1.Order"));
    ck_assert_int_eq(tally_count(&seen.orders), 0);
    warren_node_close(node);
}
END_TEST

struct copied_state {
    struct tally *keys;
    struct seen *seen;
};

static uint64_t key_by_count(warren_message *message, void *state) {
    tally_add(((const struct copied_state *)state)->keys);
    return (uint64_t)store__v1__order__from_message(message, NULL)->lines[0]->count;
}

static void add_to_copied(warren_delivery *delivery, const Store__V1__Order *order, void *state) {
    add_order(delivery, order, ((const struct copied_state *)state)->seen);
}

START_TEST(a_key_function_and_the_handler_get_the_programs_state) {
    warren_publisher *publisher = open_publisher(ON_MEMORY);
    struct tally keys = {0};
    struct seen seen = {0};
    struct copied_state state = {&keys, &seen};
    const warren_subscriber_options options = {
        .state = &state,
        .state_size = sizeof state,
        .dispatch = {.workers = (warren_process *[]){rig_process(node, "pool"), NULL},
                     .key = key_by_count},
    };
    assert_ok(store__v1__order__subscribe(rig_process(node, "dealer"), "order", add_to_copied,
                                          &options, &error),
              &error);
    state = (struct copied_state){0};
    publish(publisher, store__v1__order__to_message(ORDER(LINE(2))));
    tally_await(&seen.orders, 1);
    ck_assert_int_eq(tally_count(&keys), 1);
    ck_assert_ptr_null(
        store__v1__order__subscribe(warren_basic(node), "order", NULL, NULL, &error));
    assert_error(&error, WARREN_INVALID, "the handler is NULL");
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("typed messages");
    TCase *tests = test_case(suite, "messages");
    add_on_both_transports(tests, a_handler_gets_each_encoding_and_a_newer_version);
    add_on_both_transports(tests,
                           what_the_handler_cannot_have_goes_to_the_dead_letters_with_the_reason);
    add_on_both_transports(tests, an_event_has_a_typed_handler_too);
    add_on_both_transports(tests, another_type_is_refused_however_it_was_sent);
    tcase_add_test(tests, a_key_function_and_the_handler_get_the_programs_state);
    return suite;
}
