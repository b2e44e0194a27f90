/* Declaring, binding and routing, on both transports. */
#include "core/container.h"
#include "support/probe_steps.h"

#include <string.h>

static void send_via(struct probe *probe, const char *exchange, const char *key, const char *body) {
    probe_publish(probe, 1, (struct route){spaced(exchange), key}, warren_message_from_text(body),
                  false);
}

START_TEST(a_passive_declare_only_checks) {
    struct probe *probe = probe_open(_i);
    struct command exchange = exchange_command("x", EXCHANGE_FANOUT);
    exchange.passive = true;
    assert_error(probe_refusal(probe, 1, exchange), WARREN_NOT_FOUND, "NOT_FOUND - no exchange '");
    assert_error(probe_refusal(probe, 1, passive_command("q")), WARREN_NOT_FOUND, "no queue '");
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_TOPIC));
    probe_ask(probe, 1, exchange);
    probe_ask(probe, 1, private_queue("q", json_pack("{si}", "x-max-length", 5)));
    ck_assert_uint_eq(counts_of(probe, "q").consumers, 0);
}
END_TEST

static void declare_three_at_once(struct transport *transport, void *unused) {
    const struct command commands[] = {private_queue("a", NULL), passive_command("missing"),
                                       private_queue("b", NULL)};
    for (size_t i = 0; i < LENGTH_OF(commands); i++)
        transport->operations->command(transport, 1, &commands[i]);
}

START_TEST(a_refusal_drops_the_commands_behind_it) {
    struct probe *probe = probe_open(_i);
    probe_do(probe, declare_three_at_once, NULL);
    assert_error(probe_await(probe, CHANNEL_CLOSED, 1)->error, WARREN_NOT_FOUND, "missing'");
    ck_assert_uint_eq(probe_pending(probe, ANSWERED, 1), 1);
    probe_ask(probe, 2, passive_command("a"));
    assert_error(probe_refusal(probe, 2, passive_command("b")), WARREN_NOT_FOUND, "no queue '");
}
END_TEST

START_TEST(an_exchange_keeps_its_type_and_durability) {
    struct probe *probe = probe_open(_i);
    struct command declare = exchange_command("x", EXCHANGE_TOPIC);
    probe_ask(probe, 1, declare);
    probe_ask(probe, 1, declare);
    assert_error(probe_refusal(probe, 1, exchange_command("x", EXCHANGE_DIRECT)), WARREN_CONFLICT,
                 "received 'direct' but current is 'topic'");
    declare.durable = true;
    assert_error(probe_refusal(probe, 1, declare), WARREN_CONFLICT,
                 "inequivalent arg 'durable' for exchange '");
}
END_TEST

START_TEST(a_conflicting_queue_names_the_argument_and_both_values) {
    static const struct {
        const char *arguments;
        const char *name;
        const char *values;
    } conflicts[] = {
        {"{\"x-max-length\": 6}", "arg 'x-max-length' for", "received '6' but current is '5'"},
        {"{}", "arg 'x-max-length' for",
         "received none but current is the value '5' of type 'signedint'"},
        {"{\"x-max-length\": 5, \"x-overflow\": \"reject-publish\"}", "arg 'x-overflow' for",
         "received the value 'reject-publish' of type 'longstr' but current is none"},
    };
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", json_pack("{si}", "x-max-length", 5)));
    probe_ask(probe, 1, private_queue("q", json_pack("{sisi}", "x-max-length", 5, "unknown", 1)));
    for (size_t i = 0; i < LENGTH_OF(conflicts); i++) {
        const warren_error *error = probe_refusal(
            probe, 1, private_queue("q", json_loads(conflicts[i].arguments, 0, NULL)));
        assert_error(error, WARREN_CONFLICT, conflicts[i].name);
        assert_error(error, WARREN_CONFLICT, conflicts[i].values);
        ck_assert(!error->retryable);
    }
}
END_TEST

