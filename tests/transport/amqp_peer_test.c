/* The AMQP transport against a scripted peer: what a real broker will not send on demand. */
#include "core/container.h"
#include "core/headers.h"
#include "support/scripted_peer.h"
#include "support/wire_client.h"
#include "transport/amqp/connection.h"

#include <linux/tcp.h>
#include <netinet/in.h>

struct bytes {
    const char *data;
    size_t size;
};

#define BYTES(literal)                                                                             \
    { literal, sizeof(literal) - 1 }

/* Frames on channel 1. SIZE is one byte. */
#define METHOD(size, payload) "\1\0\1\0\0\0" size payload "\xCE"
#define HEADER(size, payload) "\2\0\1\0\0\0" size payload "\xCE"
#define BODY(size, payload) "\3\0\1\0\0\0" size payload "\xCE"
#define DELIVER METHOD("\x11", "\0\x3c\0\x3c\0011\0\0\0\0\0\0\0\1\0\0\0")
#define OF_TWO_BYTES "\0\x3c\0\0\0\0\0\0\0\0\0\2"
#define ANNOUNCE DELIVER HEADER("\x0e", OF_TWO_BYTES "\0\0")

static struct scripted_peer peer;
static struct wire_client *client;

static void start(void) {
    peer_listen(&peer);
}

static void finish(void) {
    wire_client_destroy(client);
    peer_close(&peer);
}

static void dial(const char *query) {
    client = wire_client_open("amqp://ann:pw@127.0.0.1:%u%s", peer.port, query);
}

static void send_bytes(struct bytes bytes) {
    peer_send(&peer, bytes.data, bytes.size);
}

static void consume_with_frames_of(uint32_t frame_max) {
    dial("?heartbeat=0");
    peer_greet(&peer);
    peer_admit(&peer, frame_max);
    tally_await(&client->connected, 1);
    wire_client_open_channel(client);
    peer_expect(&peer, AMQP_CHANNEL_OPEN_METHOD);
    peer_send_method(&peer, 1, AMQP_CHANNEL_OPEN_OK_METHOD, &(amqp_channel_open_ok_t){0});
    tally_await(&client->answered, 1);
    wire_client_command(client, &(struct command){COMMAND_CONSUME});
    peer_expect(&peer, AMQP_BASIC_CONSUME_METHOD);
    peer_send_method(&peer, 1, AMQP_BASIC_CONSUME_OK_METHOD, &(amqp_basic_consume_ok_t){0});
    tally_await(&client->answered, 2);
}

static void consume(void) {
    consume_with_frames_of(FRAME_MAX);
}

struct mishap {
    struct bytes sent;
    const char *words;
};

static const struct mishap greetings[] = {
    {BYTES("HTTP/1.1 400 Bad Request\r\n\r\n"), "not an AMQP 0-9-1 server; it answers in HTTP"},
    {BYTES("AMQP\0\1\0\0"), "another version"},
    {BYTES("\x15\3\3\0\2\2\x0a"), "try amqps://"},
    {BYTES("SSH-2.0\r\n"), "not an AMQP 0-9-1 server"},
    {BYTES(""), "waiting for the AMQP greeting"},
    {BYTES("\1\0\0\0\0\0\6\0\x0a\0\x0a\0\x09\xCE"), "malformed greeting"},
    {BYTES("\1\0\0\0\0\0\5\0\x0a\0\x29\0\xCE"), "OPEN_OK_METHOD out of turn"},
    {BYTES(DELIVER), "channel 1, which is not open"},
};

START_TEST(a_wrong_greeting_is_named) {
    dial("");
    peer_accept(&peer);
    send_bytes(greetings[_i].sent);
    shutdown(peer.socket, SHUT_WR);
    assert_ends_with(client, WARREN_UNREACHABLE, greetings[_i].words);
    assert_error(&client->cause, WARREN_UNREACHABLE, client->address.label);
}
END_TEST

