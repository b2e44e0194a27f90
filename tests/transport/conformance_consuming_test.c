/* Consumers, prefetch and settling, on both transports. */
#include "support/probe_steps.h"

/* Channel 2 consumes a queue that was sent these letters. */
static struct probe *open_consuming(int transport, const char *letters, uint16_t prefetch) {
    struct probe *probe = probe_open(transport);
    probe_ask(probe, 1, private_queue("q", NULL));
    start_consuming(probe, 2, "q", prefetch);
    send_letters(probe, "q", letters);
    return probe;
}

static void cancel(struct probe *probe, channel_number channel) {
    probe_ask(probe, channel, (struct command){COMMAND_CANCEL});
}

START_TEST(consumers_take_turns_and_count_their_own_tags) {
    struct probe *probe = open_consuming(_i, "", 0);
    start_consuming(probe, 3, "q", 0);
    send_letters(probe, "q", "abcdef");
    ck_assert_uint_eq(expect_letters(probe, 2, "ace")->number, 3);
    const struct happening *last = expect_letters(probe, 3, "bdf");
    ck_assert(last->number == 3 && !last->redelivered);
}
END_TEST

START_TEST(a_full_consumer_is_passed_over_until_it_settles) {
    struct probe *probe = open_consuming(_i, "", 1);
    start_consuming(probe, 3, "q", 3);
    send_letters(probe, "q", "abcdef");
    expect_letters(probe, 2, "a");
    expect_letters(probe, 3, "bcd");
    assert_eventually(counts_of(probe, "q").messages == 2);
    probe_settle(probe, 2, 1, SETTLE_ACK);
    expect_letters(probe, 2, "e");
    assert_eventually(counts_of(probe, "q").messages == 1);
}
END_TEST

START_TEST(a_new_consumer_starts_with_its_whole_prefetch) {
    struct probe *probe = open_consuming(_i, "abcde", 1);
    expect_letters(probe, 2, "a");
    cancel(probe, 2);
    start_consuming(probe, 2, "q", 2);
    ck_assert_uint_eq(expect_letters(probe, 2, "bc")->number, 3);
    probe_settle(probe, 2, 1, SETTLE_ACK);
    cancel(probe, 2);
    expect_contents(probe, "q", "de");
}
END_TEST

START_TEST(what_was_not_acknowledged_returns_when_the_channel_closes) {
    struct probe *probe = open_consuming(_i, "abcdefg", 6);
    expect_letters(probe, 2, "abcdef");
    cancel(probe, 2);
    probe_settle(probe, 2, 2, SETTLE_ACK);
    probe_settle(probe, 2, 3, SETTLE_ACK_THROUGH);
    probe_settle(probe, 2, 5, SETTLE_REJECT);
    assert_eventually(counts_of(probe, "q").messages == 1);
    probe_close_channel(probe, 2);
    expect_contents(probe, "q", "dfg");
}
END_TEST

START_TEST(a_requeued_message_takes_its_old_place_and_is_marked) {
    struct probe *probe = open_consuming(_i, "abcde", 4);
    expect_letters(probe, 2, "abcd");
    cancel(probe, 2);
    probe_settle(probe, 2, 3, SETTLE_REQUEUE);
    probe_settle(probe, 2, 1, SETTLE_HAND_BACK);
    probe_settle(probe, 2, 4, SETTLE_HAND_BACK);
    probe_settle(probe, 2, 2, SETTLE_REQUEUE);
    start_consuming(probe, 2, "q", 0);
    ck_assert(expect_letters(probe, 2, "a")->redelivered);
    ck_assert(expect_letters(probe, 2, "bcd")->redelivered);
    ck_assert(!expect_letters(probe, 2, "e")->redelivered);
}
END_TEST

START_TEST(settling_twice_is_a_channel_error) {
    for (enum settlement second = SETTLE_ACK; second <= SETTLE_REJECT; second++) {
        struct probe *probe = open_consuming(_i, "ab", 0);
        expect_letters(probe, 2, "ab");
        probe_settle(probe, 2, 1, SETTLE_ACK);
        probe_settle(probe, 2, 1, second);
        assert_error(probe_await(probe, CHANNEL_CLOSED, 2)->error, WARREN_CONFLICT,
                     "unknown delivery tag 1");
        expect_contents(probe, "q", "b");
        probe_ask(probe, 1, command_on(COMMAND_DELETE_QUEUE, "q", NULL));
    }
}
END_TEST

