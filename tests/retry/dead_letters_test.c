/* Listing, replaying and purging dead letters. */
#include "retry/jobs.h"

#include <stdlib.h>

enum { SEVERAL_PAGES = 300, PAST_ANY_PREFETCH = 70000 };

static struct tally seen;

static bool is_even(const warren_dead_letter *letter, void *state) {
    return number_of(letter) % 2 == 0;
}

START_TEST(listing_consumes_nothing_and_keeps_the_order) {
    open_jobs(_i);
    bury_numbers(1, SEVERAL_PAGES);
    expect_dead(1, SEVERAL_PAGES);
    ck_assert_int_eq(list_dead(130)->count, 130);
    expect_dead(1, SEVERAL_PAGES);
}
END_TEST

/* The broker still has all but a page of what has not been shown. */
static bool count_in_order(const warren_dead_letter *letter, void *total) {
    const long count = tally_add(&seen);
    if (number_of(letter) != count)
        ck_abort_msg("%ld came in place of %ld", number_of(letter), count);
    if (count % 1000 == 1)
        ck_assert_int_ge(rig_queue_length(node, "dead.jobs"), *(long *)total - count - 128);
    return true;
}

START_TEST(a_long_list_is_read_a_page_at_a_time) {
    long total = _i == ON_MEMORY || getenv("WARREN_TEST_LONG") ? PAST_ANY_PREFETCH : 1500;
    node = rig_node(_i, NULL);
    warren_queue *dead = jobs_queue(WARREN_DEAD_QUEUE, NULL);
    assert_ok(warren_queue_declare(dead, &error), &error);
    publisher = numbers_publisher(node, NULL, &(warren_publisher_options){.queue = dead});
    numbers_publish(publisher, NULL, 1, total);
    assert_ok(warren_dead_letters_list(node, "jobs", count_in_order,
                                       &(warren_dead_letter_options){.state = &total}, &error),
              &error);
    ck_assert_int_eq(tally_count(&seen), total);
    await_dead(total);
}
END_TEST

static bool stop_at_once(const warren_dead_letter *letter, void *state) {
    tally_add(&seen);
    return false;
}

START_TEST(a_visitor_can_stop_the_list) {
    open_jobs(_i);
    bury_numbers(1, 3);
    assert_ok(warren_dead_letters_list(node, "jobs", stop_at_once, NULL, &error), &error);
    ck_assert_int_eq(tally_count(&seen), 1);
    expect_dead(1, 3);
}
END_TEST

static bool close_node(const warren_dead_letter *letter, void *state) {
    warren_node_close(node);
    node = NULL;
    return true;
}

START_TEST(closing_the_node_from_a_callback_ends_a_replay_and_loses_nothing) {
    open_jobs(_i);
    bury_numbers(1, 3);
    warren_node *other = rig_node(_i, NULL);
    uint64_t replayed = 1;
    ck_assert(!warren_dead_letters_replay(
        node, "jobs", &(warren_dead_letter_options){.filter = close_node}, &replayed, &error));
    assert_error(&error, WARREN_CLOSED, "closed");
    ck_assert_uint_eq(replayed, 0);
    node = other;
    await_dead(3);
}
END_TEST

static bool purge_the_rest(const warren_dead_letter *letter, void *state) {
    if (tally_add(&seen) == 1)
        assert_ok(warren_dead_letters_purge(node, "jobs", NULL, NULL, &error), &error);
    return true;
}

START_TEST(a_list_ends_when_someone_else_takes_the_rest) {
    open_jobs(_i);
    bury_numbers(1, SEVERAL_PAGES);
    assert_ok(warren_dead_letters_list(node, "jobs", purge_the_rest, NULL, &error), &error);
    /* A quorum queue is read whole before the first letter is shown. */
    const bool is_quorum = test_defaults_to_quorum(_i);
    ck_assert_int_eq(tally_count(&seen) == SEVERAL_PAGES, is_quorum);
    expect_dead(1, is_quorum ? 0 : tally_count(&seen));
}
END_TEST