static const struct mishap frames[] = {
    {BYTES("\1\0\1\0\0\0\x20\0\x3c"), "the other side closed the socket"},
    {BYTES(ANNOUNCE BODY("\1", "a")), "the other side closed the socket"},
    {BYTES("\3\0\1\0\2\0\1"), "a frame of 131073 bytes"},
    {BYTES("\2\0\1\x20\0\0\1"), "a frame of 536870913 bytes"},
    {BYTES("\3\0\1\xff\xff\xff\xff"), "a frame of 4294967295 bytes"},
    {BYTES("\x08\0\0\0\0\0\0\0"), "without its end mark"},
    {BYTES("\x09\0\0\0\0\0\0\xCE"), "unknown type 9"},
    {BYTES("\1\xff\xff\0\0\0\0\xCE"), "channel 65535, which is not open"},
    {BYTES(METHOD("\2", "\0\x3c")), "an unknown method"},
    {BYTES(METHOD("\5", "\0\x3c\0\x3c\x7f")), "malformed AMQP_BASIC_DELIVER"},
    {BYTES(METHOD("\4", "\0\x32\0\x15")), "BIND_OK_METHOD out of turn"},
    {BYTES(DELIVER DELIVER), "DELIVER_METHOD out of turn"},
    {BYTES(BODY("\1", "a")), "content out of turn"},
    {BYTES(DELIVER BODY("\1", "a")), "content out of turn"},
    {BYTES(ANNOUNCE HEADER("\x0e", OF_TWO_BYTES "\0\0")), "content out of turn"},
    {BYTES(ANNOUNCE BODY("\3", "abc")), "a longer body than it announced"},
    {BYTES(DELIVER HEADER("\2", "\0\x3c")), "malformed content header"},
    {BYTES(DELIVER HEADER("\x0f", OF_TWO_BYTES "\x80\0\x09")), "malformed content header"},
    {BYTES(DELIVER HEADER("\x12", OF_TWO_BYTES "\x20\0\0\0\0\1")), "malformed content header"},
    {BYTES(DELIVER HEADER("\x0e", "\0\x3c\0\0\0\0\1\0\0\0\0\0\0\0")), "a body of 1099511627776"},
};

START_TEST(a_malformed_frame_ends_the_connection) {
    consume();
    send_bytes(frames[_i].sent);
    shutdown(peer.socket, SHUT_WR);
    assert_ends_with(client, WARREN_UNREACHABLE, frames[_i].words);
    ck_assert_int_eq(tally_count(&client->received), 0);
}
END_TEST

/* On the loop. */
static void ask_if_reading_directly(void *answer) {
    *(bool *)answer =
        CONTAINER_OF(client->transport, struct connection, transport)->reads_body_of != NULL;
}

static bool reads_directly(void) {
    bool answer = false;
    ck_assert(loop_call(&client->loop, ask_if_reading_directly, &answer));
    return answer;
}

enum body_ending { WHOLE, NO_END_MARK, CUT_SHORT, BODY_ENDINGS };

START_TEST(a_large_body_is_read_straight_into_its_message) {
    enum { SIZE = 1 << 16, FIRST = 100 };
    static char body[SIZE];
    for (size_t i = 0; i < SIZE; i++)
        body[i] = (char)(i % 251);
    consume();
    send_bytes((struct bytes)BYTES(
        DELIVER HEADER("\x0e", "\0\x3c\0\0\0\0\0\0\0\1\0\0\0\0") "\3\0\1\0\1\0\0"));
    peer_send(&peer, body, FIRST);
    assert_eventually(reads_directly());
    peer_send(&peer, body + FIRST, SIZE - FIRST - (_i == CUT_SHORT));
    if (_i == WHOLE) {
        send_bytes((struct bytes)BYTES("\xCE" ANNOUNCE BODY("\2", "ab")));
        tally_await(&client->received, 2);
        ck_assert_mem_eq(client->messages[0]->body, body, SIZE);
        ck_assert_str_eq(client->messages[1]->body, "ab");
        return;
    }
    if (_i == NO_END_MARK)
        send_bytes((struct bytes)BYTES("x"));
    shutdown(peer.socket, SHUT_WR);
    assert_ends_with(client, WARREN_UNREACHABLE,
                     _i == NO_END_MARK ? "without its end mark" : "closed the socket");
    ck_assert_int_eq(tally_count(&client->received), 0);
}
END_TEST

