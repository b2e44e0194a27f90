/* The rules of transport.h on both transports: connections, channels and publishing. The other
 * conformance programs in this folder hold them to the broker's semantics. */
#include "core/container.h"
#include "support/probe_steps.h"

#include <string.h>

static void close_at_once(struct transport *transport, void *argument) {
    transport->operations->close(transport);
}

START_TEST(a_close_is_acknowledged_once) {
    struct probe *probe = probe_open(_i);
    probe_close(probe);
    ck_assert_uint_eq(probe_pending(probe, CHANNEL_CLOSED, 1), 0);
}
END_TEST

START_TEST(may_be_closed_or_destroyed_while_it_connects) {
    struct probe *closed = probe_start(test_url(_i), close_at_once);
    probe_await(closed, CLOSED, 0);
    ck_assert_uint_eq(probe_pending(closed, CONNECTED, 0), 0);
    probe_destroy(probe_start(test_url(_i), NULL));
}
END_TEST

static void publish_letter(struct transport *transport, struct route route, const char *letter) {
    warren_message *message = warren_message_from_text(letter);
    message_seal(message);
    ck_assert(transport->operations->publish(transport, 1, route, message, false, NULL));
    warren_message_release(message);
}

static void publish_and_close(struct transport *transport, void *queue) {
    publish_letter(transport, (struct route){"", queue}, "a");
    transport->operations->close(transport);
}

START_TEST(a_close_sends_what_waits) {
    struct probe *reader = probe_open(_i);
    struct probe *writer = probe_open(_i);
    struct command declare = private_queue("q", NULL);
    probe_ask(reader, 1, declare);
    probe_do(writer, publish_and_close, declare.queue);
    ck_assert_ptr_null(probe_await(writer, CLOSED, 0)->error);
    expect_contents(reader, "q", "a");
}
END_TEST

static void fail_and_carry_on(struct transport *transport, void *queue) {
    publish_letter(transport, (struct route){"", queue}, "a");
    publish_letter(transport, (struct route){queue, "no such exchange"}, "b");
    publish_letter(transport, (struct route){"", queue}, "c");
    transport->operations->command(transport, 1, &(struct command){COMMAND_CONFIRM});
}

START_TEST(a_channel_error_drops_what_follows_and_spares_other_channels) {
    struct probe *probe = probe_open(_i);
    struct command declare = private_queue("q", NULL);
    probe_ask(probe, 1, declare);
    start_consuming(probe, 2, "q", 0);
    probe_do(probe, fail_and_carry_on, declare.queue);
    assert_error(probe_await(probe, CHANNEL_CLOSED, 1)->error, WARREN_NOT_FOUND, "no exchange '");
    ck_assert_uint_eq(probe_pending(probe, ANSWERED, 1), 0);
    probe_open_channel(probe, 1);
    send_letters(probe, "q", "d");
    expect_letters(probe, 2, "ad");
}
END_TEST

static void fail_and_close_channel(struct transport *transport, void *argument) {
    publish_letter(transport, (struct route){test_space(), ""}, "a");
    transport->operations->close_channel(transport, 1);
}

START_TEST(a_channel_that_both_sides_close_is_closed_once) {
    struct probe *probe = probe_open(_i);
    probe_do(probe, fail_and_close_channel, NULL);
    probe_await(probe, CHANNEL_CLOSED, 1);
    probe_open_channel(probe, 1);
    ck_assert_uint_eq(probe_ask(probe, 1, private_queue("q", NULL)).messages, 0);
}
END_TEST

static void close_its_channel(struct transport *transport, void *argument) {
    const struct happening *event = argument;
    transport->operations->close_channel(transport, event->channel);
}

START_TEST(nothing_follows_a_channel_close_made_inside_a_handler) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", NULL));
    send_letters(probe, "q", "abc");
    assert_eventually(counts_of(probe, "q").messages == 3);
    probe_react(probe, DELIVERED, close_its_channel);
    start_consuming(probe, 2, "q", 0);
    ck_assert_ptr_null(probe_await(probe, CHANNEL_CLOSED, 2)->error);
    ck_assert_uint_eq(probe_pending(probe, DELIVERED, 2), 1);
    probe_react(probe, DELIVERED, NULL);
    expect_contents(probe, "q", "abc");
}
END_TEST

static void requeue_it(struct transport *transport, void *argument) {
    const struct happening *event = argument;
    transport->operations->settle(transport, event->channel, event->number, SETTLE_REQUEUE);
}