START_TEST(a_replay_goes_in_order_to_the_queue_that_failed_and_to_no_other) {
    open_jobs(_i);
    bury_numbers(1, SEVERAL_PAGES);
    warren_subscriber *bystander = numbers_puller(node, "#", NULL);
    ck_assert_uint_eq(replay_dead(&(warren_dead_letter_options){.count = 2}), 2);
    expect_dead(3, SEVERAL_PAGES);
    ck_assert_uint_eq(replay_dead(NULL), SEVERAL_PAGES - 2);
    ck_assert_int_eq(list_dead(0)->count, 0);
    warren_subscriber *subscriber = pull_jobs(1);
    warren_delivery *first = numbers_pull(subscriber, 1);
    ck_assert_str_eq(warren_delivery_topic(first), "job.run");
    ck_assert_uint_eq(warren_delivery_attempt(first), 1);
    warren_ack(first);
    numbers_expect(subscriber, 2, SEVERAL_PAGES);
    numbers_publish(publisher, NULL, 0, 0);
    numbers_expect(bystander, 0, 0);
}
END_TEST

static void refuse(warren_delivery *delivery, void *state) {
    tally_add(&seen);
    warren_reject(delivery, "still no good");
}

START_TEST(a_replay_ends_though_its_letters_come_straight_back) {
    node = rig_node(_i, NULL);
    publisher = numbers_publisher(node, "job.run", &(warren_publisher_options){.ordered = true});
    /* An ordering has seen their numbers, and must not take them for duplicates. */
    handle_jobs(warren_basic(node), refuse,
                &(warren_subscriber_options){.queue_name = "jobs", .dispatch.ordered = true});
    numbers_publish(publisher, NULL, 1, SEVERAL_PAGES);
    await_dead(SEVERAL_PAGES);
    ck_assert_uint_eq(replay_dead(NULL), SEVERAL_PAGES);
    await_dead(SEVERAL_PAGES);
    ck_assert_int_eq(tally_count(&seen), 2L * SEVERAL_PAGES);
}
END_TEST

START_TEST(a_letter_whose_queue_is_gone_stays_while_the_others_go) {
    open_jobs(_i);
    warren_subscriber *passing =
        numbers_puller(node, "other", &(warren_subscriber_options){.retry.dead_letters = "jobs"});
    bury_numbers(1, 1);
    numbers_publish(publisher, "other", 2, 3);
    warren_reject(numbers_pull(passing, 2), "no");
    warren_reject(numbers_pull(passing, 3), "no");
    warren_subscriber_close(passing);
    warren_subscriber *subscriber = pull_jobs(1);
    numbers_publish(publisher, NULL, 4, 4);
    warren_reject(numbers_pull(subscriber, 4), "no");
    await_dead(4);

    uint64_t replayed = 0;
    ck_assert(!warren_dead_letters_replay(node, "jobs", NULL, &replayed, &error));
    assert_error(&error, WARREN_NOT_FOUND, "2 could not be replayed");
    ck_assert_uint_eq(replayed, 2);
    expect_dead(2, 3);
    numbers_expect(subscriber, 1, 1);
    numbers_expect(subscriber, 4, 4);
}
END_TEST

START_TEST(letters_that_a_full_queue_refuses_stay) {
    open_jobs(_i);
    const warren_queue_options room = {.max_messages = 2, .refuse_when_full = true};
    warren_subscriber *subscriber = numbers_puller(
        node, "job.*",
        &(warren_subscriber_options){.queue = jobs_queue(WARREN_PLAIN_QUEUE, &room)});
    for (long number = 1; number <= 5; number++) {
        numbers_publish(publisher, NULL, number, number);
        warren_reject(numbers_pull(subscriber, number), "no");
    }
    warren_subscriber_close(subscriber);
    await_dead(5);
    /* A quorum queue takes a whole burst unless it is past its limit already. */
    const bool is_quorum = test_defaults_to_quorum(_i);
    for (long number = 6; is_quorum && number <= 8; number++)
        numbers_publish(publisher, NULL, number, number);
    ck_assert(!warren_dead_letters_replay(node, "jobs", NULL, NULL, &error));
    assert_error(&error, WARREN_FULL,
                 is_quorum ? "5 could not be replayed" : "3 could not be replayed");
    expect_dead(is_quorum ? 1 : 3, 5);
}
END_TEST