START_TEST(silence_times_out_and_names_the_stage) {
    dial("?connection_timeout=1000");
    if (_i)
        peer_greet(&peer);
    assert_ends_with(client, WARREN_UNREACHABLE,
                     _i ? "timed out after 1000 ms while logging in"
                        : "timed out after 1000 ms while waiting for the AMQP greeting");
}
END_TEST

START_TEST(closing_before_the_greeting_ends_at_once) {
    dial("");
    wire_client_close(client);
    assert_ends_with(client, WARREN_UNREACHABLE, "closed while");
}
END_TEST

static void assert_was_sent(struct bytes bytes) {
    ck_assert_msg(memmem(peer.payload, peer.size, bytes.data, bytes.size), "no %s", bytes.data);
}

START_TEST(the_login_names_the_connection_and_its_capabilities) {
    dial("");
    peer_greet(&peer);
    assert_was_sent((struct bytes)BYTES("PLAIN\0\0\0\7\0ann\0pw"));
    assert_was_sent((struct bytes)BYTES("connection.blockedt\1"));
    assert_was_sent((struct bytes)BYTES("consumer_cancel_notifyt\1"));
    assert_was_sent((struct bytes){test_space(), strlen(test_space())});
}
END_TEST

START_TEST(tuning_stays_within_the_offer) {
    static const struct {
        const char *query;
        amqp_connection_tune_t offer;
        struct bytes agreed;
    } cases[] = {
        {"", {0, 0, 0}, BYTES("\x07\xff\0\2\0\0\0\x1e")},
        {"", {8, 4096, 5}, BYTES("\0\x08\0\0\x10\0\0\5")},
        {"?channel_max=3&frame_max=8192", {8, 0, 5}, BYTES("\0\3\0\0\x20\0\0\5")},
        {"?channel_max=9&frame_max=8192", {8, 4096, 5}, BYTES("\0\x08\0\0\x10\0\0\5")},
        {"?heartbeat=0", {65535, 1 << 20, 60}, BYTES("\x07\xff\0\2\0\0\0\0")},
    };
    amqp_connection_tune_t offer = cases[_i].offer;
    dial(cases[_i].query);
    peer_greet(&peer);
    peer_send_method(&peer, 0, AMQP_CONNECTION_TUNE_METHOD, &offer);
    peer_expect(&peer, AMQP_CONNECTION_TUNE_OK_METHOD);
    assert_was_sent(cases[_i].agreed);
}
END_TEST

/* Delivers "hi" with those headers between a content type and a correlation id. */
static const warren_message *deliver_with(struct bytes table) {
    static uint8_t payload[FRAME_MAX];
    static const struct bytes before = BYTES(OF_TWO_BYTES "\xa4\0\3a/b");
    uint8_t *end = put_number(mempcpy(payload, before.data, before.size), table.size, 4);
    end = mempcpy(mempcpy(end, table.data, table.size), "\2id", 3);
    const long count = tally_count(&client->received);
    send_bytes((struct bytes)BYTES(DELIVER));
    peer_send_frame(&peer, AMQP_FRAME_HEADER, 1, payload, (size_t)(end - payload));
    send_bytes((struct bytes)BYTES(BODY("\1", "h") "\x08\0\0\0\0\0\0\xCE" BODY("\1", "i")));
    tally_await(&client->received, count + 1);
    const warren_message *message = client->messages[count];
    ck_assert_str_eq(message->body, "hi");
    ck_assert_pstr_eq(warren_message_content_type(message), "a/b");
    ck_assert_pstr_eq(message_text(message, PROPERTY_CORRELATION_ID), "id");
    return message;
}

