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
    ck_assert_int_lt(tally_count(&seen), SEVERAL_PAGES);
    expect_dead(1, tally_count(&seen));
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
    ck_assert(!warren_dead_letters_replay(node, "jobs", NULL, NULL, &error));
    assert_error(&error, WARREN_FULL, "3 could not be replayed");
    expect_dead(3, 5);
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
    return suite;
}
