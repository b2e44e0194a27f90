/* Priorities, auto-delete queues, and exclusive consumers and their priorities, on both transports.
 */
#include "support/probe_steps.h"

/* `priorities` has a digit for each letter, or a space for none. */
static void send_ranked(struct probe *probe, const char *letters, const char *priorities) {
    for (; *letters; letters++, priorities++) {
        warren_message *message = warren_message_from_bytes(letters, 1, NULL);
        if (*priorities != ' ')
            warren_message_set_property_integer(message, WARREN_PROPERTY_PRIORITY,
                                                *priorities - '0');
        probe_publish(probe, 1, (struct route){"", spaced("q")}, message, false);
    }
}

START_TEST(higher_priorities_go_first_up_to_the_queues_most) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", json_pack("{si}", "x-max-priority", 3)));
    send_ranked(probe, "eafdbgc", " 301903");
    expect_contents(probe, "q", "abcdefg");
    assert_error(probe_refusal(probe, 1, private_queue("q", NULL)), WARREN_CONFLICT,
                 "inequivalent arg 'x-max-priority'");
}
END_TEST

START_TEST(another_queue_ignores_priorities) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", NULL));
    send_ranked(probe, "abc", "195");
    expect_contents(probe, "q", "abc");
}
END_TEST

START_TEST(a_requeued_message_returns_to_its_place_within_its_priority) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", json_pack("{si}", "x-max-priority", 255)));
    start_consuming(probe, 2, "q", 2);
    send_ranked(probe, "dbeac", "15195");
    expect_letters(probe, 2, "db");
    assert_eventually(counts_of(probe, "q").messages == 3);
    probe_close_channel(probe, 2);
    expect_contents(probe, "q", "abcde");
}
END_TEST

START_TEST(a_full_priority_queue_drops_its_most_urgent) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1,
              private_queue("q", quoted_json("{'x-max-priority': 3, 'x-max-length': 2}")));
    probe_ask(probe, 1, (struct command){COMMAND_CONFIRM});
    send_ranked(probe, "b-a", "132");
    for (int i = 0; i < 3; i++)
        probe_await(probe, CONFIRMED, 1);
    expect_contents(probe, "q", "ab");
}
END_TEST

START_TEST(a_get_takes_one_message_and_is_no_consumer) {
    struct probe *probe = probe_open(_i);
    struct command declare = private_queue("q", NULL);
    declare.auto_delete = true;
    probe_ask(probe, 1, declare);
    send_letters(probe, "q", "a");
    assert_eventually(counts_of(probe, "q").messages == 1);
    ck_assert_uint_eq(probe_ask(probe, 2, command_on(COMMAND_GET, "q", NULL)).messages, 1);
    expect_letters(probe, 2, "a");
    ck_assert_uint_eq(probe_ask(probe, 2, command_on(COMMAND_GET, "q", NULL)).messages, 0);
    probe_close_channel(probe, 2);
    expect_contents(probe, "q", "a");
}
END_TEST

START_TEST(an_auto_delete_queue_goes_with_its_last_consumer) {
    struct probe *probe = probe_open(_i);
    struct command declare = shared_queue("q", NULL);
    declare.auto_delete = true;
    probe_ask(probe, 1, declare);
    assert_error(
        probe_refusal(probe, 1, shared_queue("q", json_pack("{ss}", "x-queue-type", "classic"))),
        WARREN_CONFLICT, "inequivalent arg 'auto_delete' for queue '");
    start_consuming(probe, 2, "q", 0);
    start_consuming(probe, 3, "q", 0);
    probe_ask(probe, 2, (struct command){COMMAND_CANCEL});
    send_letters(probe, "q", "a");
    expect_letters(probe, 3, "a");
    probe_close_channel(probe, 3);
    assert_error(probe_refusal(probe, 1, passive_command("q")), WARREN_NOT_FOUND, "no queue '");
    declare = with_arguments(declare, "{'x-queue-type': 'quorum'}");
    assert_error(probe_refusal(probe, 1, declare), WARREN_CONFLICT,
                 "invalid property 'auto-delete'");
}
END_TEST

START_TEST(a_redeclaration_compares_only_the_arguments_of_the_queues_type) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", quoted_json("{'x-queue-mode': 'lazy'}")));
    probe_ask(probe, 1,
              private_queue("q", quoted_json("{'x-queue-mode': 'lazy', 'x-delivery-limit': 3}")));
    assert_error(probe_refusal(probe, 1, private_queue("q", NULL)), WARREN_CONFLICT,
                 "inequivalent arg 'x-queue-mode'");
}
END_TEST

static void consume_at_priority(struct probe *probe, channel_number channel, int priority) {
    struct command consume = command_on(COMMAND_CONSUME, "q", NULL);
    consume.arguments = json_pack("{si}", "x-priority", priority);
    probe_ask(probe, channel, (struct command){COMMAND_PREFETCH, .prefetch = 2});
    probe_ask(probe, channel, consume);
}

