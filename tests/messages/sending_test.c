/* What becomes of a message's own properties and headers when it is published. */
#include "messages/samples.h"

static void expect_headers(warren_subscriber *subscriber, const char *expected) {
    warren_message *message = receive(subscriber);
    assert_json(warren_message_headers(message), expected);
    warren_message_release(message);
}

/* ---- Publishing ---- */

START_TEST(a_copy_is_passed_on_whole_and_a_reference_as_a_new_hop) {
    node = rig_node(_i, NULL);
    warren_subscriber *subscriber = numbers_puller(node, "t", NULL);
    warren_process *process = rig_process(node, "relay");
    publisher = publisher_on(process, "t", NULL);
    publish(copy_of(from_the_lab()));
    warren_message *received = receive(subscriber);
    assert_json(warren_message_headers(received), LAB_HEADERS);
    warren_conversation *conversation = warren_conversation_new(NULL, &error);
    const warren_publish_options options = {.conversation = conversation};
    assert_ok(warren_publish(publisher, NULL, warren_message_copy(received), &options, &error),
              &error);
    warren_conversation_release(conversation);
    warren_message *copied = receive(subscriber);
    assert_json(warren_message_headers(copied), LAB_HEADERS);
    assert_json(warren_message_properties(copied),
                "{\"content_type\":\"application/json\",\"reply_to\":\"bench\"}");
    publish(copied);
    warren_message *forwarded = receive(subscriber);
    ck_assert_str_eq(warren_message_header(forwarded, "sender"), warren_process_id(process));
    ck_assert_ptr_null(warren_message_header(forwarded, "source"));
    assert_json(warren_message_properties(forwarded), "{\"content_type\":\"application/json\"}");
    warren_message_release(forwarded);
    warren_message_release(received);
}
END_TEST

/* As a relay must that was written before there were copies, it sets each header that came. */
START_TEST(a_new_message_names_its_own_sender_and_stream) {
    node = rig_node(ON_MEMORY, NULL);
    warren_process *process = rig_process(node, "relay");
    warren_subscriber *subscriber = warren_stream_subscriber_open(process, "r", NULL, NULL, &error);
    publisher = warren_stream_publisher_open(
        process, "r", &(warren_stream_publisher_options){.stream_id = "mine"}, &error);
    warren_message *packet = with_header(from_the_lab(), "stream-id", "\"theirs\"");
    ck_assert(warren_stream_send(publisher, warren_message_copy(packet), NULL, &error));
    expect_headers(subscriber, "{\"sender\":\"lab\",\"seq\":9,\"source\":\"spectrometer-4\","
                               "\"stream-id\":\"theirs\"}");
    ck_assert(warren_stream_send(publisher, packet, NULL, &error));
    packet = receive(subscriber);
    ck_assert_str_eq(warren_message_header(packet, "sender"), warren_process_id(process));
    ck_assert_str_eq(warren_message_header(packet, "stream-id"), "mine");
    ck_assert_str_eq(warren_message_header(packet, "source"), "spectrometer-4");
    warren_message_release(packet);
    assert_eventually(rig_logged("header \"sender\" is replaced") == 1);
    assert_eventually(rig_logged("header \"stream-id\" is replaced") == 1);
}
END_TEST

static void ignore_span(warren_span *span, void *state) {
}

START_TEST(tracing_adds_nothing_to_a_copy) {
    node = rig_node(ON_MEMORY, NULL);
    warren_node *traced = rig_node(ON_MEMORY, NULL);
    assert_ok(warren_trace(traced, &(warren_trace_options){.end = ignore_span}, &error), &error);
    warren_subscriber *subscriber = numbers_puller(node, "t", NULL);
    publisher = numbers_publisher(traced, "t", NULL);
    publish(copy_of(from_the_lab()));
    expect_headers(subscriber, LAB_HEADERS);
    warren_node_close(traced);
}
END_TEST

/* Takes `message`, and returns its headers in their order. */
static char *headers_in_order(warren_message *message) {
    json_t *headers = warren_message_headers(message);
    char *text = json_dumps(headers, JSON_COMPACT);
    json_decref(headers);
    warren_message_release(message);
    return text;
}