START_TEST(invalid_arguments_are_named) {
    static const char *const invalid[] = {
        "{\"x-message-ttl\": -1}",
        "{\"x-expires\": 0}",
        "{\"x-max-length\": \"5\"}",
        "{\"x-overflow\": \"no\"}",
        "{\"x-dead-letter-routing-key\": \"k\"}",
        "{\"x-max-age\": \"1D\"}",
        "{\"x-max-priority\": 256}",
        "{\"x-max-priority\": 1.5}",
        "{\"x-message-ttl\": 315360000001}",
        "{\"x-message-ttl\": null}",
        "{\"x-queue-mode\": \"idle\"}",
        "{\"x-queue-version\": 3}",
        "{\"x-dead-letter-exchange\": []}",
        "{\"x-dead-letter-strategy\": \"at-least-once\"}",
    };
    struct probe *probe = probe_open(_i);
    for (size_t i = 0; i < LENGTH_OF(invalid); i++) {
        json_t *arguments = json_loads(invalid[i], 0, NULL);
        const warren_error *error =
            probe_refusal(probe, 1, private_queue("q", json_incref(arguments)));
        assert_error(error, WARREN_CONFLICT, json_object_iter_key(json_object_iter(arguments)));
        json_decref(arguments);
    }
    assert_error(
        probe_refusal(probe, 1, private_queue("q", json_pack("{ss}", "x-queue-type", "quorum"))),
        WARREN_CONFLICT, "invalid property 'exclusive-owner'");
}
END_TEST

START_TEST(the_brokers_own_names_are_protected) {
    struct probe *probe = probe_open_as_admin(_i);
    probe_ask(probe, 1, private_queue("q", NULL));
    const struct command denied[] = {
        private_queue("amq.mine", NULL),
        exchange_command("amq.mine", EXCHANGE_TOPIC),
        exchange_command("", EXCHANGE_DIRECT),
        command_on(COMMAND_DELETE_EXCHANGE, NULL, ""),
        keyed_command(COMMAND_BIND, "q", "", "key"),
        command_on(COMMAND_DELETE_EXCHANGE, NULL, "amq.match"),
        exchange_link(COMMAND_BIND_EXCHANGE, "", "amq.topic", "key"),
        exchange_link(COMMAND_BIND_EXCHANGE, "amq.topic", "", "key"),
    };
    for (size_t i = 0; i < LENGTH_OF(denied); i++)
        assert_error(probe_refusal(probe, 1, denied[i]), WARREN_DENIED, "ACCESS_REFUSED - ");
}
END_TEST

START_TEST(what_is_missing_can_be_removed_but_not_used) {
    struct probe *probe = probe_open_as_admin(_i);
    probe_ask(probe, 1, private_queue("q", NULL));
    probe_ask(probe, 1, command_on(COMMAND_DELETE_QUEUE, "none", NULL));
    probe_ask(probe, 1, command_on(COMMAND_DELETE_EXCHANGE, NULL, "none"));
    probe_ask(probe, 1, command_on(COMMAND_UNBIND, "none", "none"));
    probe_ask(probe, 1, command_on(COMMAND_UNBIND, "q", "amq.topic"));
    probe_ask(probe, 1, exchange_link(COMMAND_UNBIND_EXCHANGE, "amq.topic", "none", ""));
    const struct command uses[] = {
        command_on(COMMAND_PURGE_QUEUE, "none", NULL),
        command_on(COMMAND_CONSUME, "none", NULL),
        command_on(COMMAND_BIND, "none", "amq.topic"),
        command_on(COMMAND_BIND, "q", "none"),
        exchange_link(COMMAND_BIND_EXCHANGE, "none", "amq.topic", ""),
        exchange_link(COMMAND_BIND_EXCHANGE, "amq.topic", "none", ""),
    };
    for (size_t i = 0; i < LENGTH_OF(uses); i++)
        assert_error(probe_refusal(probe, 1, uses[i]), WARREN_NOT_FOUND, ".none' in vhost '");
}
END_TEST

START_TEST(an_exclusive_queue_is_locked_and_goes_with_its_connection) {
    struct probe *owner = probe_open(_i);
    struct probe *other = probe_open_as_admin(_i);
    probe_ask(owner, 1, private_queue("q", NULL));
    const struct command uses[] = {
        private_queue("q", NULL),
        passive_command("q"),
        command_on(COMMAND_CONSUME, "q", NULL),
        command_on(COMMAND_PURGE_QUEUE, "q", NULL),
        command_on(COMMAND_DELETE_QUEUE, "q", NULL),
        command_on(COMMAND_BIND, "q", "amq.topic"),
    };
    for (size_t i = 0; i < LENGTH_OF(uses); i++) {
        const warren_error *error = probe_refusal(other, 1, uses[i]);
        assert_error(error, WARREN_CONFLICT, "RESOURCE_LOCKED - ");
        ck_assert(error->retryable);
    }
    probe_close_channel(owner, 1);
    probe_ask(owner, 2, passive_command("q"));
    probe_destroy(owner);
    assert_eventually(probe_refusal(other, 1, passive_command("q"))->kind == WARREN_NOT_FOUND);
}
END_TEST