static void assert_undecoded(struct bytes table, warren_error_kind kind) {
    const warren_message *message = deliver_with(table);
    const struct field *raw = message->headers;
    ck_assert_int_eq(message->fault_kind, kind);
    ck_assert_str_eq(raw->name, HEADER_UNDECODED);
    ck_assert(raw->kind == FIELD_BYTES && raw->size == table.size && !raw->next);
    ck_assert(memcmp(raw->text, table.data, table.size) == 0);
}

START_TEST(headers_that_cannot_be_read_fail_only_their_message) {
    enum { LEVELS = 26000, LEVEL_SIZE = 5 };
    static uint8_t deep[2 + LEVELS * LEVEL_SIZE] = {1, 'k'};
    for (size_t level = 0; level < LEVELS; level++) {
        deep[2 + level * LEVEL_SIZE] = 'A';
        put_number(&deep[3 + level * LEVEL_SIZE], (LEVELS - 1 - level) * LEVEL_SIZE, 4);
    }
    consume();
    assert_undecoded((struct bytes){(const char *)deep, sizeof deep}, WARREN_TOO_LARGE);
    assert_undecoded((struct bytes)BYTES("\1aV\1k?"), WARREN_INVALID);
    assert_undecoded((struct bytes)BYTES("\1kS\0\0\0\x09short"), WARREN_INVALID);
    assert_undecoded((struct bytes)BYTES("\1kF\0\0\0\x09"), WARREN_INVALID);
    assert_undecoded((struct bytes)BYTES("\7actor\0xV"), WARREN_INVALID);
    ck_assert(message_is_sound(deliver_with((struct bytes)BYTES("\1kV"))));
}
END_TEST

START_TEST(numbers_of_every_width_are_read) {
    consume();
    const warren_message *message = deliver_with((struct bytes)BYTES(
        "\1ab\xff\1bB\xff\1cs\xff\xfe\1du\xff\xfe\1eI\xff\xff\xff\xfd\1fi\xff\xff\xff\xfd"
        "\1gL\0\0\0\1\0\0\0\0\1hL\xff\xff\xff\xff\xff\xff\xff\xff\1if\x3f\xc0\0\0"));
    json_t *headers = warren_message_headers(message);
    char text[NAME_SIZE] = "";
    json_dumpb(headers, text, sizeof text - 1, JSON_COMPACT);
    json_decref(headers);
    ck_assert_str_eq(text, "{\"a\":-1,\"b\":255,\"c\":-2,\"d\":65534,\"e\":-3,\"f\":4294967293,"
                           "\"g\":4294967296,\"h\":-1,\"i\":1.5}");
}
END_TEST

static uint32_t segments_received(void) {
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    ck_assert_int_eq(getsockopt(peer.socket, IPPROTO_TCP, TCP_INFO, &info, &size), 0);
    return info.tcpi_data_segs_in;
}

START_TEST(the_frames_of_one_turn_leave_in_one_write) {
    enum { MESSAGES = 100 };
    consume();
    const uint32_t before = segments_received();
    ck_assert(wire_client_publish(client, wire_noise(10), MESSAGES, NULL));
    for (int i = 0; i < MESSAGES; i++) {
        peer_expect(&peer, AMQP_BASIC_PUBLISH_METHOD);
        ck_assert_uint_eq(peer_read_frame(&peer), AMQP_FRAME_HEADER);
        ck_assert_uint_eq(peer_read_frame(&peer), AMQP_FRAME_BODY);
    }
    ck_assert_uint_eq(segments_received() - before, 1);
}
END_TEST

