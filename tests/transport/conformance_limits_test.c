/* Expiry, length limits and dead letters, on both transports. */
#include "core/container.h"
#include "support/probe_steps.h"
#include "transport/amqp/frame.h"

#include <stdlib.h>

enum { SOON_MS = 50 };

/* Takes `arguments`, and returns them with a route for dead letters. */
static json_t *dying_into(const char *queue, json_t *arguments) {
    json_object_set_new(arguments, "x-dead-letter-exchange", json_string(""));
    json_object_set_new(arguments, "x-dead-letter-routing-key", json_string(spaced(queue)));
    return arguments;
}

/* Channel 2 consumes the dead letters of the queue "q". Takes `arguments`. */
static struct probe *open_with_dead_letters(int transport, json_t *arguments) {
    struct probe *probe = probe_open(transport);
    probe_ask(probe, 1, private_queue("dead", NULL));
    probe_ask(probe, 1, private_queue("q", dying_into("dead", arguments)));
    start_consuming(probe, 2, "dead", 0);
    return probe;
}

static void assert_death(const struct happening *letter, size_t index, const char *queue,
                         const char *reason, int count) {
    json_t *headers = warren_message_headers(letter->message);
    const json_t *death = json_array_get(json_object_get(headers, "x-death"), index);
    ck_assert_pstr_eq(json_string_value(json_object_get(death, "queue")), spaced(queue));
    ck_assert_pstr_eq(json_string_value(json_object_get(death, "reason")), reason);
    ck_assert_int_eq(json_integer_value(json_object_get(death, "count")), count);
    json_decref(headers);
}

static void send_expiring(struct probe *probe, const char *letter, const char *expiration) {
    warren_message *message = warren_message_from_text(letter);
    message_set_text(message, PROPERTY_EXPIRATION, expiration);
    probe_publish(probe, 1, (struct route){"", spaced("q")}, message, false);
}

START_TEST(a_message_expires_with_no_consumer_and_not_before_its_time) {
    struct probe *probe = open_with_dead_letters(_i, json_pack("{si}", "x-message-ttl", SOON_MS));
    const instant earliest = clock_after_ms(SOON_MS - 1);
    send_letters(probe, "q", "ab");
    const struct happening *letter = expect_letters(probe, 2, "ab");
    ck_assert(clock_now() >= earliest && !letter->redelivered);
    ck_assert_str_eq(letter->key, spaced("dead"));
    ck_assert_pstr_eq(warren_message_header(letter->message, "x-first-death-reason"), "expired");
    assert_death(letter, 0, "q", "expired", 1);
    assert_eventually(counts_of(probe, "q").messages == 0);
}
END_TEST

START_TEST(expiry_outlives_the_connection_that_published) {
    struct probe *probe = open_with_dead_letters(_i, json_pack("{si}", "x-message-ttl", SOON_MS));
    struct probe *publisher = probe_open(_i);
    send_letters(publisher, "q", "a");
    probe_close(publisher);
    expect_letters(probe, 2, "a");
}
END_TEST

START_TEST(the_shorter_life_counts_and_a_dead_letter_loses_its_expiration) {
    struct probe *probe = open_with_dead_letters(_i, json_pack("{si}", "x-message-ttl", 600000));
    send_expiring(probe, "a", "10");
    send_letters(probe, "q", "b");
    ck_assert_ptr_null(message_text(expect_letters(probe, 2, "a")->message, PROPERTY_EXPIRATION));
    expect_contents(probe, "q", "b");
}
END_TEST

START_TEST(with_no_time_to_live_only_a_waiting_consumer_gets_it) {
    struct probe *probe = open_with_dead_letters(_i, json_object());
    start_consuming(probe, 3, "q", 1);
    send_expiring(probe, "a", "0");
    send_expiring(probe, "b", "0");
    expect_letters(probe, 3, "a");
    expect_letters(probe, 2, "b");
}
END_TEST

START_TEST(an_expiration_that_is_no_number_is_a_channel_error) {
    struct probe *probe = probe_open(_i);
    send_expiring(probe, "a", "soon");
    assert_error(probe_await(probe, CHANNEL_CLOSED, 1)->error, WARREN_CONFLICT,
                 "invalid expiration 'soon'");
}
END_TEST