START_TEST(purging_and_deleting_count_what_they_remove) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", NULL));
    start_consuming(probe, 2, "q", 1);
    send_letters(probe, "q", "abcd");
    assert_eventually(counts_of(probe, "q").messages == 3);
    const struct answer counts = probe_ask(probe, 1, private_queue("q", NULL));
    ck_assert(counts.messages == 3 && counts.consumers == 1);
    ck_assert_uint_eq(probe_ask(probe, 1, command_on(COMMAND_PURGE_QUEUE, "q", NULL)).messages, 3);
    send_letters(probe, "q", "ef");
    assert_eventually(counts_of(probe, "q").messages == 2);
    ck_assert_uint_eq(probe_ask(probe, 1, command_on(COMMAND_DELETE_QUEUE, "q", NULL)).messages, 2);
}
END_TEST

START_TEST(a_direct_exchange_knows_no_wildcards) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_DIRECT));
    declare_bound(probe, "q", "x", "one.two");
    declare_bound(probe, "q", "x", "#");
    declare_bound(probe, "q", "x", "");
    send_via(probe, "x", "one.two", "a");
    send_via(probe, "x", "one", "-");
    send_via(probe, "x", "#", "b");
    send_via(probe, "x", "", "c");
    expect_contents(probe, "q", "abc");
}
END_TEST

START_TEST(a_fanout_exchange_reaches_each_queue_once) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_FANOUT));
    declare_bound(probe, "q", "x", "one");
    declare_bound(probe, "q", "x", "two");
    declare_bound(probe, "r", "x", "");
    send_via(probe, "x", "any", "a");
    probe_ask(probe, 1, keyed_command(COMMAND_UNBIND, "q", "x", "one"));
    probe_ask(probe, 1, keyed_command(COMMAND_UNBIND, "r", "x", ""));
    send_via(probe, "x", "any", "b");
    expect_contents(probe, "q", "ab");
    expect_contents(probe, "r", "a");
}
END_TEST

START_TEST(the_standard_exchanges_exist) {
    static const char *const exchanges[][2] = {{"amq.topic", EXCHANGE_TOPIC},
                                               {"amq.direct", EXCHANGE_DIRECT},
                                               {"amq.fanout", EXCHANGE_FANOUT},
                                               {"amq.headers", EXCHANGE_HEADERS},
                                               {"amq.match", EXCHANGE_HEADERS}};
    struct probe *probe = probe_open_as_admin(_i);
    for (size_t i = 0; i < LENGTH_OF(exchanges); i++) {
        struct command declare = exchange_command(exchanges[i][0], exchanges[i][1]);
        declare.durable = true;
        probe_ask(probe, 1, declare);
    }
    declare_bound(probe, "q", "amq.topic", spaced("*"));
    start_consuming(probe, 2, "q", 0);
    send_via(probe, "amq.topic", spaced("key"), "a");
    const struct happening *delivery = expect_letters(probe, 2, "a");
    ck_assert_str_eq(delivery->exchange, "amq.topic");
    ck_assert_str_eq(delivery->key, spaced("key"));
}
END_TEST

START_TEST(bindings_go_with_their_queue_or_exchange) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_TOPIC));
    declare_bound(probe, "q", "x", "#");
    declare_bound(probe, "r", "x", "#");
    probe_ask(probe, 1, command_on(COMMAND_DELETE_QUEUE, "q", NULL));
    probe_ask(probe, 1, private_queue("q", NULL));
    send_via(probe, "x", "key", "a");
    probe_ask(probe, 1, command_on(COMMAND_DELETE_EXCHANGE, NULL, "x"));
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_TOPIC));
    send_via(probe, "x", "key", "b");
    expect_contents(probe, "q", "");
    expect_contents(probe, "r", "a");
}
END_TEST

enum { MOST_WORDS = 4, QUEUES = 6, PATTERNS = 18, ROUNDS = 4, KEYS = 60 };

struct phrase {
    size_t count;
    const char *words[MOST_WORDS];
    char text[NAME_SIZE];
};

