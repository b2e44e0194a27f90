/* Headers exchanges, bindings between exchanges and other ways to route, on both transports. */
#include "core/container.h"
#include "support/probe_steps.h"

#include <string.h>

static void change_binding(struct probe *probe, enum command_kind kind, const char *destination,
                           const char *source, const char *arguments) {
    probe_ask(probe, 1, with_arguments(command_on(kind, destination, source), arguments));
}

static void link_exchanges(struct probe *probe, const char *source, const char *destination,
                           const char *key) {
    probe_ask(probe, 1, exchange_link(COMMAND_BIND_EXCHANGE, source, destination, key));
}

struct header_case {
    const char *arguments;
    const char *letters; /* The messages that match, where "a" has the first headers. */
};

static void check_headers(int transport, const char *const *headers, size_t count,
                          const struct header_case *cases) {
    struct probe *probe = probe_open(transport);
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_HEADERS));
    probe_ask(probe, 1, private_queue("q", NULL));
    probe_ask(probe, 1, (struct command){COMMAND_CONFIRM});
    for (; cases->letters; cases++) {
        change_binding(probe, COMMAND_BIND, "q", "x", cases->arguments);
        for (size_t i = 0; i < count; i++)
            send_with_headers(probe, "x", "same", (char[]){(char)('a' + i), '\0'}, headers[i]);
        for (size_t i = 0; i < count; i++)
            probe_await(probe, CONFIRMED, 1);
        const uint32_t matched = counts_of(probe, "q").messages;
        ck_assert_msg(matched == strlen(cases->letters), "%s matched %u", cases->arguments,
                      matched);
        expect_contents(probe, "q", cases->letters);
        change_binding(probe, COMMAND_UNBIND, "q", "x", cases->arguments);
    }
}

START_TEST(a_headers_exchange_matches_all_or_any) {
    static const char *const headers[] = {NULL,
                                          "{'site': 'oslo'}",
                                          "{'site': 'oslo', 'floor': 2, 'more': 0}",
                                          "{'site': 'rome', 'floor': 2}",
                                          "{'x-team': 'red'}",
                                          "{'x-team': 'red', 'site': 'oslo'}"};
    static const struct header_case cases[] = {
        {NULL, "abcdef"},
        {"{'x-match': 'all'}", "abcdef"},
        {"{'x-match': 'any'}", ""},
        {"{'site': 'oslo', 'floor': 2}", "c"},
        {"{'x-match': 'all', 'site': 'oslo'}", "bcf"},
        {"{'x-match': 'any', 'site': 'oslo', 'floor': 2}", "bcdf"},
        {"{'floor': null}", "cd"},
        {"{'x-team': 'red'}", "abcdef"},
        {"{'x-match': 'any', 'x-team': 'red'}", ""},
        {"{'x-match': 'all-with-x', 'x-team': 'red', 'site': 'oslo'}", "f"},
        {"{'x-match': 'any-with-x', 'x-team': 'red', 'floor': 2}", "cdef"},
        {0},
    };
    check_headers(_i, headers, LENGTH_OF(headers), cases);
}
END_TEST

START_TEST(a_header_matches_by_type_and_value) {
    static const char *const headers[] = {"{'v': 1}",
                                          "{'v': '1'}",
                                          "{'v': true}",
                                          "{'v': 1.5}",
                                          "{'v': {'$bytes': '31'}}",
                                          "{'v': null}",
                                          "{'v': [1, 'x']}",
                                          "{'v': {'a': 1, 'b': [null]}}",
                                          "{'v': {'b': [null], 'a': 1}}",
                                          "{'v': 5000000000}",
                                          "{'v': '1\\u00002'}",
                                          "{'v': []}"};
    static const struct header_case cases[] = {
        {"{'v': 1}", "a"},
        {"{'v': '1'}", "be"},
        {"{'v': true}", "c"},
        {"{'v': false}", ""},
        {"{'v': 1.5}", "d"},
        {"{'v': null}", "abcdefghijkl"},
        {"{'v': [1, 'x']}", "g"},
        {"{'v': [1]}", ""},
        {"{'v': {'b': [null], 'a': 1}}", "h"},
        {"{'v': 5000000000}", "j"},
        {"{'v': '1\\u00002'}", "k"},
        {"{'v': []}", "l"},
        {"{'V': 1}", ""},
        {0},
    };
    check_headers(_i, headers, LENGTH_OF(headers), cases);
}
END_TEST