START_TEST(an_expiration_is_from_zero_to_ten_years) {
    static const char *const invalid[] = {"", "-1", "1.5", " 1", "1s", "315360000001"};
    struct probe *probe = open_with_dead_letters(_i, json_object());
    send_expiring(probe, "a", "315360000000");
    send_expiring(probe, "b", "+060000");
    expect_contents(probe, "q", "ab");
    for (size_t i = 0; i < LENGTH_OF(invalid); i++) {
        send_expiring(probe, "c", invalid[i]);
        assert_error(probe_await(probe, CHANNEL_CLOSED, 1)->error, WARREN_CONFLICT,
                     "invalid expiration '");
        probe_open_channel(probe, 1);
    }
}
END_TEST

START_TEST(only_the_head_expires) {
    struct probe *probe = open_with_dead_letters(_i, json_object());
    send_expiring(probe, "a", "600000");
    send_expiring(probe, "b", "1");
    /* A later expiry in another queue shows that the time of "b" is up. */
    probe_ask(
        probe, 1,
        private_queue("clock", dying_into("dead", json_pack("{si}", "x-message-ttl", SOON_MS))));
    send_letters(probe, "clock", "t");
    expect_letters(probe, 2, "t");
    ck_assert_uint_eq(counts_of(probe, "q").messages, 2);
    start_consuming(probe, 3, "q", 0);
    expect_letters(probe, 3, "a");
    assert_death(expect_letters(probe, 2, "b"), 0, "q", "expired", 1);
}
END_TEST

START_TEST(a_queue_expires_once_it_is_unused) {
    enum { EXPIRES_MS = 1000 };
    struct probe *probe =
        open_with_dead_letters(_i, json_pack("{si}", "x-message-ttl", EXPIRES_MS));
    probe_ask(probe, 1, private_queue("brief", json_pack("{si}", "x-expires", EXPIRES_MS)));
    start_consuming(probe, 3, "brief", 0);
    /* Its dead letter tells that the time has passed. */
    send_letters(probe, "q", "a");
    expect_letters(probe, 2, "a");
    ck_assert_uint_eq(counts_of(probe, "brief").consumers, 1);
    probe_close_channel(probe, 3);
    const struct route route = {"", spaced("brief")};
    assert_eventually((probe_publish(probe, 1, route, message_new(0), true),
                       probe_pending(probe, RETURNED, 1) > 0));
}
END_TEST

START_TEST(a_full_queue_drops_its_oldest) {
    const char *limit = _i < TRANSPORT_COUNT ? "x-max-length" : "x-max-length-bytes";
    struct probe *probe = open_with_dead_letters(_i % TRANSPORT_COUNT, json_pack("{si}", limit, 2));
    send_letters(probe, "q", "abcde");
    assert_death(expect_letters(probe, 2, "abc"), 0, "q", "maxlen", 1);
    expect_contents(probe, "q", "de");
}
END_TEST

START_TEST(a_full_queue_may_refuse_the_newest_instead) {
    struct probe *probe = open_with_dead_letters(
        _i, json_pack("{siss}", "x-max-length", 2, "x-overflow", "reject-publish"));
    probe_ask(probe, 1, (struct command){COMMAND_CONFIRM});
    for (uint64_t sequence = 1; sequence <= 3; sequence++) {
        send_letters(probe, "q", (char[]){(char)('0' + sequence), '\0'});
        const struct happening *confirm = probe_await(probe, CONFIRMED, 1);
        ck_assert(confirm->number == sequence && confirm->accepted == (sequence <= 2));
    }
    expect_contents(probe, "q", "12");
    ck_assert_uint_eq(probe_pending(probe, DELIVERED, 2), 0);
    send_letters(probe, "q", "4");
    ck_assert(probe_await(probe, CONFIRMED, 1)->accepted);
}
END_TEST

START_TEST(a_dead_letter_keeps_its_key_unless_the_queue_names_one) {
    struct probe *probe = probe_open_as_admin(_i);
    declare_bound(probe, "dead", "amq.direct", spaced("q"));
    probe_ask(probe, 1,
              private_queue("q", json_pack("{ss}", "x-dead-letter-exchange", "amq.direct")));
    start_consuming(probe, 2, "dead", 0);
    start_consuming(probe, 3, "q", 0);
    send_letters(probe, "q", "a");
    probe_settle(probe, 3, expect_letters(probe, 3, "a")->number, SETTLE_REJECT);
    const struct happening *letter = expect_letters(probe, 2, "a");
    ck_assert_str_eq(letter->exchange, "amq.direct");
    ck_assert_str_eq(letter->key, spaced("q"));
    assert_death(letter, 0, "q", "rejected", 1);
}
END_TEST