START_TEST(an_endless_exchange_of_events_leaves_the_loop_responsive) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", NULL));
    probe_react(probe, DELIVERED, requeue_it);
    start_consuming(probe, 2, "q", 1);
    send_letters(probe, "q", "a");
    expect_letters(probe, 2, "aaaaa");
    probe_react(probe, DELIVERED, close_at_once);
    ck_assert_ptr_null(probe_await(probe, CLOSED, 0)->error);
}
END_TEST

START_TEST(confirms_count_from_one_after_they_are_asked_for) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", NULL));
    send_letters(probe, "q", "ab");
    probe_ask(probe, 1, (struct command){COMMAND_CONFIRM});
    send_letters(probe, "q", "cde");
    for (uint64_t sequence = 1; sequence <= 3; sequence++) {
        const struct happening *confirm = probe_await(probe, CONFIRMED, 1);
        ck_assert(confirm->number == sequence && confirm->accepted);
    }
    assert_eventually(counts_of(probe, "q").messages == 5);
    ck_assert_uint_eq(probe_pending(probe, CONFIRMED, 1), 0);
}
END_TEST

START_TEST(only_a_mandatory_message_is_returned_and_then_confirmed) {
    struct probe *probe = probe_open_as_admin(_i);
    const struct route nowhere = {"amq.direct", test_space()};
    probe_ask(probe, 1, (struct command){COMMAND_CONFIRM});
    probe_publish(probe, 1, nowhere, warren_message_from_text("dropped"), false);
    ck_assert(probe_await(probe, CONFIRMED, 1)->accepted);
    probe_publish(probe, 1, nowhere, warren_message_from_text("returned"), true);
    const struct happening *confirm = probe_await(probe, CONFIRMED, 1);
    const struct happening *returned = probe_await(probe, RETURNED, 1);
    ck_assert(confirm->accepted && returned->order < confirm->order);
    ck_assert_str_eq(returned->message->body, "returned");
    ck_assert_str_eq(returned->exchange, nowhere.exchange);
    ck_assert_str_eq(returned->key, nowhere.key);
}
END_TEST

static void publish_too_much(struct transport *transport, void *argument) {
    static char filler[60000];
    memset(filler, 'x', sizeof filler - 1);
    warren_message *message = warren_message_from_text("");
    warren_message_set_header(message, "a", filler);
    warren_message_set_header(message, "b", filler);
    warren_message_set_header(message, "c", filler);
    message_seal(message);
    warren_error error;
    ck_assert(!transport->operations->publish(transport, 1, (struct route){"", "nowhere"}, message,
                                              false, &error));
    ck_assert_int_eq(error.kind, WARREN_TOO_LARGE);
    warren_message_release(message);
}

START_TEST(a_message_that_cannot_be_carried_is_not_counted) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, (struct command){COMMAND_CONFIRM});
    probe_do(probe, publish_too_much, NULL);
    send_letters(probe, "nowhere", "a");
    ck_assert_uint_eq(probe_await(probe, CONFIRMED, 1)->number, 1);
    probe_close_channel(probe, 1);
    ck_assert_uint_eq(probe_pending(probe, CONFIRMED, 1), 0);
}
END_TEST

static void publish_until_congested(struct transport *transport, void *argument) {
    enum { MOST = 100000 };
    static char body[1024];
    memset(body, 'x', sizeof body - 1);
    ck_assert(!transport->operations->is_congested(transport));
    for (int sent = 0; !transport->operations->is_congested(transport); sent++) {
        ck_assert_int_lt(sent, MOST);
        publish_letter(transport, (struct route){"", test_space()}, body);
    }
}

START_TEST(congestion_ends_with_on_drained) {
    struct probe *probe = probe_open(_i);
    for (int round = 0; round < 2; round++) {
        probe_do(probe, publish_until_congested, NULL);
        probe_await(probe, DRAINED, 0);
        probe_ask(probe, 1, (struct command){COMMAND_PREFETCH});
    }
}
END_TEST

/* Takes `message`. */
static const warren_message *round_trip(struct probe *probe, warren_message *message) {
    probe_publish(probe, 1, (struct route){"", spaced("q")}, message, true);
    const struct happening *delivery = probe_await(probe, DELIVERED, 2);
    ck_assert_str_eq(delivery->exchange, "");
    ck_assert_str_eq(delivery->key, spaced("q"));
    ck_assert(message_is_sound(delivery->message) && atomic_load(&delivery->message->sealed));
    return delivery->message;
}

static struct probe *open_with_consumer(int transport) {
    struct probe *probe = probe_open(transport);
    probe_ask(probe, 1, private_queue("q", NULL));
    start_consuming(probe, 2, "q", 0);
    return probe;
}