START_TEST(the_end_of_a_connection_hands_its_deliveries_to_others) {
    struct probe *survivor = probe_open(_i);
    probe_ask(survivor, 1, shared_queue("q", NULL));
    send_letters(survivor, "q", "ab");
    struct probe *closed = probe_open(_i);
    start_consuming(closed, 2, "q", 0);
    expect_letters(closed, 2, "ab");
    struct probe *destroyed = probe_open(_i);
    start_consuming(destroyed, 2, "q", 0);
    probe_close(closed);
    expect_letters(destroyed, 2, "ab");
    start_consuming(survivor, 2, "q", 0);
    probe_destroy(destroyed);
    ck_assert(expect_letters(survivor, 2, "ab")->redelivered);
    probe_ask(survivor, 1, command_on(COMMAND_DELETE_QUEUE, "q", NULL));
}
END_TEST

START_TEST(deleting_a_queue_cancels_its_consumer_and_leaves_the_channel_usable) {
    struct probe *probe = open_consuming(_i, "ab", 0);
    expect_letters(probe, 2, "ab");
    probe_ask(probe, 1, command_on(COMMAND_DELETE_QUEUE, "q", NULL));
    probe_await(probe, CANCELLED, 2);
    cancel(probe, 2);
    probe_settle(probe, 2, 1, SETTLE_REQUEUE);
    probe_ask(probe, 2, private_queue("q", NULL));
    start_consuming(probe, 2, "q", 0);
    send_letters(probe, "q", "c");
    ck_assert_uint_eq(expect_letters(probe, 2, "c")->number, 3);
}
END_TEST

START_TEST(a_single_active_consumer_gets_everything_until_it_leaves) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", json_pack("{sb}", "x-single-active-consumer", true)));
    start_consuming(probe, 2, "q", 2);
    start_consuming(probe, 3, "q", 0);
    send_letters(probe, "q", "abc");
    expect_letters(probe, 2, "ab");
    assert_eventually(counts_of(probe, "q").messages == 1);
    ck_assert_uint_eq(counts_of(probe, "q").consumers, 2);
    probe_close_channel(probe, 2);
    expect_letters(probe, 3, "abc");
}
END_TEST

static int64_t integer_header(const struct happening *delivery, const char *name) {
    int64_t value = 0;
    warren_message_header_integer(delivery->message, name, &value);
    return value;
}

START_TEST(a_quorum_queue_counts_deliveries_up_to_its_limit) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("dead", NULL));
    probe_ask(probe, 1,
              shared_queue("q", json_pack("{sssissss}", "x-queue-type", "quorum",
                                          "x-delivery-limit", 2, "x-dead-letter-exchange", "",
                                          "x-dead-letter-routing-key", spaced("dead"))));
    start_consuming(probe, 2, "q", 1);
    send_letters(probe, "q", "a");
    for (int earlier = 0; earlier <= 2; earlier++) {
        const struct happening *delivery = expect_letters(probe, 2, "a");
        ck_assert_int_eq(integer_header(delivery, "x-delivery-count"), earlier);
        ck_assert(delivery->redelivered == (earlier > 0));
        probe_settle(probe, 2, delivery->number, SETTLE_REQUEUE);
    }
    expect_contents(probe, "dead", "a");
    probe_ask(probe, 1, command_on(COMMAND_DELETE_QUEUE, "q", NULL));
}
END_TEST

/* Each letter is confirmed before the next, which makes it a chunk of its own on RabbitMQ. */
static void append(struct probe *probe, const char *letters) {
    for (; *letters; letters++) {
        send_letters(probe, "log", (char[]){*letters, '\0'});
        ck_assert(probe_await(probe, CONFIRMED, 1)->accepted);
    }
}

