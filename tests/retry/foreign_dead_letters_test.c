/* Listing, replaying and purging a queue that a dead-letter exchange fills. */
#include "retry/foreign_system.h"

#include "core/clock.h"
#include "core/message.h"
#include "endpoints/receive/x_death.h"

/* Most tests run on both transports, with classic and with quorum queues. */
#define TRANSPORT (_i % TRANSPORT_COUNT)
#define TYPE (_i < TRANSPORT_COUNT ? "classic" : "quorum")

static warren_subscriber *open_puller(const char *suffix) {
    const warren_subscriber_options options = {.queue = foreign_queue(other.node, suffix),
                                               .dispatch.reject_to_broker = true};
    return numbers_puller(other.node, NULL, &options);
}

static void reject_all(warren_subscriber *puller, long first, long last) {
    for (long number = first; number <= last; number++)
        warren_reject(numbers_pull(puller, number), "no");
    await_length(other.dead, (uint64_t)(last - first + 1));
}

static void replay(uint64_t count) {
    uint64_t replayed = 0;
    assert_ok(warren_dead_letters_replay(other.node, named("dlq"), &all_foreign, &replayed, &error),
              &error);
    ck_assert_uint_eq(replayed, count);
}

START_TEST(a_list_shows_x_death_and_leaves_the_letters) {
    open_other_system(test_url(TRANSPORT), TYPE, NULL);
    numbers_publish(other.publisher, NULL, 1, 3);
    const int64_t start_ms = clock_epoch_ms() - MS_PER_SECOND;
    reject_all(open_puller("work"), 1, 3);
    json_t *listing = list_foreign(other.node);
    ck_assert_uint_eq(json_array_size(listing), 3);
    ck_assert_str_eq(listed(listing, 2, "body"), "3");
    ck_assert_str_eq(listed(listing, 0, "reason"), "rejected");
    ck_assert_str_eq(listed(listing, 0, "queue"), named("work"));
    ck_assert_str_eq(listed(listing, 0, "exchange"), named("in"));
    ck_assert_str_eq(listed(listing, 0, "topic"), "job");
    ck_assert_int_eq(listed_number(listing, 0, "attempts"), 1);
    ck_assert_int_ge(listed_number(listing, 0, "time"), start_ms);
    /* More often than RabbitMQ 4's default delivery limit allows. */
    for (int i = 0; i < 22; i++) {
        json_t *again = list_foreign(other.node);
        ck_assert(json_equal(listing, again));
        json_decref(again);
    }
    warren_subscriber *reader = open_puller("dlq");
    for (long number = 1; number <= 3; number++) {
        warren_delivery *delivery = numbers_pull(reader, number);
        ck_assert_str_eq(warren_delivery_topic(delivery), "job");
        ck_assert_ptr_null(
            warren_message_header(warren_delivery_message(delivery), "original-key"));
        warren_ack(delivery);
    }
    json_decref(listing);
    warren_node_close(other.node);
}

START_TEST(a_purge_removes_the_chosen_letter) {
    open_other_system(test_url(TRANSPORT), TYPE, NULL);
    numbers_publish(other.publisher, NULL, 1, 3);
    reject_all(open_puller("work"), 1, 3);
    json_t *listing = list_foreign(other.node);
    const char *const ids[] = {listed(listing, 1, "id"), NULL};
    const warren_dead_letter_options one = {.foreign = true, .ids = ids};
    assert_ok(warren_dead_letters_purge(other.node, named("dlq"), &one, NULL, &error), &error);
    json_array_remove(listing, 1);
    json_t *rest = list_foreign(other.node);
    ck_assert(json_equal(listing, rest));
    json_decref(rest);
    json_decref(listing);
    warren_node_close(other.node);
}