START_TEST(a_retry_loop_counts_its_rounds) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", dying_into("wait", json_object())));
    probe_ask(probe, 1,
              private_queue("wait", dying_into("q", json_pack("{si}", "x-message-ttl", 5))));
    start_consuming(probe, 2, "q", 0);
    send_letters(probe, "q", "a");
    const struct happening *delivery = expect_letters(probe, 2, "a");
    for (int round = 1; round <= 3; round++) {
        probe_settle(probe, 2, delivery->number, SETTLE_REJECT);
        delivery = expect_letters(probe, 2, "a");
        assert_death(delivery, 0, "wait", "expired", round);
        assert_death(delivery, 1, "q", "rejected", round);
    }
}
END_TEST

static void assert_header(const warren_message *message, const char *name, json_t *expected) {
    json_t *value = warren_message_header_json(message, name);
    ck_assert_msg(value == expected || json_equal(value, expected), "%s is %s", name,
                  json_dumps(value, JSON_ENCODE_ANY));
    json_decref(value);
    json_decref(expected);
}

/* Takes `expected`, which lacks the time. */
static void assert_only_record(const warren_message *letter, json_t *expected) {
    json_t *deaths = warren_message_header_json(letter, "x-death");
    json_t *time = json_object_get(json_array_get(deaths, 0), "time");
    ck_assert_int_le(llabs(json_integer_value(json_object_get(time, "$timestamp")) -
                           clock_epoch_ms() / MS_PER_SECOND),
                     PATIENCE_MS / MS_PER_SECOND);
    json_object_set(expected, "time", time);
    json_decref(deaths);
    assert_header(letter, "x-death", json_pack("[o]", expected));
}

START_TEST(a_death_is_recorded_in_full_and_the_first_is_remembered) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_FANOUT));
    probe_ask(probe, 1, private_queue("last", NULL));
    probe_ask(probe, 1, private_queue("dead", dying_into("last", json_object())));
    probe_ask(probe, 1, private_queue("q", dying_into("dead", json_object())));
    probe_ask(probe, 1, command_on(COMMAND_BIND, "q", "x"));
    start_consuming(probe, 2, "dead", 0);
    start_consuming(probe, 3, "last", 0);
    warren_message *message = warren_message_from_text("a");
    message_set_text(message, PROPERTY_EXPIRATION, "1");
    probe_publish(probe, 1, (struct route){spaced("x"), "key"}, message, false);
    const struct happening *letter = expect_letters(probe, 2, "a");
    assert_only_record(letter->message,
                       json_pack("{si ss ss ss s[s] ss}", "count", 1, "reason", "expired", "queue",
                                 spaced("q"), "exchange", spaced("x"), "routing-keys", "key",
                                 "original-expiration", "1"));
    probe_settle(probe, 2, letter->number, SETTLE_REJECT);
    letter = expect_letters(probe, 3, "a");
    assert_death(letter, 0, "dead", "rejected", 1);
    assert_header(letter->message, "x-first-death-reason", json_string("expired"));
    assert_header(letter->message, "x-first-death-queue", json_string(spaced("q")));
    assert_header(letter->message, "x-first-death-exchange", json_string(spaced("x")));
}
END_TEST

START_TEST(a_repeated_death_keeps_its_first_record) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_FANOUT));
    probe_ask(probe, 1, private_queue("q", dying_into("q", json_object())));
    probe_ask(probe, 1, command_on(COMMAND_BIND, "q", "x"));
    start_consuming(probe, 2, "q", 0);
    send_with_headers(probe, "x", "key", "a", NULL);
    for (int round = 0; round < 2; round++)
        probe_settle(probe, 2, expect_letters(probe, 2, "a")->number, SETTLE_REJECT);
    assert_only_record(expect_letters(probe, 2, "a")->message,
                       json_pack("{si ss ss ss s[s]}", "count", 2, "reason", "rejected", "queue",
                                 spaced("q"), "exchange", spaced("x"), "routing-keys", "key"));
}
END_TEST