START_TEST(small_frames_split_a_body_and_refuse_large_headers) {
    consume_with_frames_of(AMQP_FRAME_MIN_SIZE);
    warren_message *message = wire_noise(1);
    static const char value[AMQP_FRAME_MIN_SIZE];
    message_set_field(message,
                      &(struct field){NULL, "k", FIELD_BYTES, .size = sizeof value, .text = value});
    warren_error error;
    ck_assert(!wire_client_publish(client, message, 1, &error));
    assert_error(&error, WARREN_TOO_LARGE, "frame of 4096 bytes");
    ck_assert(wire_client_publish(client, wire_noise(AMQP_FRAME_MIN_SIZE), 1, NULL));
    peer_expect(&peer, AMQP_BASIC_PUBLISH_METHOD);
    ck_assert_uint_eq(peer_read_frame(&peer), AMQP_FRAME_HEADER);
    peer_read_frame(&peer);
    ck_assert_uint_eq(peer.size, AMQP_FRAME_MIN_SIZE - FRAME_OVERHEAD);
    peer_read_frame(&peer);
    ck_assert_uint_eq(peer.size, FRAME_OVERHEAD);
}
END_TEST

START_TEST(when_both_close_a_channel_each_answers_the_other) {
    consume();
    wire_client_close_channel(client);
    peer_expect(&peer, AMQP_CHANNEL_CLOSE_METHOD);
    send_bytes((struct bytes)BYTES(ANNOUNCE BODY("\2", "hi")));
    peer_send_method(&peer, 1, AMQP_CHANNEL_CLOSE_METHOD, &(amqp_channel_close_t){AMQP_NOT_FOUND});
    peer_send_method(&peer, 1, AMQP_CHANNEL_CLOSE_OK_METHOD, &(amqp_channel_close_ok_t){0});
    peer_expect(&peer, AMQP_CHANNEL_CLOSE_OK_METHOD);
    tally_await(&client->channel_closed, 1);
    ck_assert_int_eq(client->channel_error.kind, WARREN_OK);
    ck_assert_int_eq(tally_count(&client->received), 0);
}
END_TEST

/* RabbitMQ may never send its own close-ok once it has the client's. */
START_TEST(when_both_close_a_channel_the_broker_answers_first) {
    consume();
    wire_client_close_channel(client);
    peer_expect(&peer, AMQP_CHANNEL_CLOSE_METHOD);
    peer_send_method(&peer, 1, AMQP_CHANNEL_CLOSE_METHOD, &(amqp_channel_close_t){AMQP_NOT_FOUND});
    peer_send_method(&peer, 0, AMQP_CONNECTION_UNBLOCKED_METHOD, &(amqp_connection_unblocked_t){0});
    tally_await(&client->blocked, 1); /* So it has read the close. */
    ck_assert_int_eq(tally_count(&client->channel_closed), 0);
    wire_client_close(client);
    peer_expect(&peer, AMQP_CONNECTION_CLOSE_METHOD);
}
END_TEST

static void send_consumer_timeout(void) {
    peer_send_method(&peer, 1, AMQP_CHANNEL_CLOSE_METHOD,
                     &(amqp_channel_close_t){
                         AMQP_PRECONDITION_FAILED,
                         amqp_cstring_bytes("PRECONDITION_FAILED - delivery acknowledgement on "
                                            "channel 1 timed out. Timeout value used: 1000 ms.")});
}