START_TEST(a_replay_reaches_only_its_queue_and_can_die_again) {
    open_other_system(test_url(TRANSPORT), TYPE, NULL);
    warren_queue *bystander = define_queue(named("audit"), NULL, other.in);
    warren_message *message = warren_message_from_json(json_integer(1));
    warren_message_set_property(message, WARREN_PROPERTY_CORRELATION_ID, "c-1");
    warren_message_set_property_integer(message, WARREN_PROPERTY_PRIORITY, 3);
    warren_message_set_header(message, "site", "oslo");
    assert_ok(warren_publish(other.publisher, NULL, message, NULL, &error), &error);
    warren_subscriber *puller = open_puller("work");
    for (int i = 0; i < 3; i++) {
        reject_all(puller, 1, 1);
        replay(1);
    }
    warren_delivery *delivery = pull_attempt(puller, 1, 1);
    message = warren_delivery_message(delivery);
    int64_t priority = 0;
    warren_message_property_integer(message, WARREN_PROPERTY_PRIORITY, &priority);
    ck_assert_int_eq(priority, 3);
    ck_assert_str_eq(warren_message_property(message, WARREN_PROPERTY_CORRELATION_ID), "c-1");
    ck_assert_str_eq(warren_message_header(message, "site"), "oslo");
    ck_assert_str_eq(warren_delivery_exchange(delivery), named("in"));
    ck_assert_ptr_null(field_find(message->headers, "x-death"));
    warren_ack(delivery);
    ck_assert_uint_eq(stats_of(bystander).messages, 1);
    ck_assert_uint_eq(stats_of(other.dead).messages, 0);
    warren_node_close(other.node);
}

START_TEST(a_key_that_names_another_queue_is_kept_too) {
    static const warren_signing_key keys[] = {{"k", "0123456789abcdef0123456789abcdef"}, {0}};
    open_other_system(test_url(TRANSPORT), "classic", NULL);
    if (_i >= TRANSPORT_COUNT)
        assert_ok(warren_sign_with(warren_basic(other.node), keys, NULL, &error), &error);
    warren_queue *namesake = define_queue(named("orders"), NULL, NULL);
    assert_ok(warren_queue_bind(other.work, other.in, named("orders"), &error) &&
                  warren_queue_bind(other.dead, other.failed, named("orders"), &error),
              &error);
    numbers_publish(other.publisher, named("orders"), 1, 2);
    warren_subscriber *puller = open_puller("work");
    reject_all(puller, 1, 2);
    replay(2);
    if (_i < TRANSPORT_COUNT)
        reject_all(puller, 1, 2);
    else
        numbers_expect(puller, 1, 2);
    ck_assert_uint_eq(stats_of(namesake).messages, 0);
    warren_node_close(other.node);
}

START_TEST(expired_and_displaced_messages_die_again_after_a_replay) {
    const bool expires = _i < TRANSPORT_COUNT;
    open_other_system(test_url(TRANSPORT), "classic",
                      json_pack("{s:i}", expires ? "x-message-ttl" : "x-max-length", expires));
    numbers_publish(other.publisher, NULL, 1, 1);
    for (int i = 0; i < 2; i++) {
        await_length(other.dead, 1);
        json_t *listing = list_foreign(other.node);
        ck_assert_str_eq(listed(listing, 0, "reason"), expires ? "expired" : "maxlen");
        ck_assert_str_eq(listed(listing, 0, "exchange"), named("in"));
        ck_assert_int_eq(listed_number(listing, 0, "attempts"), 1);
        json_decref(listing);
        replay(1);
    }
    warren_node_close(other.node);
}

START_TEST(a_letter_with_nowhere_to_go_is_listed_and_stays) {
    open_other_system(test_url(TRANSPORT), TYPE, NULL);
    const warren_publisher_options direct = {.exchange = other.failed};
    numbers_publish(numbers_publisher(other.node, "job", &direct), NULL, 7, 7);
    numbers_publish(other.publisher, NULL, 1, 1);
    warren_subscriber *puller = open_puller("work");
    warren_reject(numbers_pull(puller, 1), "no");
    await_length(other.dead, 2);
    warren_subscriber_close(puller);
    json_t *listing = list_foreign(other.node);
    ck_assert_str_eq(listed(listing, 0, "topic"), "job");
    ck_assert_str_eq(listed(listing, 0, "reason"), "");
    json_decref(listing);
    assert_ok(warren_queue_delete(other.work, NULL, &error), &error);
    uint64_t replayed = 1;
    ck_assert(
        !warren_dead_letters_replay(other.node, named("dlq"), &all_foreign, &replayed, &error));
    assert_error(&error, WARREN_NOT_FOUND, "2 could not be replayed");
    assert_error(&error, WARREN_NOT_FOUND, "x-death");
    ck_assert_uint_eq(replayed, 0);
    await_length(other.dead, 2);
    warren_node_close(other.node);
}

START_TEST(a_missing_queue_is_refused) {
    other.node = rig_node(_i, NULL);
    ck_assert(
        !warren_dead_letters_list(other.node, named("dlq"), add_to_listing, &all_foreign, &error));
    assert_error(&error, WARREN_NOT_FOUND, "no queue");
    warren_node_close(other.node);
}