START_TEST(a_dead_letter_is_routed_by_all_its_keys_unless_the_queue_names_one) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_FANOUT));
    probe_ask(probe, 1, exchange_command("dlx", EXCHANGE_DIRECT));
    static const char *const keys[] = {"key", "copy", "blind", "named"};
    for (size_t i = 0; i < LENGTH_OF(keys); i++)
        declare_bound(probe, keys[i], "dlx", keys[i]);
    json_t *arguments =
        json_pack("{si ss}", "x-message-ttl", 0, "x-dead-letter-exchange", spaced("dlx"));
    probe_ask(probe, 1, private_queue("q", json_copy(arguments)));
    json_object_set_new(arguments, "x-dead-letter-routing-key", json_string("named"));
    probe_ask(probe, 1, private_queue("r", arguments));
    probe_ask(probe, 1, command_on(COMMAND_BIND, "q", "x"));
    probe_ask(probe, 1, command_on(COMMAND_BIND, "r", "x"));
    send_with_headers(probe, "x", "key", "a", "{'CC': ['copy'], 'BCC': ['blind']}");
    start_consuming(probe, 2, "named", 0);
    const warren_message *letter = expect_letters(probe, 2, "a")->message;
    assert_only_record(letter, json_pack("{si ss ss ss s[ss]}", "count", 1, "reason", "expired",
                                         "queue", spaced("r"), "exchange", spaced("x"),
                                         "routing-keys", "key", "copy"));
    if (!probe_is_at_least(probe, 3, 13))
        assert_header(letter, "CC", NULL);
    for (size_t i = 0; i < 3; i++)
        expect_contents(probe, keys[i], "a");
}
END_TEST

START_TEST(a_dead_letter_may_pass_an_internal_headers_exchange) {
    struct probe *probe = probe_open(_i);
    struct command declare = exchange_command("dlx", EXCHANGE_HEADERS);
    declare.internal = true;
    probe_ask(probe, 1, declare);
    probe_ask(probe, 1, private_queue("dead", NULL));
    probe_ask(probe, 1, with_arguments(command_on(COMMAND_BIND, "dead", "dlx"), "{'keep': true}"));
    probe_ask(probe, 1,
              private_queue("q", json_pack("{si ss}", "x-message-ttl", 1, "x-dead-letter-exchange",
                                           spaced("dlx"))));
    send_with_headers(probe, "", spaced("q"), "a", "{'keep': false}");
    send_with_headers(probe, "", spaced("q"), "b", "{'keep': true}");
    expect_contents(probe, "dead", "b");
}
END_TEST

START_TEST(a_dead_letter_does_not_go_in_circles) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", dying_into("q", json_pack("{si}", "x-max-length", 1))));
    send_letters(probe, "q", "ab");
    expect_contents(probe, "q", "b");
}
END_TEST

/* Only another client can publish such headers, so mem:// never meets them. */
START_TEST(a_dead_letter_arrives_though_its_headers_have_outgrown_a_frame) {
    static const char value[FRAME_MAX - 50];
    struct probe *probe =
        open_with_dead_letters(ON_RABBITMQ, json_pack("{si}", "x-message-ttl", 0));
    warren_message *message = warren_message_from_text("a");
    message_set_field(message,
                      &(struct field){NULL, "k", FIELD_BYTES, .size = sizeof value, .text = value});
    probe_publish(probe, 1, (struct route){"", spaced("q")}, message, false);
    assert_death(expect_letters(probe, 2, "a"), 0, "q", "expired", 1);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("conformance of limits");
    TCase *tests = probe_case(suite, "time");
    add_on_both_transports(tests, a_message_expires_with_no_consumer_and_not_before_its_time);
    add_on_both_transports(tests, expiry_outlives_the_connection_that_published);
    add_on_both_transports(tests, the_shorter_life_counts_and_a_dead_letter_loses_its_expiration);
    add_on_both_transports(tests, with_no_time_to_live_only_a_waiting_consumer_gets_it);
    add_on_both_transports(tests, an_expiration_that_is_no_number_is_a_channel_error);
    add_on_both_transports(tests, an_expiration_is_from_zero_to_ten_years);
    add_on_both_transports(tests, only_the_head_expires);
    add_on_both_transports(tests, a_queue_expires_once_it_is_unused);
    tests = probe_case(suite, "length");
    tcase_add_loop_test(tests, a_full_queue_drops_its_oldest, 0, 2 * TRANSPORT_COUNT);
    add_on_both_transports(tests, a_full_queue_may_refuse_the_newest_instead);
    tests = probe_case(suite, "dead letters");
    add_on_both_transports(tests, a_dead_letter_keeps_its_key_unless_the_queue_names_one);
    add_on_both_transports(tests, a_retry_loop_counts_its_rounds);
    add_on_both_transports(tests, a_death_is_recorded_in_full_and_the_first_is_remembered);
    add_on_both_transports(tests, a_repeated_death_keeps_its_first_record);
    add_on_both_transports(tests,
                           a_dead_letter_is_routed_by_all_its_keys_unless_the_queue_names_one);
    add_on_both_transports(tests, a_dead_letter_may_pass_an_internal_headers_exchange);
    add_on_both_transports(tests, a_dead_letter_does_not_go_in_circles);
    tcase_add_test(tests, a_dead_letter_arrives_though_its_headers_have_outgrown_a_frame);
    return suite;
}