START_TEST(a_copy_made_on_a_traced_node_has_the_trace_headers_that_came) {
    static const char *const parents[] = {
        NULL, "none", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"};
    node = rig_node(ON_MEMORY, NULL);
    assert_ok(warren_trace(node, &(warren_trace_options){.end = ignore_span}, &error), &error);
    warren_subscriber *subscriber = numbers_puller(node, "t", NULL);
    publisher = numbers_publisher(node, "t", NULL);
    warren_message *sent = with_header(with_header(numbered(1), "a", "1"), "tracestate", "\"k=v\"");
    if (parents[_i])
        warren_message_set_header(sent, "traceparent", parents[_i]);
    publish(warren_message_copy(with_header(sent, "z", "2")));
    warren_message *received = receive(subscriber);
    ck_assert_pstr_ne(warren_message_header(received, "traceparent"), parents[_i]);
    char *expected = headers_in_order(sent);
    char *copied = headers_in_order(copy_of(received));
    ck_assert_str_eq(copied, expected);
    free(expected);
    free(copied);
}
END_TEST

START_TEST(an_ordered_publisher_overwrites_no_header_in_silence) {
    node = rig_node(ON_MEMORY, NULL);
    publisher = numbers_publisher(node, "t", PUBLISHING(.ordered = true));
    ck_assert(!warren_publish(publisher, NULL, copy_of(from_the_lab()), NULL, &error));
    assert_error(&error, WARREN_INVALID, "seq and source");
    publish(copy_of(numbered(1)));
    publish(from_the_lab());
    publish(from_the_lab());
    warren_log(warren_basic(node), WARREN_LOG_WARNING, "the end");
    assert_eventually(rig_logged("the end") == 1);
    ck_assert_int_eq(rig_logged("header \"seq\" is replaced"), 1);
    ck_assert_int_eq(rig_logged("header \"source\" is replaced"), 1);
}
END_TEST

START_TEST(a_messages_own_values_win_over_its_publishers) {
    node = rig_node(_i, NULL);
    warren_subscriber *subscriber = warren_event_subscriber_open(
        warren_basic(node), &(warren_event_filter){0}, NULL, NULL, &error);
    const warren_event_publisher_options options = {.publisher.persistent = true};
    publisher = warren_event_publisher_open(warren_basic(node), &options, &error);
    warren_message *message = with(numbered(1), WARREN_PROPERTY_DELIVERY_MODE, "1");
    with(with(message, WARREN_PROPERTY_TIMESTAMP, "0"), WARREN_PROPERTY_TYPE, "com.shop.Order");
    assert_ok(warren_emit(publisher, "order", with(message, WARREN_PROPERTY_MESSAGE_ID, "m"), NULL,
                          &error),
              &error);
    warren_delivery *event = warren_pull(subscriber, PATIENCE_MS, &error);
    assert_ok(event, &error);
    ck_assert_str_eq(warren_event_type(event), "order");
    assert_json(warren_message_properties(warren_delivery_message(event)),
                "{\"content_type\":\"application/json\",\"delivery_mode\":1,\"message_id\":\"m\","
                "\"timestamp\":0,\"type\":\"com.shop.Order\"}");
    warren_ack(event);
}
END_TEST

START_TEST(cc_and_bcc_route_a_message_once_and_are_not_packed) {
    open_jobs(rig_node(_i, NULL));
    warren_subscriber *open_copy = numbers_puller(node, "open", NULL);
    warren_subscriber *blind = numbers_puller(node, "blind", NULL);
    hold_io(node);
    publish(numbered(1));
    publish(with_header(with_header(numbered(2), "CC", "[\"open\"]"), "BCC", "[\"blind\"]"));
    publish(with_header(numbered(3), "CC", "[\"open\"]"));
    release_and_flush();
    expect_headers(blind, "{\"CC\":[\"open\"]}");
    publish(receive(open_copy));
    publish(with_header(numbered(4), "CC", "[\"open\"]"));
    numbers_expect(open_copy, 3, 4);
}
END_TEST

static void send_again(warren_message *failed, const warren_error *cause, void *state) {
    ck_assert(cause && cause->kind == WARREN_NOT_FOUND);
    ck_assert(warren_publish(publisher, "t", warren_message_ref(failed), NULL, NULL));
}

START_TEST(a_failed_message_is_sent_again_with_its_properties) {
    node = rig_node(_i, NULL);
    warren_subscriber *subscriber = numbers_puller(node, "t", NULL);
    publisher =
        publisher_on(rig_process(node, "p"), "nowhere", PUBLISHING(.report_unroutable = true));
    const warren_publish_options options = {.done = send_again};
    ck_assert(warren_publish(publisher, NULL, from_the_lab(), &options, &error));
    warren_message *message = receive(subscriber);
    ck_assert_pstr_eq(warren_message_property(message, WARREN_PROPERTY_REPLY_TO), "bench");
    warren_message_release(message);
    ck_assert(warren_publish(publisher, NULL, copy_of(from_the_lab()), &options, &error));
    expect_headers(subscriber, LAB_HEADERS);
}
END_TEST

START_TEST(a_packet_with_a_decimal_does_not_reach_a_retained_stream) {
    node = rig_node(_i, NULL);
    const warren_stream_publisher_options options = {.retention =
                                                         &(warren_retention){.max_bytes = 1 << 20}};
    publisher = warren_stream_publisher_open(warren_basic(node), "r", &options, &error);
    ck_assert(!warren_stream_send(
        publisher, with_header(numbered(1), "h", "{\"$decimal\":\"1.5\"}"), NULL, &error));
    assert_error(&error, WARREN_INVALID, "decimal");
    ck_assert(!warren_stream_send(publisher, with_header(numbered(1), "x-h", TYPED_HEADER), NULL,
                                  &error));
    assert_ok(
        warren_stream_send(publisher, with_header(numbered(1), "h", TYPED_HEADER), NULL, &error) &&
            warren_publisher_flush(publisher, &error),
        &error);
}
END_TEST

START_TEST(a_decimal_that_makes_the_broker_close_the_connection_fails_alone) {
    enum { COUNT = 5 };
    node = rig_node(ON_RABBITMQ, NULL);
    warren_queue *queue = plain_queue(node, "log", &(warren_queue_options){.retained = true});
    publisher = publisher_on(warren_basic(node), NULL, PUBLISHING(.queue = queue));
    warren_future *outcomes[COUNT];
    hold_io(node);
    for (long i = 0; i < COUNT; i++) {
        warren_message *message =
            with_header(numbered(i), "h", i == COUNT / 2 ? "{\"$decimal\":\"1.5\"}" : "1.5");
        outcomes[i] = warren_publish_future(publisher, NULL, copy_of(message), NULL, &error);
    }
    release_io();
    for (long i = 0; i < COUNT; i++) {
        const bool is_sent = warren_future_wait(outcomes[i], PATIENCE_MS, &error);
        ck_assert_msg(is_sent == (i != COUNT / 2), "%ld: %s", i, error.message);
        if (!is_sent)
            assert_error(&error, WARREN_UNCERTAIN, "a stream queue cannot store a decimal");
        warren_future_release(outcomes[i]);
    }
}
END_TEST

/* ---- Packs ---- */

START_TEST(a_pack_and_its_remainder_have_the_priority_of_their_parts) {
    node = rig_node(_i, NULL);
    warren_queue *queue = plain_queue(node, "jobs", &(warren_queue_options){.max_priority = 5});
    warren_subscriber *subscriber =
        numbers_puller(node, "job", SUBSCRIBING(.queue = queue, .prefetch = 1));
    warren_subscriber_close(subscriber);
    publisher = numbers_publisher(node, "job", PUBLISHING(.packed = true));
    hold_io(node);
    static const long order[] = {5, 6, 1, 2, 3, 4};
    static const char *const priorities[] = {NULL, NULL, "5", "5", "5", "2"};
    for (size_t i = 0; i < 6; i++)
        publish(with(numbered(order[i]), WARREN_PROPERTY_PRIORITY, priorities[i]));
    release_and_flush();
    await_length("q.jobs", 3);
    subscriber = numbers_puller(node, "job", SUBSCRIBING(.queue = queue, .prefetch = 1));
    warren_delivery *first = numbers_pull(subscriber, 1);
    warren_listener_pause(warren_subscriber_listener(subscriber));
    warren_ack(first);
    warren_subscriber_close(subscriber);
    numbers_expect(numbers_puller(node, "job", SUBSCRIBING(.queue = queue, .prefetch = 1)), 2, 6);
}
END_TEST

START_TEST(a_part_expires_whatever_was_sent_with_it) {
    open_jobs(rig_node(_i, NULL));
    hold_io(node);
    publish(with(numbered(1), WARREN_PROPERTY_EXPIRATION, "1"));
    publish(with(numbered(2), WARREN_PROPERTY_EXPIRATION, "1"));
    publish(with(numbered(3), WARREN_PROPERTY_EXPIRATION, "600000"));
    publish(with(numbered(4), WARREN_PROPERTY_EXPIRATION, "600000"));
    publish(numbered(5));
    publish(copy_of(numbered(6)));
    release_and_flush();
    const instant expired = clock_after_ms(2);
    assert_eventually(clock_now() > expired && rig_queue_length(node, "q.jobs") == 3);
    numbers_expect(numbers_puller(node, "job", ON_JOBS()), 3, 6);
}
END_TEST

/* ---- user_id ---- */

START_TEST(a_wrong_user_id_fails_alone) {
    enum { COUNT = 60, EVERY = 20 };
    open_jobs(rig_node_at(note_login(test_url(TRANSPORT)), NULL));
    if (!HAS_FEATURE)
        publisher = numbers_publisher(node, "job", NULL);
    warren_future *outcomes[COUNT];
    hold_io(node);
    for (long i = 0, good = 0; i < COUNT; i++) {
        const bool is_wrong = i % EVERY == EVERY / 2;
        const char *user = is_wrong ? "someone else" : (i % 3 ? NULL : login);
        warren_message *message =
            with(numbered(is_wrong ? 0 : ++good), WARREN_PROPERTY_USER_ID, user);
        outcomes[i] = warren_publish_future(publisher, NULL, message, NULL, &error);
    }
    release_io();
    for (long i = 0; i < COUNT; i++) {
        const bool is_sent = warren_future_wait(outcomes[i], PATIENCE_MS, &error);
        ck_assert_msg(is_sent == (i % EVERY != EVERY / 2), "%ld: %s", i, error.message);
        if (!is_sent)
            assert_error(&error, WARREN_CONFLICT, "user_id property set to 'someone else'");
        warren_future_release(outcomes[i]);
    }
    warren_subscriber *subscriber = numbers_puller(node, "job", ON_JOBS());
    numbers_expect(subscriber, 1, COUNT - COUNT / EVERY);
    expect_nothing(subscriber);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("sending");
    TCase *tests = test_case(suite, "sending");
    tcase_add_checked_fixture(tests, NULL, close_node);
    add_on_both_transports(tests, a_copy_is_passed_on_whole_and_a_reference_as_a_new_hop);
    tcase_add_test(tests, a_new_message_names_its_own_sender_and_stream);
    tcase_add_test(tests, tracing_adds_nothing_to_a_copy);
    tcase_add_loop_test(tests, a_copy_made_on_a_traced_node_has_the_trace_headers_that_came, 0, 3);
    tcase_add_test(tests, an_ordered_publisher_overwrites_no_header_in_silence);
    add_on_both_transports(tests, a_messages_own_values_win_over_its_publishers);
    add_on_both_transports(tests, cc_and_bcc_route_a_message_once_and_are_not_packed);
    add_on_both_transports(tests, a_failed_message_is_sent_again_with_its_properties);
    add_on_both_transports(tests, a_packet_with_a_decimal_does_not_reach_a_retained_stream);
    tcase_add_test(tests, a_decimal_that_makes_the_broker_close_the_connection_fails_alone);
    add_on_both_transports(tests, a_pack_and_its_remainder_have_the_priority_of_their_parts);
    add_on_both_transports(tests, a_part_expires_whatever_was_sent_with_it);
    add_four_times(tests, a_wrong_user_id_fails_alone);
    return suite;
}