/* With a long name, the broker may not tell the queue's type. Then a refusal is right too. */
START_TEST(an_auto_delete_queue_outlasts_a_list) {
    static const char *const fillers[] = {"", "ab", "é"};
    const char *filler = fillers[_i / TRANSPORT_COUNT];
    char name[NAME_SIZE];
    text_format(name, sizeof name, "%s", named("dlq"));
    for (size_t i = 0, length = strlen(name); i < 100; i++, length += strlen(filler))
        text_format(name + length, sizeof name - length, "%s", filler);
    other.node = rig_node(TRANSPORT, NULL);
    const warren_queue_options options = {.create = true, .auto_delete = true};
    warren_queue *queue =
        warren_queue_open(other.node, WARREN_FOREIGN_QUEUE, name, &options, &error);
    const warren_publisher_options target = {.queue = queue};
    numbers_publish(numbers_publisher(other.node, NULL, &target), NULL, 1, 3);
    json_t *listing = json_array();
    const warren_dead_letter_options all = {.foreign = true, .state = listing};
    if (warren_dead_letters_list(other.node, name, add_to_listing, &all, &error) || !*filler)
        ck_assert_uint_eq(json_array_size(listing), 3);
    else
        assert_error(&error, WARREN_CONFLICT, "auto-delete");
    json_decref(listing);
    await_length(queue, 3);
    ck_assert_uint_eq(warren_node_get_stats(other.node).connections, 1);
    warren_node_close(other.node);
}

static bool find_in(const char *deaths, struct death *death) {
    static warren_message *message;
    warren_message_release(message);
    message = deaths ? warren_message_from_text("") : NULL;
    if (!message)
        return false;
    warren_message_set_header_json(message, "x-death", json_loads(deaths, JSON_DECODE_ANY, NULL));
    return x_death_find(message, "shop", "dlq", death);
}

START_TEST(the_latest_death_outside_a_waiting_queue_counts) {
    struct death death;
    ck_assert(find_in("[{\"queue\": \"dlq\", \"reason\": \"rejected\"},"
                      " {\"queue\": \"shop.delay.8\", \"reason\": \"expired\"},"
                      " {\"queue\": \"shop.retry.1000.b\", \"reason\": \"expired\"}, 5,"
                      " {\"queue\": \"b\", \"reason\": \"maxlen\", \"count\": 4, \"time\": 9,"
                      "  \"routing-keys\": [\"first\", \"cc\"]},"
                      " {\"queue\": \"a\", \"reason\": \"rejected\"}]",
                      &death));
    ck_assert_str_eq(death.queue, "b");
    ck_assert_str_eq(death.route.key, "first");
    ck_assert_uint_eq(death.count, 4);
    ck_assert_int_eq(death.time_ms, 9000);
    ck_assert(!find_in("[{\"queue\": \"shop.delay.1\", \"reason\": \"expired\"}]", &death));
    ck_assert(!find_in("[{\"queue\": 1}, []]", &death));
    ck_assert(!find_in("\"text\"", &death));
    find_in(NULL, &death);
}

Suite *test_suite(void) {
    enum { KINDS = 2 * TRANSPORT_COUNT };
    Suite *suite = suite_create("foreign_dead_letters");
    TCase *tests = test_case(suite, "foreign");
    tcase_add_loop_test(tests, a_list_shows_x_death_and_leaves_the_letters, 0, KINDS);
    tcase_add_loop_test(tests, a_purge_removes_the_chosen_letter, 0, KINDS);
    tcase_add_loop_test(tests, a_replay_reaches_only_its_queue_and_can_die_again, 0, KINDS);
    tcase_add_loop_test(tests, a_key_that_names_another_queue_is_kept_too, 0, KINDS);
    tcase_add_loop_test(tests, expired_and_displaced_messages_die_again_after_a_replay, 0, KINDS);
    tcase_add_loop_test(tests, a_letter_with_nowhere_to_go_is_listed_and_stays, 0, KINDS);
    add_on_both_transports(tests, a_missing_queue_is_refused);
    tcase_add_loop_test(tests, an_auto_delete_queue_outlasts_a_list, 0, 3 * TRANSPORT_COUNT);
    tcase_add_test(tests, the_latest_death_outside_a_waiting_queue_counts);
    return suite;
}