static void check_consumer_priorities(int transport, const char *queue_type) {
    struct probe *probe = probe_open(transport);
    probe_ask(probe, 1, shared_queue("q", json_pack("{ss}", "x-queue-type", queue_type)));
    probe_open_channel(probe, 4);
    consume_at_priority(probe, 2, -1);
    consume_at_priority(probe, 3, 5);
    start_consuming(probe, 4, "q", 1);
    send_letters(probe, "q", "abcd");
    const struct happening *last = expect_letters(probe, 3, "ab");
    expect_letters(probe, 4, "c");
    expect_letters(probe, 2, "d");
    probe_settle(probe, 3, last->number, SETTLE_ACK_THROUGH);
    probe_publish(probe, 3, (struct route){"", spaced("q")}, warren_message_from_text("e"), false);
    expect_letters(probe, 3, "e");
    assert_error(probe_refusal(probe, 1,
                               with_arguments(command_on(COMMAND_CONSUME, "q", NULL),
                                              "{'x-priority': 'high'}")),
                 WARREN_CONFLICT, "invalid arg 'x-priority'");
    probe_ask(probe, 1, command_on(COMMAND_DELETE_QUEUE, "q", NULL));
}

START_TEST(a_consumer_gets_only_what_those_of_higher_priority_have_no_room_for) {
    check_consumer_priorities(_i, "classic");
}
END_TEST

START_TEST(a_quorum_queue_has_consumer_priorities_too) {
    check_consumer_priorities(_i, "quorum");
}
END_TEST

static struct command consume_exclusively(const char *queue) {
    struct command consume = command_on(COMMAND_CONSUME, queue, NULL);
    consume.exclusive = true;
    return consume;
}

START_TEST(an_exclusive_consumer_is_alone) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, private_queue("q", NULL));
    probe_ask(probe, 2, consume_exclusively("q"));
    assert_error(probe_refusal(probe, 3, command_on(COMMAND_CONSUME, "q", NULL)), WARREN_DENIED,
                 "in exclusive use");
    probe_ask(probe, 2, (struct command){COMMAND_CANCEL});
    start_consuming(probe, 3, "q", 0);
    assert_error(probe_refusal(probe, 2, consume_exclusively("q")), WARREN_DENIED,
                 "in exclusive use");
    start_consuming(probe, 2, "q", 0);
    probe_ask(probe, 1, private_queue("single", quoted_json("{'x-single-active-consumer': true}")));
    assert_error(probe_refusal(probe, 1, consume_exclusively("single")), WARREN_DENIED,
                 "in exclusive use");
}
END_TEST

START_TEST(a_quorum_queue_ignores_a_request_to_be_exclusive) {
    struct probe *probe = probe_open(_i);
    probe_ask(probe, 1, shared_queue("q", json_pack("{ss}", "x-queue-type", "quorum")));
    probe_ask(probe, 2, consume_exclusively("q"));
    probe_ask(probe, 3, consume_exclusively("q"));
    assert_eventually(counts_of(probe, "q").consumers == 2);
    probe_ask(probe, 1, command_on(COMMAND_DELETE_QUEUE, "q", NULL));
}
END_TEST

START_TEST(a_user_id_must_be_the_login) {
    struct probe *probe = probe_open(_i);
    warren_message *message = warren_message_from_text("a");
    message_set_text(message, PROPERTY_USER_ID, "somebody");
    probe_publish(probe, 1, (struct route){"", spaced("q")}, message, false);
    assert_error(probe_await(probe, CHANNEL_CLOSED, 1)->error, WARREN_CONFLICT,
                 "user_id property set to 'somebody' but authenticated user was '");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("conformance of queues");
    TCase *tests = probe_case(suite, "queues");
    add_on_both_transports(tests, higher_priorities_go_first_up_to_the_queues_most);
    add_on_both_transports(tests, another_queue_ignores_priorities);
    add_on_both_transports(tests, a_requeued_message_returns_to_its_place_within_its_priority);
    add_on_both_transports(tests, a_full_priority_queue_drops_its_most_urgent);
    add_on_both_transports(tests, a_get_takes_one_message_and_is_no_consumer);
    add_on_both_transports(tests, an_auto_delete_queue_goes_with_its_last_consumer);
    add_on_both_transports(tests, a_redeclaration_compares_only_the_arguments_of_the_queues_type);
    add_on_both_transports(tests,
                           a_consumer_gets_only_what_those_of_higher_priority_have_no_room_for);
    add_on_both_transports(tests, a_quorum_queue_has_consumer_priorities_too);
    add_on_both_transports(tests, an_exclusive_consumer_is_alone);
    add_on_both_transports(tests, a_quorum_queue_ignores_a_request_to_be_exclusive);
    add_on_both_transports(tests, a_user_id_must_be_the_login);
    return suite;
}