static struct probe *open_stream(int transport, const char *letters) {
    struct probe *probe = probe_open(transport);
    probe_ask(probe, 1,
              shared_queue("log", json_pack("{sssssi}", "x-queue-type", "stream", "x-max-age", "1D",
                                            "x-max-length-bytes", 1000000)));
    probe_ask(probe, 1, (struct command){COMMAND_CONFIRM});
    append(probe, letters);
    return probe;
}

static void read_from(struct probe *probe, channel_number channel, struct stream_start start,
                      uint16_t prefetch) {
    struct command consume = command_on(COMMAND_CONSUME, "log", NULL);
    consume.start = start;
    probe_ask(probe, channel, (struct command){COMMAND_PREFETCH, .prefetch = prefetch});
    probe_ask(probe, channel, consume);
}

static void expect_replay(struct probe *probe, struct stream_start start, const char *letters) {
    read_from(probe, 2, start, 10);
    ck_assert_int_eq(integer_header(expect_letters(probe, 2, letters), "x-stream-offset"), 3);
    probe_close_channel(probe, 2);
    probe_open_channel(probe, 2);
}

START_TEST(a_stream_replays_from_where_it_is_asked) {
    const int64_t now = clock_epoch_ms() / MS_PER_SECOND;
    struct probe *probe = open_stream(_i, "abcd");
    expect_replay(probe, (struct stream_start){START_FIRST}, "abcd");
    expect_replay(probe, (struct stream_start){START_OFFSET, 2}, "cd");
    expect_replay(probe, (struct stream_start){START_LAST}, "d");
    expect_replay(probe, (struct stream_start){START_TIME, now - 60}, "abcd");
    read_from(probe, 2, (struct stream_start){START_NEXT}, 10);
    read_from(probe, 3, (struct stream_start){START_TIME, now + 600}, 10);
    append(probe, "e");
    expect_letters(probe, 2, "e");
    expect_letters(probe, 3, "e");
    probe_ask(probe, 1, command_on(COMMAND_DELETE_QUEUE, "log", NULL));
}
END_TEST

START_TEST(a_stream_needs_a_prefetch_and_goes_on_with_acks) {
    struct probe *probe = open_stream(_i, "abc");
    assert_error(probe_refusal(probe, 2, command_on(COMMAND_CONSUME, "log", NULL)), WARREN_CONFLICT,
                 "prefetch count is not set");
    read_from(probe, 2, (struct stream_start){START_FIRST}, 2);
    expect_letters(probe, 2, "ab");
    probe_ask(probe, 2, passive_command("log"));
    ck_assert_uint_eq(probe_pending(probe, DELIVERED, 2), 0);
    probe_settle(probe, 2, 2, SETTLE_ACK_THROUGH);
    expect_letters(probe, 2, "c");
    probe_ask(probe, 1, command_on(COMMAND_DELETE_QUEUE, "log", NULL));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("conformance of consuming");
    TCase *tests = probe_case(suite, "classic");
    add_on_both_transports(tests, consumers_take_turns_and_count_their_own_tags);
    add_on_both_transports(tests, a_full_consumer_is_passed_over_until_it_settles);
    add_on_both_transports(tests, a_new_consumer_starts_with_its_whole_prefetch);
    add_on_both_transports(tests, what_was_not_acknowledged_returns_when_the_channel_closes);
    add_on_both_transports(tests, a_requeued_message_takes_its_old_place_and_is_marked);
    add_on_both_transports(tests, settling_twice_is_a_channel_error);
    add_on_both_transports(tests, the_end_of_a_connection_hands_its_deliveries_to_others);
    add_on_both_transports(tests,
                           deleting_a_queue_cancels_its_consumer_and_leaves_the_channel_usable);
    add_on_both_transports(tests, a_single_active_consumer_gets_everything_until_it_leaves);
    tests = probe_case(suite, "replicated");
    add_on_both_transports(tests, a_quorum_queue_counts_deliveries_up_to_its_limit);
    add_on_both_transports(tests, a_stream_replays_from_where_it_is_asked);
    add_on_both_transports(tests, a_stream_needs_a_prefetch_and_goes_on_with_acks);
    return suite;
}