START_TEST(a_purge_drops_the_oldest_the_chosen_or_all) {
    open_jobs(_i);
    bury_numbers(1, 6);
    const warren_dead_letter_options choices[] = {{.count = 1}, {.filter = is_even, .count = 2}};
    uint64_t removed = 0;
    for (size_t i = 0; i < 2; i++) {
        assert_ok(warren_dead_letters_purge(node, "jobs", &choices[i], &removed, &error), &error);
        ck_assert_uint_eq(removed, choices[i].count);
    }
    static const long left[] = {3, 5, 6, 0};
    ck_assert_mem_eq(list_dead(0)->numbers, left, sizeof left);
    assert_ok(warren_dead_letters_purge(node, "jobs", NULL, &removed, &error), &error);
    ck_assert_uint_eq(removed, 3);
    await_dead(0);
}
END_TEST

START_TEST(a_queue_that_never_failed_has_no_letters_and_an_unknown_name_is_an_error) {
    open_jobs(_i);
    ck_assert(!warren_dead_letters_purge(node, "jobs", NULL, NULL, &error));
    assert_error(&error, WARREN_NOT_FOUND, "no service named \"jobs\"");
    ck_assert(!warren_dead_letters_replay(node, NULL, NULL, NULL, &error));
    assert_error(&error, WARREN_INVALID, "name");
    pull_jobs(1);
    ck_assert_int_eq(list_dead(0)->count, 0);
    ck_assert_uint_eq(replay_dead(NULL), 0);
}
END_TEST

/* ---- By id ---- */

enum { ID_SIZE = 16 + 1, CASES_BY_ID = 2 * TRANSPORT_COUNT };

static char ids[MOST_LISTED][ID_SIZE]; /* By the letter's number. */

/* `run` picks the transport and the queue's type. */
static void declare_and_bury(int run, long count) {
    open_jobs(run / 2);
    warren_queue *dead = jobs_queue(WARREN_DEAD_QUEUE, &(warren_queue_options){.quorum = run % 2});
    assert_ok(warren_queue_declare(dead, &error), &error);
    bury_numbers(1, count);
}

static bool note_id(const warren_dead_letter *letter, void *state) {
    char *id = ids[number_of(letter)];
    ck_assert_uint_eq(strspn(letter->id, "0123456789abcdef"), ID_SIZE - 1);
    if (*id)
        ck_assert_str_eq(letter->id, id);
    text_format(id, ID_SIZE, "%s", letter->id);
    return true;
}

static void note_ids(void) {
    assert_ok(warren_dead_letters_list(node, "jobs", note_id, NULL, &error), &error);
}

START_TEST(ids_stay_the_same_and_choose_letters) {
    const long count = _i % 2 ? 10 : SEVERAL_PAGES;
    declare_and_bury(_i, count);
    note_ids();
    const char *const chosen[] = {ids[count], ids[1], ids[1], NULL};
    static struct listing listing;
    const warren_dead_letter_options options = {.ids = chosen, .state = &listing};
    assert_ok(warren_dead_letters_list(node, "jobs", note_letter, &options, &error), &error);
    ck_assert(listing.count == 2 && listing.numbers[0] == 1 && listing.numbers[1] == count);

    uint64_t removed = 0;
    assert_ok(warren_dead_letters_purge(node, "jobs", &options, &removed, &error), &error);
    ck_assert_uint_eq(removed, 2);
    const char *const last[] = {ids[count - 1], NULL};
    ck_assert_uint_eq(replay_dead(&(warren_dead_letter_options){.ids = last}), 1);
    expect_dead(2, count - 2);
    note_ids();
    warren_delivery *replayed = numbers_pull(pull_jobs(1), count - 1);
    json_t *headers = warren_message_headers(warren_delivery_message(replayed));
    for (void *at = json_object_iter(headers); at; at = json_object_iter_next(headers, at))
        ck_assert_ptr_null(strstr(json_object_iter_key(at), "dead-"));
    json_decref(headers);
    warren_ack(replayed);
}
END_TEST