START_TEST(bodies_of_no_frame_or_of_many_arrive_whole) {
    enum { FRAME_ROOM = 131072 - 8 };
    static const size_t sizes[] = {0, 1, FRAME_ROOM, FRAME_ROOM + 1, 0, 3000000};
    struct probe *probe = open_with_consumer(_i);
    uint64_t seed = 1;
    for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
        warren_message *sent = message_new(sizes[i]);
        for (size_t at = 0; at < sizes[i]; at++)
            sent->body[at] = (char)test_random(&seed, UINT8_MAX + 1);
        const warren_message *received = round_trip(probe, warren_message_ref(sent));
        ck_assert_uint_eq(received->size, sizes[i]);
        ck_assert(memcmp(received->body, sent->body, sizes[i] + 1) == 0);
        ck_assert(!received->headers && !warren_message_content_type(received));
        warren_message_release(sent);
    }
}
END_TEST

START_TEST(properties_arrive_as_they_were_sent) {
    /* The user id is left out, since it must be the login. */
    static const char *const texts[] = {"text/csv", "gzip", "id", "app",
                                        "add",      "back", "7",  "90000"};
    warren_message *sent = message_new(0);
    for (enum property property = 0; property < LENGTH_OF(texts); property++)
        message_set_text(sent, property, texts[property]);
    sent->persistent = true;
    sent->priority = 4;
    sent->timestamp = 1700000000;
    const warren_message *received = round_trip(open_with_consumer(_i), sent);
    for (enum property property = 0; property < LENGTH_OF(texts); property++)
        ck_assert_pstr_eq(message_text(received, property), texts[property]);
    ck_assert(received->persistent && received->priority == 4);
    ck_assert_int_eq(received->timestamp, 1700000000);
}
END_TEST

START_TEST(headers_keep_their_types) {
    struct field inner = {.name = "deep", .kind = FIELD_INTEGER, .integer = -1};
    struct field item = {.kind = FIELD_TABLE, .items = &inner};
    const struct field fields[] = {
        {.name = "null", .kind = FIELD_NULL},
        {.name = "boolean", .kind = FIELD_BOOLEAN, .boolean = true},
        {.name = "integer", .kind = FIELD_INTEGER, .integer = INT64_MIN},
        {.name = "real", .kind = FIELD_REAL, .real = 19.99},
        {.name = "decimal", .kind = FIELD_DECIMAL, .decimal = {1999, 2}},
        {.name = "timestamp", .kind = FIELD_TIMESTAMP, .integer = 1700000000},
        {.name = "text", .kind = FIELD_TEXT, .text = "né", .size = 3},
        {.name = "bytes", .kind = FIELD_BYTES, .text = "a\0b", .size = 3},
        {.name = "list", .kind = FIELD_LIST, .items = &item},
    };
    warren_message *sent = message_new(0);
    for (size_t i = 0; i < LENGTH_OF(fields); i++)
        message_set_field(sent, &fields[i]);
    json_t *expected = warren_message_headers(sent);
    const warren_message *received = round_trip(open_with_consumer(_i), sent);
    json_t *headers = warren_message_headers(received);
    ck_assert(json_equal(headers, expected));
    for (size_t i = 0; i < LENGTH_OF(fields); i++)
        ck_assert_int_eq(field_find(received->headers, fields[i].name)->kind, fields[i].kind);
    json_decref(headers);
    json_decref(expected);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("conformance");
    TCase *tests = probe_case(suite, "life");
    add_on_both_transports(tests, a_close_is_acknowledged_once);
    add_on_both_transports(tests, may_be_closed_or_destroyed_while_it_connects);
    add_on_both_transports(tests, a_close_sends_what_waits);
    add_on_both_transports(tests, a_channel_error_drops_what_follows_and_spares_other_channels);
    add_on_both_transports(tests, a_channel_that_both_sides_close_is_closed_once);
    add_on_both_transports(tests, nothing_follows_a_channel_close_made_inside_a_handler);
    add_on_both_transports(tests, an_endless_exchange_of_events_leaves_the_loop_responsive);
    tests = probe_case(suite, "publishing");
    add_on_both_transports(tests, confirms_count_from_one_after_they_are_asked_for);
    add_on_both_transports(tests, only_a_mandatory_message_is_returned_and_then_confirmed);
    add_on_both_transports(tests, a_message_that_cannot_be_carried_is_not_counted);
    add_on_both_transports(tests, congestion_ends_with_on_drained);
    add_on_both_transports(tests, bodies_of_no_frame_or_of_many_arrive_whole);
    add_on_both_transports(tests, properties_arrive_as_they_were_sent);
    add_on_both_transports(tests, headers_keep_their_types);
    return suite;
}