START_TEST(only_a_headers_exchange_checks_x_match) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_HEADERS));
    probe_ask(probe, 1, exchange_command("y", EXCHANGE_DIRECT));
    probe_ask(probe, 1, private_queue("q", NULL));
    const struct command bind = command_on(COMMAND_BIND, "q", "x");
    assert_error(probe_refusal(probe, 1, with_arguments(bind, "{'x-match': 'some'}")),
                 WARREN_CONFLICT, "Invalid x-match field value <<\"some\">>; expected all, any");
    assert_error(probe_refusal(probe, 1, with_arguments(bind, "{'x-match': 1}")), WARREN_CONFLICT,
                 "Invalid x-match field type signedint");
    change_binding(probe, COMMAND_BIND, "q", "y", "{'x-match': 'some'}");
}
END_TEST

START_TEST(arguments_are_part_of_a_bindings_identity) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_DIRECT));
    probe_ask(probe, 1, private_queue("q", NULL));
    change_binding(probe, COMMAND_BIND, "q", "x", "{'a': 1, 'b': {'c': 2.5, 'd': null}}");
    change_binding(probe, COMMAND_BIND, "q", "x", "{'a': 1, 'b': {'c': 2.5, 'd': null}}");
    change_binding(probe, COMMAND_BIND, "q", "x", "{}");
    send_with_headers(probe, "x", "", "a", NULL);
    change_binding(probe, COMMAND_UNBIND, "q", "x", NULL);
    change_binding(probe, COMMAND_UNBIND, "q", "x", "{'a': 1}");
    send_with_headers(probe, "x", "", "b", NULL);
    change_binding(probe, COMMAND_UNBIND, "q", "x", "{'b': {'d': null, 'c': 2.5}, 'a': 1}");
    send_with_headers(probe, "x", "", "-", NULL);
    send_letters(probe, "q", "c");
    expect_contents(probe, "q", "abc");
}
END_TEST

START_TEST(each_exchange_on_the_way_filters_and_the_delivery_names_the_first) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_TOPIC));
    probe_ask(probe, 1, exchange_command("y", EXCHANGE_HEADERS));
    probe_ask(probe, 1, private_queue("q", NULL));
    link_exchanges(probe, "x", "y", "lab.*");
    change_binding(probe, COMMAND_BIND, "q", "y", "{'site': 'oslo'}");
    start_consuming(probe, 2, "q", 0);
    send_with_headers(probe, "x", "lab.one", "-", "{'site': 'rome'}");
    send_with_headers(probe, "x", "shop.one", "-", "{'site': 'oslo'}");
    send_with_headers(probe, "x", "lab.one", "a", "{'site': 'oslo'}");
    const struct happening *delivery = expect_letters(probe, 2, "a");
    ck_assert_str_eq(delivery->exchange, spaced("x"));
    ck_assert_str_eq(delivery->key, "lab.one");
    probe_ask(probe, 1, exchange_link(COMMAND_UNBIND_EXCHANGE, "x", "y", "lab.*"));
    send_with_headers(probe, "x", "lab.one", "-", "{'site': 'oslo'}");
    send_with_headers(probe, "y", "", "b", "{'site': 'oslo'}");
    expect_letters(probe, 2, "b");
}
END_TEST

START_TEST(a_cycle_of_exchanges_gives_a_queue_one_copy) {
    static const char *const ring[] = {"x", "y", "z"};
    struct probe *probe = probe_open(_i);
    for (size_t i = 0; i < LENGTH_OF(ring); i++) {
        probe_ask(probe, 1, exchange_command(ring[i], EXCHANGE_FANOUT));
        declare_bound(probe, "q", ring[i], "");
    }
    for (size_t i = 0; i < LENGTH_OF(ring); i++) {
        link_exchanges(probe, ring[i], ring[i], "");
        link_exchanges(probe, ring[i], ring[(i + 1) % LENGTH_OF(ring)], "");
    }
    declare_bound(probe, "r", "z", "");
    send_with_headers(probe, "x", "", "a", NULL);
    /* Its bindings in both directions go with it. */
    probe_ask(probe, 1, command_on(COMMAND_DELETE_EXCHANGE, NULL, "y"));
    probe_ask(probe, 1, exchange_command("y", EXCHANGE_FANOUT));
    declare_bound(probe, "r", "y", "");
    send_with_headers(probe, "x", "", "b", NULL);
    send_with_headers(probe, "y", "", "c", NULL);
    expect_contents(probe, "q", "ab");
    expect_contents(probe, "r", "ac");
}
END_TEST

static void declare_with_alternate(struct probe *probe, const char *name, const char *alternate) {
    struct command declare = exchange_command(name, EXCHANGE_DIRECT);
    declare.arguments = json_pack("{ss}", "alternate-exchange", spaced(alternate));
    probe_ask(probe, 1, declare);
}

