/* What mem:// promises beyond the conformance suite. */
#include "support/probe_steps.h"

#include <string.h>

START_TEST(fan_out_shares_one_message) {
    enum { QUEUES = 1000, SIZE = 1 << 20 };
    static const char body[SIZE];
    struct probe *reader = probe_open(ON_MEMORY);
    char queue[NAME_SIZE];
    for (int i = 0; i < QUEUES; i++) {
        text_format(queue, sizeof queue, "q%d", i);
        declare_bound(reader, queue, "amq.topic", "news.#");
    }
    warren_message *sent = warren_message_from_bytes(body, SIZE, NULL);
    probe_publish(probe_open(ON_MEMORY), 1, (struct route){"amq.topic", "news.today"}, sent, false);
    for (int i = 0; i < QUEUES; i++) {
        text_format(queue, sizeof queue, "q%d", i);
        start_consuming(reader, 2, queue, 0);
        ck_assert_ptr_eq(probe_await(reader, DELIVERED, 2)->message, sent);
        probe_ask(reader, 2, (struct command){COMMAND_CANCEL});
    }
}
END_TEST

START_TEST(a_broker_is_known_by_its_name_and_ends_with_its_last_connection) {
    struct probe *first = probe_open(ON_MEMORY);
    struct probe *second = probe_open(ON_MEMORY);
    probe_ask(first, 1, shared_queue("q", NULL));
    send_letters(first, "q", "a");
    probe_close(first);
    ck_assert_uint_eq(counts_of(second, "q").messages, 1);

    struct probe *stranger = probe_start("mem://other", NULL);
    probe_await(stranger, CONNECTED, 0);
    probe_open_channel(stranger, 1);
    assert_error(probe_refusal(stranger, 1, passive_command("q")), WARREN_NOT_FOUND, "no queue");

    probe_destroy(second);
    assert_error(probe_refusal(probe_open(ON_MEMORY), 1, passive_command("q")), WARREN_NOT_FOUND,
                 "no queue");
}
END_TEST

/* A matcher that backtracks would need longer than the test may take. */
START_TEST(many_wildcards_do_not_blow_up) {
    enum { REPEATS = 60 };
    char pattern[NAME_SIZE];
    char key[NAME_SIZE];
    char *pattern_end = pattern;
    char *key_end = key;
    for (int i = 0; i < REPEATS; i++) {
        pattern_end = stpcpy(pattern_end, "#.a.");
        key_end = stpcpy(key_end, "a.a.");
    }
    stpcpy(pattern_end, "y");
    struct probe *probe = probe_open(ON_MEMORY);
    declare_bound(probe, "q", "amq.topic", pattern);
    for (const char *last = "xyz"; *last; last++) {
        const char letter[] = {*last, '\0'};
        stpcpy(key_end, letter);
        probe_publish(probe, 1, (struct route){"amq.topic", key}, warren_message_from_text(letter),
                      false);
    }
    expect_contents(probe, "q", "y");
}
END_TEST

/* RabbitMQ trims by whole segments and at its leisure, so this is not in the conformance suite. */
START_TEST(a_stream_drops_what_is_past_its_size_or_age) {
    struct probe *probe = probe_open(ON_MEMORY);
    probe_ask(probe, 1,
              shared_queue("sized",
                           json_pack("{sssi}", "x-queue-type", "stream", "x-max-length-bytes", 2)));
    probe_ask(
        probe, 1,
        shared_queue("aged", json_pack("{ssss}", "x-queue-type", "stream", "x-max-age", "1s")));
    const instant earliest = clock_after_ms(MS_PER_SECOND);
    send_letters(probe, "sized", "abcd");
    send_letters(probe, "aged", "abcd");
    struct command consume = command_on(COMMAND_CONSUME, "sized", NULL);
    consume.start.kind = START_FIRST;
    probe_ask(probe, 2, (struct command){COMMAND_PREFETCH, .prefetch = 10});
    probe_ask(probe, 2, consume);
    ck_assert_pstr_eq(expect_letters(probe, 2, "cd")->key, spaced("sized"));
    assert_eventually(counts_of(probe, "aged").messages == 1);
    ck_assert(clock_now() >= earliest);
}
END_TEST

enum { WRITERS = 3, BURSTS = 20, BURST = 100 };

static void publish_burst(struct transport *transport, void *argument) {
    int *numbers = argument; /* The writer's, and its next message's. */
    for (int i = 0; i < BURST; i++, numbers[1]++) {
        warren_message *message = warren_message_from_bytes(numbers, 2 * sizeof *numbers, NULL);
        char key[NAME_SIZE];
        text_format(key, sizeof key, "key.%d", numbers[1]);
        message_seal(message);
        ck_assert(transport->operations->publish(transport, 1, (struct route){"amq.topic", key},
                                                 message, false, NULL));
        warren_message_release(message);
    }
}