START_TEST(an_id_that_matches_nothing_is_an_error_and_no_ids_choose_nothing) {
    declare_and_bury(_i, 3);
    note_ids();
    uint64_t removed = 0;
    const char *const chosen[] = {"typo", ids[1], ids[3], "slip", NULL};
    const warren_dead_letter_options options = {.ids = chosen, .count = 1};
    ck_assert(!warren_dead_letters_purge(node, "jobs", &options, &removed, &error));
    assert_error(&error, WARREN_NOT_FOUND, "has the ids \"slip\", \"typo\"");
    ck_assert_uint_eq(removed, 1);
    const warren_dead_letter_options none = {.ids = (const char *const[]){NULL}};
    assert_ok(warren_dead_letters_purge(node, "jobs", &none, &removed, &error), &error);
    expect_dead(2, 3);
}
END_TEST

static bool copy_first_id(const warren_dead_letter *letter, void *id) {
    text_format(id, ID_SIZE, "%s", letter->id);
    return false;
}

START_TEST(identical_messages_get_different_ids_and_a_message_id_chooses_them_all) {
    enum { TWINS = 20 };
    declare_and_bury(_i, 1);
    warren_subscriber *subscriber = pull_jobs(1);
    for (int i = 0; i < TWINS; i++) {
        warren_message *message = warren_message_from_json(json_integer(2));
        warren_message_set_id(message, "order-2");
        send_job(NULL, message);
    }
    for (int i = 0; i < TWINS; i++)
        warren_reject(numbers_pull(subscriber, 2), "no");
    await_dead(1 + TWINS);
    char id[ID_SIZE] = "";
    warren_dead_letter_options options = {.ids = (const char *const[]){"order-2", NULL},
                                          .state = id};
    assert_ok(warren_dead_letters_list(node, "jobs", copy_first_id, &options, &error), &error);
    uint64_t removed = 0;
    const warren_dead_letter_options one = {.ids = (const char *const[]){id, NULL}};
    assert_ok(warren_dead_letters_purge(node, "jobs", &one, &removed, &error), &error);
    ck_assert_uint_eq(removed, 1);
    assert_ok(warren_dead_letters_purge(node, "jobs", &options, &removed, &error), &error);
    ck_assert_uint_eq(removed, TWINS - 1);
    expect_dead(1, 1);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("dead letters");
    TCase *tests = test_case(suite, "dead letters");
    tcase_add_checked_fixture(tests, NULL, close_jobs);
    add_on_both_transports(tests, listing_consumes_nothing_and_keeps_the_order);
    add_on_both_transports(tests, a_long_list_is_read_a_page_at_a_time);
    add_on_both_transports(tests, a_visitor_can_stop_the_list);
    add_on_both_transports(tests, closing_the_node_from_a_callback_ends_a_replay_and_loses_nothing);
    add_on_both_transports(tests, a_list_ends_when_someone_else_takes_the_rest);
    add_on_both_transports(tests, a_replay_goes_in_order_to_the_queue_that_failed_and_to_no_other);
    add_on_both_transports(tests, a_replay_ends_though_its_letters_come_straight_back);
    add_on_both_transports(tests, a_letter_whose_queue_is_gone_stays_while_the_others_go);
    add_on_both_transports(tests, letters_that_a_full_queue_refuses_stay);
    add_on_both_transports(tests, a_purge_drops_the_oldest_the_chosen_or_all);
    add_on_both_transports(
        tests, a_queue_that_never_failed_has_no_letters_and_an_unknown_name_is_an_error);
    tcase_add_loop_test(tests, ids_stay_the_same_and_choose_letters, 0, CASES_BY_ID);
    tcase_add_loop_test(tests, an_id_that_matches_nothing_is_an_error_and_no_ids_choose_nothing, 0,
                        CASES_BY_ID);
    tcase_add_loop_test(tests,
                        identical_messages_get_different_ids_and_a_message_id_chooses_them_all, 0,
                        CASES_BY_ID);
    return suite;
}