/* No more than two `#`, which is all that recent brokers take. */
static struct phrase random_phrase(uint64_t *seed) {
    static const char *const words[] = {"a", "a", "b", "", "a*", "*", "*", "#", "#"};
    struct phrase phrase = {test_random(seed, MOST_WORDS + 1)};
    char *end = phrase.text;
    for (size_t i = 0, hashes = 0; i < phrase.count; i++) {
        phrase.words[i] = words[test_random(seed, LENGTH_OF(words) - (hashes == 2 ? 2 : 0))];
        hashes += *phrase.words[i] == '#';
        end = stpcpy(stpcpy(end, i ? "." : ""), phrase.words[i]);
    }
    if (!*phrase.text)
        phrase.count = 0;
    return phrase;
}

static bool matches(const struct phrase *pattern, size_t at, const struct phrase *key,
                    size_t word) {
    if (at == pattern->count)
        return word == key->count;
    const char *wanted = pattern->words[at];
    if (strcmp(wanted, "#") == 0)
        return matches(pattern, at + 1, key, word) ||
               (word < key->count && matches(pattern, at, key, word + 1));
    return word < key->count &&
           (strcmp(wanted, "*") == 0 || strcmp(wanted, key->words[word]) == 0) &&
           matches(pattern, at + 1, key, word + 1);
}

static const char *const queues[QUEUES] = {"q0", "q1", "q2", "q3", "q4", "q5"};

static void change_bindings(struct probe *probe, enum command_kind kind,
                            const struct phrase patterns[PATTERNS]) {
    for (size_t i = 0; i < PATTERNS; i++)
        probe_ask(probe, 1, keyed_command(kind, queues[i % QUEUES], "x", patterns[i].text));
}

static void check_routing(struct probe *probe, const struct phrase patterns[PATTERNS],
                          uint64_t *seed) {
    char expected[QUEUES][KEYS + 1] = {0};
    for (int sent = 0; sent < KEYS; sent++) {
        const struct phrase key = random_phrase(seed);
        const char letter[] = {(char)('A' + sent), '\0'};
        send_via(probe, "x", key.text, letter);
        for (size_t i = 0; i < PATTERNS; i++) {
            char *letters = expected[i % QUEUES];
            if (matches(&patterns[i], 0, &key, 0) && !strchr(letters, *letter))
                letters[strlen(letters)] = *letter;
        }
    }
    for (size_t queue = 0; queue < QUEUES; queue++)
        expect_contents(probe, queues[queue], expected[queue]);
}

START_TEST(topics_match_as_a_plain_matcher_says) {
    struct probe *probe = probe_open(_i % TRANSPORT_COUNT);
    uint64_t seed = (uint64_t)_i / TRANSPORT_COUNT + 1;
    probe_ask(probe, 1, exchange_command("x", EXCHANGE_TOPIC));
    for (size_t queue = 0; queue < QUEUES; queue++)
        probe_ask(probe, 1, private_queue(queues[queue], NULL));
    for (int round = 0; round < ROUNDS; round++) {
        struct phrase patterns[PATTERNS];
        for (size_t i = 0; i < PATTERNS; i++)
            patterns[i] = random_phrase(&seed);
        change_bindings(probe, COMMAND_BIND, patterns);
        check_routing(probe, patterns, &seed);
        change_bindings(probe, COMMAND_UNBIND, patterns);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("conformance of topology");
    TCase *tests = probe_case(suite, "declaring");
    add_on_both_transports(tests, a_passive_declare_only_checks);
    add_on_both_transports(tests, a_refusal_drops_the_commands_behind_it);
    add_on_both_transports(tests, an_exchange_keeps_its_type_and_durability);
    add_on_both_transports(tests, a_conflicting_queue_names_the_argument_and_both_values);
    add_on_both_transports(tests, invalid_arguments_are_named);
    add_on_both_transports(tests, the_brokers_own_names_are_protected);
    add_on_both_transports(tests, what_is_missing_can_be_removed_but_not_used);
    add_on_both_transports(tests, an_exclusive_queue_is_locked_and_goes_with_its_connection);
    add_on_both_transports(tests, purging_and_deleting_count_what_they_remove);
    tests = probe_case(suite, "routing");
    add_on_both_transports(tests, a_direct_exchange_knows_no_wildcards);
    add_on_both_transports(tests, a_fanout_exchange_reaches_each_queue_once);
    add_on_both_transports(tests, the_standard_exchanges_exist);
    add_on_both_transports(tests, bindings_go_with_their_queue_or_exchange);
    tcase_add_loop_test(tests, topics_match_as_a_plain_matcher_says, 0, 2 * TRANSPORT_COUNT);
    return suite;
}