/* The repeats find the number free, then opening again, and then open. None gets an answer. */
START_TEST(a_repeated_close_for_a_consumer_timeout_is_ignored) {
    consume();
    send_bytes((struct bytes)BYTES(ANNOUNCE BODY("\2", "hi")));
    send_consumer_timeout();
    send_consumer_timeout();
    peer_send_method(&peer, 0, AMQP_CONNECTION_UNBLOCKED_METHOD, &(amqp_connection_unblocked_t){0});
    peer_expect(&peer, AMQP_CHANNEL_CLOSE_OK_METHOD);
    tally_await(&client->blocked, 1); /* So it has read both. */
    wire_client_open_channel(client);
    peer_expect(&peer, AMQP_CHANNEL_OPEN_METHOD);
    send_consumer_timeout();
    peer_send_method(&peer, 1, AMQP_CHANNEL_OPEN_OK_METHOD, &(amqp_channel_open_ok_t){0});
    send_consumer_timeout();
    peer_send_method(&peer, 0, AMQP_CONNECTION_UNBLOCKED_METHOD, &(amqp_connection_unblocked_t){0});
    tally_await(&client->blocked, 2);
    wire_client_command(client, &(struct command){COMMAND_CONSUME});
    peer_expect(&peer, AMQP_BASIC_CONSUME_METHOD);
    ck_assert_int_eq(tally_count(&client->channel_closed), 1);
}
END_TEST

START_TEST(what_crosses_a_cancel_raises_nothing_and_goes_back) {
    consume();
    wire_client_command(client, &(struct command){COMMAND_CANCEL});
    peer_expect(&peer, AMQP_BASIC_CANCEL_METHOD);
    peer_send_method(&peer, 1, AMQP_BASIC_CANCEL_METHOD,
                     &(amqp_basic_cancel_t){amqp_cstring_bytes("1"), true});
    peer_send_method(&peer, 1, AMQP_BASIC_CANCEL_OK_METHOD, &(amqp_basic_cancel_ok_t){0});
    send_bytes((struct bytes)BYTES(ANNOUNCE BODY("\2", "hi")));
    peer_expect(&peer, AMQP_BASIC_NACK_METHOD);
    ck_assert_int_eq(tally_count(&client->received) + tally_count(&client->cancelled), 0);
}
END_TEST

START_TEST(the_brokers_notices_become_events) {
    consume();
    peer_send_method(&peer, 0, AMQP_CONNECTION_BLOCKED_METHOD,
                     &(amqp_connection_blocked_t){amqp_cstring_bytes("low on\nmemory")});
    tally_await(&client->blocked, 1);
    ck_assert_str_eq(client->block_reason, "low on\\x0amemory");
    wire_client_is_congested(client); /* Orders that read before the loop's next write. */
    peer_send_method(&peer, 0, AMQP_CONNECTION_UNBLOCKED_METHOD, &(amqp_connection_unblocked_t){0});
    tally_await(&client->blocked, 2);
    ck_assert_str_eq(client->block_reason, "");
    peer_send_method(&peer, 1, AMQP_BASIC_NACK_METHOD, &(amqp_basic_nack_t){1});
    tally_await(&client->refused, 1);
    peer_send_method(&peer, 1, AMQP_BASIC_CANCEL_METHOD,
                     &(amqp_basic_cancel_t){amqp_cstring_bytes("1"), true});
    tally_await(&client->cancelled, 1);
    peer_send_method(&peer, 0, AMQP_CONNECTION_CLOSE_METHOD,
                     &(amqp_connection_close_t){320, amqp_cstring_bytes("CONNECTION_FORCED")});
    peer_expect(&peer, AMQP_CONNECTION_CLOSE_OK_METHOD);
    assert_ends_with(client, WARREN_UNREACHABLE, "the broker closed it: 320 CONNECTION_FORCED");
}
END_TEST

static void read_tls_hello(const char *name) {
    enum { RECORD_HEAD_SIZE = 5 };
    client = wire_client_open("amqps://127.0.0.1:%u?server_name_indication=%s", peer.port, name);
    peer_accept(&peer);
    peer_read(&peer, RECORD_HEAD_SIZE);
    peer_read(&peer, cursor_number(&(struct cursor){peer.payload + 3, 2}, 2));
}