/* Leaves the first unsettled for ever, and settles the others two at a time, backwards. */
static void settle_out_of_order(struct transport *transport, void *argument) {
    const struct happening *event = argument;
    if (event->number == 1 || event->number % 2 == 0)
        return;
    transport->operations->settle(transport, event->channel, event->number, SETTLE_ACK);
    transport->operations->settle(transport, event->channel, event->number - 1, SETTLE_ACK);
}

START_TEST(many_writers_keep_their_order_under_a_small_prefetch) {
    struct probe *reader = probe_open(ON_MEMORY);
    declare_bound(reader, "q", "amq.topic", "key.*");
    probe_react(reader, DELIVERED, settle_out_of_order);
    start_consuming(reader, 2, "q", 16);
    struct probe *writers[WRITERS];
    for (int writer = 0; writer < WRITERS; writer++)
        writers[writer] = probe_open(ON_MEMORY);
    for (int burst = 0; burst < BURSTS; burst++)
        for (int writer = 0; writer < WRITERS; writer++)
            probe_do(writers[writer], publish_burst, (int[]){writer, burst * BURST});
    int next[WRITERS] = {0};
    for (int i = 0; i < WRITERS * BURSTS * BURST; i++) {
        const struct happening *delivery = probe_await(reader, DELIVERED, 2);
        int numbers[2];
        char key[NAME_SIZE];
        memcpy(numbers, delivery->message->body, sizeof numbers);
        text_format(key, sizeof key, "key.%d", next[numbers[0]]++);
        ck_assert_str_eq(delivery->key, key);
    }
    probe_close_channel(reader, 2);
    ck_assert_uint_eq(counts_of(reader, "q").messages, 2);
}
END_TEST

/* RabbitMQ does the same, but tries again only after three minutes. */
START_TEST(an_at_least_once_dead_letter_waits_for_a_route) {
    struct probe *probe = probe_open(ON_MEMORY);
    static const char *const strategies[] = {"at-most-once", "at-least-once"};
    for (size_t i = 0; i < 2; i++) {
        probe_ask(
            probe, 1,
            shared_queue(strategies[i],
                         json_pack("{ss ss ss si ss}", "x-queue-type", "quorum", "x-overflow",
                                   "reject-publish", "x-dead-letter-strategy", strategies[i],
                                   "x-message-ttl", 0, "x-dead-letter-exchange", spaced("dlx"))));
        send_letters(probe, strategies[i], i ? "bc" : "a");
    }
    probe_ask(probe, 1, exchange_command("dlx", EXCHANGE_FANOUT));
    declare_bound(probe, "dead", "dlx", "");
    expect_contents(probe, "dead", "bc");
}
END_TEST

/* Each link is double, so a search that visits an exchange twice would never end. */
START_TEST(a_long_chain_of_exchanges_is_searched_and_deleted) {
    enum { LENGTH = 2000 };
    struct probe *probe = probe_open(ON_MEMORY);
    char name[2][NAME_SIZE];
    for (int i = 0; i < LENGTH; i++) {
        text_format(name[i % 2], NAME_SIZE, "x%d", i);
        struct command declare = exchange_command(name[i % 2], EXCHANGE_FANOUT);
        declare.auto_delete = true;
        probe_ask(probe, 1, declare);
        if (i == 0)
            declare_bound(probe, "q", "x0", "");
        for (int way = 0; i > 0 && way < 2; way++)
            probe_ask(probe, 1,
                      exchange_link(COMMAND_BIND_EXCHANGE, name[i % 2], name[1 - i % 2],
                                    way ? "one" : "two"));
    }
    send_with_headers(probe, name[1], "", "a", NULL);
    expect_contents(probe, "q", "a");
    probe_ask(probe, 1, command_on(COMMAND_DELETE_QUEUE, "q", NULL));
    probe_ask(probe, 1, exchange_command(name[1], EXCHANGE_TOPIC));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("memory");
    TCase *tests = probe_case(suite, "memory");
    tcase_add_test(tests, fan_out_shares_one_message);
    tcase_add_test(tests, a_broker_is_known_by_its_name_and_ends_with_its_last_connection);
    tcase_add_test(tests, many_wildcards_do_not_blow_up);
    tcase_add_test(tests, a_stream_drops_what_is_past_its_size_or_age);
    tcase_add_test(tests, many_writers_keep_their_order_under_a_small_prefetch);
    tcase_add_test(tests, an_at_least_once_dead_letter_waits_for_a_route);
    tcase_add_test(tests, a_long_chain_of_exchanges_is_searched_and_deleted);
    return suite;
}