static void expect_return(struct probe *probe, const char *exchange, const char *key) {
    probe_publish(probe, 1, (struct route){spaced(exchange), key}, warren_message_from_text("-"),
                  true);
    ck_assert_str_eq(probe_await(probe, RETURNED, 1)->key, key);
}

START_TEST(an_alternate_exchange_takes_what_no_binding_matches) {
    struct probe *probe = probe_open(_i);
    declare_with_alternate(probe, "x", "y");
    expect_return(probe, "x", "while the alternate is missing");
    declare_with_alternate(probe, "y", "x");
    probe_ask(probe, 1, exchange_command("empty", EXCHANGE_FANOUT));
    link_exchanges(probe, "x", "empty", "nowhere");
    declare_bound(probe, "q", "x", "known");
    declare_bound(probe, "r", "y", "known");
    declare_bound(probe, "r", "y", "other");
    declare_bound(probe, "r", "y", "nowhere");
    send_with_headers(probe, "x", "known", "a", NULL);
    send_with_headers(probe, "x", "other", "b", NULL);
    expect_return(probe, "x", "nowhere");
    expect_return(probe, "x", "round the cycle");
    expect_contents(probe, "q", "a");
    expect_contents(probe, "r", "b");
}
END_TEST

START_TEST(cc_and_bcc_add_keys_and_bcc_is_removed) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_TOPIC));
    declare_bound(probe, "all", "x", "#");
    declare_bound(probe, "copy", "x", "copy.*");
    declare_bound(probe, "blind", "x", "blind");
    start_consuming(probe, 2, "blind", 0);
    send_with_headers(probe, "x", "key", "a", NULL);
    send_with_headers(probe, "x", "key", "b", "{'CC': ['copy.1', 'copy.2'], 'BCC': ['blind']}");
    send_with_headers(probe, "x", "key", "c", "{'cc': ['copy.1']}");
    const struct happening *delivery = expect_letters(probe, 2, "b");
    ck_assert_str_eq(delivery->key, "key");
    ck_assert(field_find(delivery->message->headers, "CC"));
    ck_assert(!field_find(delivery->message->headers, "BCC"));
    char headers[NAME_SIZE];
    text_format(headers, sizeof headers, "{'BCC': ['%s']}", spaced("copy"));
    send_with_headers(probe, "", spaced("all"), "d", headers);
    expect_contents(probe, "all", "abcd");
    expect_contents(probe, "copy", "bd");
    /* The setters refuse such a header, so it is set under another name. */
    warren_message *message = warren_message_from_text("-");
    warren_message_set_header(message, "cc", "copy.1");
    message->headers->name = "CC";
    probe_publish(probe, 1, (struct route){spaced("x"), "key"}, message, false);
    assert_error(probe_await(probe, CHANNEL_CLOSED, 1)->error, WARREN_CONFLICT,
                 "unacceptable_type_in_header,\"CC\"");
}
END_TEST

static void send_two_on_one_route(struct transport *transport, void *unused) {
    for (int64_t n = 0; n < 2; n++) {
        warren_message *message = warren_message_from_text(n ? "b" : "a");
        warren_message_set_header_integer(message, "n", n);
        message_seal(message);
        ck_assert(transport->operations->publish(transport, 1, (struct route){spaced("x"), ""},
                                                 message, false, NULL));
        warren_message_release(message);
    }
}

START_TEST(messages_of_one_batch_and_route_go_by_their_own_headers) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_FANOUT));
    probe_ask(probe, 1, exchange_command("y", EXCHANGE_HEADERS));
    link_exchanges(probe, "x", "y", "");
    probe_ask(probe, 1, private_queue("q", NULL));
    change_binding(probe, COMMAND_BIND, "q", "y", "{'n': 1}");
    probe_do(probe, send_two_on_one_route, NULL);
    expect_contents(probe, "q", "b");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("conformance of routing");
    TCase *tests = probe_case(suite, "routing");
    add_on_both_transports(tests, a_headers_exchange_matches_all_or_any);
    add_on_both_transports(tests, a_header_matches_by_type_and_value);
    add_on_both_transports(tests, only_a_headers_exchange_checks_x_match);
    add_on_both_transports(tests, arguments_are_part_of_a_bindings_identity);
    add_on_both_transports(tests,
                           each_exchange_on_the_way_filters_and_the_delivery_names_the_first);
    add_on_both_transports(tests, a_cycle_of_exchanges_gives_a_queue_one_copy);
    add_on_both_transports(tests, an_alternate_exchange_takes_what_no_binding_matches);
    add_on_both_transports(tests, cc_and_bcc_add_keys_and_bcc_is_removed);
    add_on_both_transports(tests, messages_of_one_batch_and_route_go_by_their_own_headers);
    return suite;
}