START_TEST(tls_announces_a_name_but_not_an_ip_address) {
    const char *name = _i ? "127.0.0.1" : "mq.test";
    read_tls_hello(name);
    ck_assert_int_eq(memmem(peer.payload, peer.size, name, strlen(name)) == NULL, _i);
    shutdown(peer.socket, SHUT_WR);
    assert_ends_with(client, WARREN_UNREACHABLE, "while setting up TLS");
}
END_TEST

START_TEST(only_an_alert_that_refuses_is_a_denial) {
    read_tls_hello("mq.test");
    if (_i) {
        send_bytes((struct bytes)BYTES("\x15\3\3\0\2\2\x28"));
        assert_ends_with(client, WARREN_DENIED, "handshake failure");
    } else {
        send_bytes((struct bytes)BYTES("\x15\3\3\0\2\2\x50"));
        assert_ends_with(client, WARREN_UNREACHABLE, "internal error");
    }
}
END_TEST

START_TEST(a_header_frame_may_be_many_times_the_agreed_size) {
    enum { SIZE = 9 * FRAME_MAX };
    static uint8_t frame[FRAME_MAX + SIZE];
    static const struct bytes start = BYTES(OF_TWO_BYTES "\x20\0");
    static const struct bytes name = BYTES("\1kx");
    uint8_t *payload = frame + FRAME_HEAD_SIZE;
    uint8_t *end = put_number(mempcpy(payload, start.data, start.size), name.size + 4 + SIZE, 4);
    end = put_number(mempcpy(end, name.data, name.size), SIZE, 4) + SIZE;
    consume();
    send_bytes((struct bytes)BYTES(DELIVER));
    peer_send(&peer, frame, frame_wrap(frame, AMQP_FRAME_HEADER, 1, (size_t)(end - payload)));
    send_bytes((struct bytes)BYTES(BODY("\2", "hi")));
    tally_await(&client->received, 1);
    ck_assert_uint_eq(client->messages[0]->headers->size, SIZE);
    ck_assert(message_is_sound(deliver_with((struct bytes)BYTES("\1kV"))));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("amqp on a scripted peer");
    TCase *tests = test_case(suite, "peer");
    tcase_add_checked_fixture(tests, start, finish);
    tcase_add_loop_test(tests, a_wrong_greeting_is_named, 0, LENGTH_OF(greetings));
    tcase_add_loop_test(tests, a_malformed_frame_ends_the_connection, 0, LENGTH_OF(frames));
    tcase_add_loop_test(tests, a_large_body_is_read_straight_into_its_message, 0, BODY_ENDINGS);
    tcase_add_loop_test(tests, silence_times_out_and_names_the_stage, 0, 2);
    tcase_add_test(tests, closing_before_the_greeting_ends_at_once);
    tcase_add_test(tests, the_login_names_the_connection_and_its_capabilities);
    tcase_add_loop_test(tests, tuning_stays_within_the_offer, 0, 5);
    tcase_add_test(tests, headers_that_cannot_be_read_fail_only_their_message);
    tcase_add_test(tests, a_header_frame_may_be_many_times_the_agreed_size);
    tcase_add_test(tests, numbers_of_every_width_are_read);
    tcase_add_test(tests, the_frames_of_one_turn_leave_in_one_write);
    tcase_add_test(tests, small_frames_split_a_body_and_refuse_large_headers);
    tcase_add_test(tests, when_both_close_a_channel_each_answers_the_other);
    tcase_add_test(tests, when_both_close_a_channel_the_broker_answers_first);
    tcase_add_test(tests, a_repeated_close_for_a_consumer_timeout_is_ignored);
    tcase_add_test(tests, what_crosses_a_cancel_raises_nothing_and_goes_back);
    tcase_add_test(tests, the_brokers_notices_become_events);
    tcase_add_loop_test(tests, tls_announces_a_name_but_not_an_ip_address, 0, 2);
    tcase_add_loop_test(tests, only_an_alert_that_refuses_is_a_denial, 0, 2);
    return suite;
}
