/* The settings of exchanges, and the arguments of any command, on both transports. */
#include "core/container.h"
#include "core/limits.h"
#include "support/probe_steps.h"

#include <string.h>

static struct command check_exchange(const char *name) {
    struct command command = exchange_command(name, "ignored");
    command.passive = true;
    return command;
}

static void declare_auto_delete(struct probe *probe, const char *name) {
    struct command declare = exchange_command(name, EXCHANGE_FANOUT);
    declare.auto_delete = true;
    probe_ask(probe, 1, declare);
}

static void expect_gone(struct probe *probe, const char *name) {
    assert_error(probe_refusal(probe, 1, check_exchange(name)), WARREN_NOT_FOUND, "no exchange '");
}

START_TEST(an_exchange_keeps_its_flags_and_its_alternate) {
    struct probe *probe = probe_open(_i);
    struct command declare = exchange_command("x", EXCHANGE_HEADERS);
    assert_error(probe_refusal(probe, 1, with_arguments(declare, "{'alternate-exchange': 1}")),
                 WARREN_CONFLICT,
                 "invalid type 'signedint' for arg 'alternate-exchange' in exchange");
    probe_ask(probe, 1, with_arguments(declare, "{'unknown': [1.5, null, {'a': {}}]}"));
    probe_ask(probe, 1, declare);
    assert_error(probe_refusal(probe, 1, with_arguments(declare, "{'alternate-exchange': 'y'}")),
                 WARREN_CONFLICT, "received the value 'y' of type 'longstr' but current is none");
    declare.internal = true;
    assert_error(probe_refusal(probe, 1, declare), WARREN_CONFLICT, "inequivalent arg 'internal'");
    declare.auto_delete = true;
    const warren_error *error = probe_refusal(probe, 1, declare);
    assert_error(error, WARREN_CONFLICT, "inequivalent arg 'auto_delete' for exchange '");
    assert_error(error, WARREN_CONFLICT, "received 'true' but current is 'false'");
}
END_TEST

/* RabbitMQ 4 closes only the channel. */
START_TEST(an_unknown_type_closes_the_connection) {
    struct probe *probe = probe_open(_i);
    const struct command declare = exchange_command("x", "x-no-such-type");
    if (probe_is_at_least(probe, 3, 13)) {
        assert_error(probe_refusal(probe, 1, declare), WARREN_CONFLICT,
                     "unknown exchange type 'x-no-such-type'");
    } else {
        probe_send(probe, 1, declare);
        const warren_error *error = probe_await(probe, CLOSED, 0)->error;
        assert_error(error, WARREN_UNREACHABLE,
                     "503 COMMAND_INVALID - unknown exchange type 'x-no-such-type'");
    }
    expect_gone(probe_open(_i), "x");
}
END_TEST

START_TEST(an_internal_exchange_is_reached_only_through_another) {
    struct probe *probe = probe_open(_i);
    struct command declare = exchange_command("inner", EXCHANGE_FANOUT);
    declare.internal = true;
    probe_ask(probe, 1, declare);
    probe_ask(probe, 1, exchange_command("outer", EXCHANGE_FANOUT));
    probe_ask(probe, 1, exchange_link(COMMAND_BIND_EXCHANGE, "outer", "inner", ""));
    declare_bound(probe, "q", "inner", "");
    send_with_headers(probe, "outer", "", "a", NULL);
    expect_contents(probe, "q", "a");
    send_with_headers(probe, "inner", "", "-", NULL);
    assert_error(probe_await(probe, CHANNEL_CLOSED, 1)->error, WARREN_DENIED,
                 "cannot publish to internal exchange '");
}
END_TEST

START_TEST(an_auto_delete_exchange_goes_with_its_last_binding) {
    struct probe *probe = probe_open(_i);
    declare_auto_delete(probe, "x");
    probe_ask(probe, 1, private_queue("q", NULL));
    declare_bound(probe, "q", "x", "one");
    declare_bound(probe, "q", "x", "two");
    probe_ask(probe, 1, keyed_command(COMMAND_UNBIND, "q", "x", "one"));
    probe_ask(probe, 1, check_exchange("x"));
    probe_ask(probe, 1, keyed_command(COMMAND_UNBIND, "q", "x", "two"));
    expect_gone(probe, "x");
}
END_TEST

START_TEST(auto_deletion_spreads_to_sources_but_not_to_destinations) {
    static const char *const names[] = {"first", "second", "aside"};
    struct probe *probe = probe_open(_i);
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        declare_auto_delete(probe, names[i]);
    probe_ask(probe, 1, exchange_link(COMMAND_BIND_EXCHANGE, "first", "second", ""));
    probe_ask(probe, 1, exchange_link(COMMAND_BIND_EXCHANGE, "first", "aside", ""));
    probe_ask(probe, 1, exchange_link(COMMAND_UNBIND_EXCHANGE, "first", "aside", ""));
    declare_bound(probe, "q", "second", "");
    probe_ask(probe, 1, command_on(COMMAND_DELETE_QUEUE, "q", NULL));
    expect_gone(probe, "second");
    expect_gone(probe, "first");
    probe_ask(probe, 1, check_exchange("aside"));
}
END_TEST

static json_t *nested(int depth) {
    json_t *value = json_object();
    while (--depth)
        value = json_pack("{so}", "k", value);
    return value;
}

static json_t *with_sizes(size_t name_size, size_t value_size) {
    static char letters[LIMIT_HEADERS_SIZE + 1];
    memset(letters, 'k', LIMIT_HEADERS_SIZE);
    return json_pack("{ss}", letters + LIMIT_HEADERS_SIZE - name_size,
                     letters + LIMIT_HEADERS_SIZE - value_size);
}

START_TEST(arguments_that_cannot_be_sent_close_only_their_channel) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("deep", nested(LIMIT_HEADER_DEPTH)));
    probe_ask(probe, 1, private_queue("large", with_sizes(WARREN_NAME_MAX, 60000)));
    assert_error(probe_refusal(probe, 1, private_queue("q", nested(LIMIT_HEADER_DEPTH + 1))),
                 WARREN_INVALID, "nested more than 16 deep");
    assert_error(probe_refusal(probe, 1, private_queue("q", with_sizes(WARREN_NAME_MAX + 1, 1))),
                 WARREN_INVALID, "name has 256 bytes");
    assert_error(probe_refusal(probe, 1, private_queue("q", with_sizes(1, LIMIT_HEADERS_SIZE))),
                 WARREN_TOO_LARGE, "over 65536 bytes");
    assert_error(probe_refusal(probe, 1, private_queue("q", json_array())), WARREN_INVALID,
                 "must be a JSON object");
    probe_ask(probe, 2, passive_command("deep"));
}
END_TEST

static void send_bad_between_good(struct transport *transport, void *unused) {
    const struct command commands[] = {private_queue("a", NULL), private_queue("q", json_true()),
                                       private_queue("b", NULL)};
    for (size_t i = 0; i < LENGTH_OF(commands); i++)
        transport->operations->command(transport, 1, &commands[i]);
}

START_TEST(such_a_refusal_comes_in_its_turn) {
    struct probe *probe = probe_open(_i);
    probe_do(probe, send_bad_between_good, NULL);
    assert_error(probe_await(probe, CHANNEL_CLOSED, 1)->error, WARREN_INVALID, "JSON object");
    ck_assert_uint_eq(probe_pending(probe, ANSWERED, 1), 1);
    assert_error(probe_refusal(probe, 2, passive_command("b")), WARREN_NOT_FOUND, "no queue '");
}
END_TEST

START_TEST(arguments_over_a_small_frame_close_only_their_channel) {
    char url[NAME_SIZE];
    text_format(url, sizeof url, "%s?frame_max=8192", test_url(ON_RABBITMQ));
    struct probe *probe = probe_start(url, NULL);
    probe_await(probe, CONNECTED, 0);
    probe_open_channel(probe, 1);
    assert_error(probe_refusal(probe, 1, private_queue("q", with_sizes(1, 8192))), WARREN_TOO_LARGE,
                 "do not fit the broker's frame of 8192 bytes");
    probe_ask(probe, 1, private_queue("q", with_sizes(1, 7000)));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("conformance of exchanges");
    TCase *tests = probe_case(suite, "declaring");
    add_on_both_transports(tests, an_exchange_keeps_its_flags_and_its_alternate);
    add_on_both_transports(tests, an_unknown_type_closes_the_connection);
    add_on_both_transports(tests, an_internal_exchange_is_reached_only_through_another);
    add_on_both_transports(tests, an_auto_delete_exchange_goes_with_its_last_binding);
    add_on_both_transports(tests, auto_deletion_spreads_to_sources_but_not_to_destinations);
    add_on_both_transports(tests, arguments_that_cannot_be_sent_close_only_their_channel);
    add_on_both_transports(tests, such_a_refusal_comes_in_its_turn);
    tcase_add_test(tests, arguments_over_a_small_frame_close_only_their_channel);
    return suite;
}
