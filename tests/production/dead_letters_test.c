/* Dead letters on a quorum queue, whose delivery limit drops a message that is returned too often.
 */
#include "channel/node.h"
#include "core/container.h"
#include "retry/jobs.h"
#include "support/broker.h"
#include "support/proxy.h"

#include <sched.h>
#include <stdlib.h>

enum { PAST_DEFAULT_LIMIT = 22, OVER_A_BATCH = 140, CUTS = 12 };

static struct broker *broker;

/* "default" has the broker's own limit, which is 20 from RabbitMQ 4.0. */
static const char *const quorum_vhosts[] = {"default", "limit0", "limit1", NULL};

#define LIMIT_POLICY(limit)                                                                        \
    "{\"vhost\":\"limit" #limit "\",\"name\":\"limit\",\"pattern\":\"[.]dead[.]\","                \
    "\"apply-to\":\"queues\",\"priority\":0,\"definition\":{\"delivery-limit\":" #limit "}}"
#define USER(name) "{\"name\":\"" name "\",\"password\":\"secret\",\"tags\":\"\"}"
#define PERMISSIONS(user, vhost, configure, write)                                                 \
    "{\"user\":\"" user "\",\"vhost\":\"" vhost "\",\"configure\":\"" configure                    \
    "\",\"write\":\"" write "\",\"read\":\"^test\"}"

static void open_broker(void) {
    /* clang-format off */
    static const char definitions[] =
        "{\"policies\":[" LIMIT_POLICY(0) "," LIMIT_POLICY(1) "],"
        "\"users\":[" USER("reader") "," USER("mute") "," USER("worker") "],"
        "\"permissions\":["
            PERMISSIONS("reader", "/", "^$", "^$") ","
            PERMISSIONS("reader", "limit0", "^$", "^$") ","
            PERMISSIONS("mute", "limit0", "^test", "^test") ","
            PERMISSIONS("worker", "limit0", "^test", "^(test|amq[.]default$)") "]}";
    /* clang-format on */
    broker = broker_open(
        &(struct broker_options){.quorum_vhosts = quorum_vhosts, .definitions = definitions});
}

static void close_broker(void) {
    broker_close(broker);
}

static void open_jobs_in(const char *vhost) {
    node = rig_node_at(broker_vhost_url(broker, NULL, vhost), NULL);
    publisher = numbers_publisher(node, "job.run", NULL);
}

/* Publishes straight to the dead letters, so they lack a serial, like those of the first release.
 */
static void add_plain_letters(long first, long last, const warren_queue_options *options) {
    warren_queue *dead = jobs_queue(WARREN_DEAD_QUEUE, options);
    assert_ok(warren_queue_declare(dead, &error), &error);
    numbers_publish(numbers_publisher(node, NULL, &(warren_publisher_options){.queue = dead}), NULL,
                    first, last);
}

static uint64_t purge_dead(const warren_dead_letter_options *options) {
    uint64_t removed = 0;
    assert_ok(warren_dead_letters_purge(node, "jobs", options, &removed, &error), &error);
    return removed;
}

static bool refuse_all(const warren_dead_letter *letter, void *state) {
    return false;
}

static bool is_even(const warren_dead_letter *letter, void *state) {
    return number_of(letter) % 2 == 0;
}

/* ---- The delivery limit ---- */

START_TEST(no_number_of_lists_replays_and_purges_drops_a_letter) {
    open_jobs_in(quorum_vhosts[_i]);
    bury_numbers(1, 3);
    const warren_dead_letter_options none = {.filter = refuse_all};
    for (int i = 0; i < (_i == 0 ? PAST_DEFAULT_LIMIT : 3); i++) {
        ck_assert_int_eq(list_dead(1)->numbers[0], 1);
        ck_assert_uint_eq(i % 2 ? replay_dead(&none) : purge_dead(&none), 0);
    }
    expect_dead(1, 3);
    await_dead(3);
}
END_TEST

START_TEST(purge_and_replay_act_on_what_list_shows) {
    open_jobs_in(quorum_vhosts[_i]);
    bury_numbers(1, 8);
    ck_assert_int_eq(list_dead(2)->numbers[1], 2);
    ck_assert_uint_eq(purge_dead(&(warren_dead_letter_options){.count = 2}), 2);
    expect_dead(3, 8);
    ck_assert_uint_eq(purge_dead(&(warren_dead_letter_options){.filter = is_even, .count = 2}), 2);
    ck_assert_uint_eq(replay_dead(&(warren_dead_letter_options){.count = 2}), 2);
    expect_dead(7, 8);
    warren_subscriber *subscriber = pull_jobs(1);
    numbers_expect(subscriber, 3, 3);
    numbers_expect(subscriber, 5, 5);
}
END_TEST

START_TEST(a_long_replay_goes_oldest_first_wherever_the_queue_starts) {
    open_jobs_in("limit0");
    bury_numbers(1, OVER_A_BATCH);
    /* This moves the oldest odd letters to the end of the queue. */
    ck_assert_uint_eq(purge_dead(&(warren_dead_letter_options){.filter = is_even, .count = 10}),
                      10);
    ck_assert_uint_eq(replay_dead(NULL), OVER_A_BATCH - 10);
    await_dead(0);
    warren_subscriber *subscriber = pull_jobs(1);
    for (long number = 1; number < 20; number += 2)
        numbers_expect(subscriber, number, number);
    numbers_expect(subscriber, 21, OVER_A_BATCH);
}
END_TEST

START_TEST(letters_that_cannot_be_replayed_stay) {
    open_jobs_in("limit0");
    bury_numbers(1, 3);
    assert_ok(warren_queue_delete(jobs_queue(WARREN_PLAIN_QUEUE, NULL), NULL, &error), &error);
    ck_assert(!warren_dead_letters_replay(node, "jobs", NULL, NULL, &error));
    assert_error(&error, WARREN_NOT_FOUND, "3 could not be replayed");
    expect_dead(1, 3);
}
END_TEST

/* ---- Permissions ---- */

static bool list_as(const char *login, const char *vhost, struct listing *listing) {
    warren_node *other = rig_node_at(broker_vhost_url(broker, login, vhost), NULL);
    const bool is_listed = warren_dead_letters_list(
        other, "jobs", note_letter, &(warren_dead_letter_options){.state = listing}, &error);
    warren_node_close(other);
    return is_listed;
}

START_TEST(a_user_who_cannot_put_letters_back_takes_none) {
    open_jobs_in("limit0");
    bury_numbers(1, 3);
    static struct listing listing;
    ck_assert(!list_as("mute:secret", "limit0", &listing));
    assert_error(&error, WARREN_DENIED, "amq.default");
    ck_assert(!list_as("reader:secret", "limit0", &listing));
    assert_error(&error, WARREN_DENIED, "needs a lock");
    assert_ok(list_as("worker:secret", "limit0", &listing), &error);
    ck_assert_int_eq(listing.count, 3);
}
END_TEST

START_TEST(the_read_permission_is_enough_to_list_a_classic_queue) {
    open_jobs_in("%2F");
    bury_numbers(1, 3);
    static struct listing listing;
    assert_ok(list_as("reader:secret", "%2F", &listing), &error);
    ck_assert_int_eq(listing.count, 3);
}
END_TEST

/* ---- Interruptions ---- */

START_TEST(a_list_during_an_alarm_takes_no_letter) {
    open_jobs_in("limit0");
    bury_numbers(1, 3);
    warren_node *blocked =
        rig_node_at(broker_vhost_url(broker, NULL, "limit0"),
                    &(warren_node_options){.timeout_ms = 2000, .close_timeout_ms = 100});
    broker_ctl(broker, WHOLE_BROKER, "set_vm_memory_high_watermark", "absolute", "1", NULL);
    const bool is_listed = warren_dead_letters_list(blocked, "jobs", refuse_all, NULL, &error);
    warren_node_close(blocked);
    broker_ctl(broker, WHOLE_BROKER, "set_vm_memory_high_watermark", "0.6", NULL);
    ck_assert(!is_listed);
    ck_assert_ptr_nonnull(strstr(error.message, "low on memory"));
    expect_dead(1, 3);
}
END_TEST

struct cutter {
    struct proxy *proxy;
    size_t bytes; /* Sent to the broker before the cut. */
    atomic_bool has_listed;
};

static void list_or_cut(int index, void *state) {
    struct cutter *cutter = state;
    if (index == 1) {
        while (!cutter->has_listed && proxy_counts(cutter->proxy).bytes_to_broker < cutter->bytes)
            sched_yield();
        proxy_cut(cutter->proxy);
        return;
    }
    warren_error problem = {0};
    warren_dead_letters_list(node, "jobs", refuse_all, NULL, &problem);
    cutter->has_listed = true;
}

/* Each cut returns some letters, and may leave their copies as well. */
START_TEST(lists_that_are_cut_off_lose_repeat_and_reorder_nothing) {
    enum { LETTERS = 20, MOST_BYTES = 8000 };
    struct proxy *proxy = proxy_open(broker_vhost_url(broker, NULL, "default"));
    open_jobs_in("default");
    bury_numbers(1, LETTERS);
    warren_node *direct = node;
    uint64_t seed = 1;
    for (int i = 0; i < CUTS; i++) {
        node = rig_node_at(proxy_url(proxy), NULL);
        struct cutter cutter = {proxy, proxy_counts(proxy).bytes_to_broker +
                                           test_random(&seed, MOST_BYTES)};
        run_on_threads(2, list_or_cut, &cutter);
        warren_node_close(node);
    }
    node = direct;
    expect_dead(1, LETTERS);
    await_dead(LETTERS);
    proxy_close(proxy);
}
END_TEST

static void list_or_close(int index, void *state) {
    struct cutter *cutter = state;
    if (index == 1) {
        assert_eventually(proxy_counts(cutter->proxy).bytes_to_broker > cutter->bytes);
        warren_node_close(node);
        return;
    }
    warren_error problem = {0};
    while (warren_dead_letters_list(node, "jobs", refuse_all, NULL, &problem))
        ;
    assert_error(&problem, WARREN_CLOSED, "");
}

START_TEST(closing_the_node_during_a_list_returns_no_letter) {
    struct proxy *proxy = proxy_open(broker_vhost_url(broker, NULL, "limit0"));
    open_jobs_in("limit0");
    add_plain_letters(1, 40, NULL);
    warren_node *direct = node;
    for (size_t i = 1; i <= 4; i++) {
        node = node_ref(rig_node_at(proxy_url(proxy), NULL));
        struct cutter cutter = {proxy, proxy_counts(proxy).bytes_to_broker + i * 2000};
        run_on_threads(2, list_or_close, &cutter);
        node_release(node);
    }
    node = direct;
    expect_dead(1, 40);
    proxy_close(proxy);
}
END_TEST

/* ---- Company ---- */

static void list_all(int index, void *nodes) {
    struct listing listing = {0};
    warren_error problem = {0};
    assert_ok(warren_dead_letters_list(((warren_node **)nodes)[index], "jobs", note_letter,
                                       &(warren_dead_letter_options){.state = &listing}, &problem),
              &problem);
    ck_assert_int_eq(listing.count, 30);
    for (long i = 0; i < listing.count; i++)
        ck_assert_int_eq(listing.numbers[i], i + 1);
}

START_TEST(lists_at_the_same_time_each_show_every_letter) {
    open_jobs_in("limit0");
    add_plain_letters(1, 30, NULL);
    warren_node *nodes[] = {node, node,
                            rig_node_at(broker_vhost_url(broker, NULL, "limit0"),
                                        &(warren_node_options){.separate_publishing = true})};
    run_on_threads(LENGTH_OF(nodes), list_all, (void *)nodes);
    warren_node_close(nodes[2]);
    await_dead(30);
}
END_TEST

static bool list_from_elsewhere(const warren_dead_letter *letter, void *other) {
    warren_error problem = {0};
    ck_assert(!warren_dead_letters_list(other, "jobs", refuse_all, NULL, &problem));
    assert_error(&problem, WARREN_TIMEOUT, "another list, replay or purge");
    return true;
}

START_TEST(a_list_waits_for_a_purge_no_longer_than_its_timeout) {
    open_jobs_in("limit0");
    bury_numbers(1, 1);
    warren_node *other = rig_node_at(broker_vhost_url(broker, NULL, "limit0"),
                                     &(warren_node_options){.timeout_ms = 1500});
    ck_assert_uint_eq(
        purge_dead(&(warren_dead_letter_options){.filter = list_from_elsewhere, .state = other}),
        1);
    warren_node_close(other);
}
END_TEST

/* No letter is unacknowledged, so no consumer timeout can return one. */
static bool purge_while_all_wait(const warren_dead_letter *letter, void *left) {
    ck_assert_int_eq(rig_queue_length(node, "dead.jobs"), (*(long *)left)--);
    const char *const ids[] = {letter->id, NULL};
    ck_assert_uint_eq(purge_dead(&(warren_dead_letter_options){.ids = ids}), 1);
    return true;
}

START_TEST(a_visitor_holds_no_letter_and_may_purge_it) {
    open_jobs_in("limit0");
    add_plain_letters(1, 3, NULL);
    long left = 3;
    assert_ok(warren_dead_letters_list(node, "jobs", purge_while_all_wait,
                                       &(warren_dead_letter_options){.state = &left}, &error),
              &error);
    ck_assert_int_eq(left, 0);
    await_dead(0);
}
END_TEST

static void reject(warren_delivery *delivery, void *state) {
    warren_reject(delivery, "no good");
}

static void list_or_add(int index, void *has_added) {
    if (index == 1) {
        for (long number = 21; number <= 60; number++)
            numbers_publish(publisher, NULL, number, number);
        *(atomic_bool *)has_added = true;
        return;
    }
    do {
        const struct listing *listing = list_dead(0);
        ck_assert_int_ge(listing->count, 20);
        for (long i = 0; i < 20; i++)
            ck_assert_int_eq(listing->numbers[i], i + 1);
    } while (!*(atomic_bool *)has_added);
}

START_TEST(letters_that_arrive_during_a_list_come_after_the_others) {
    open_jobs_in("limit0");
    bury_numbers(1, 20);
    handle_jobs(warren_basic(node), reject, &(warren_subscriber_options){.queue_name = "jobs"});
    atomic_bool has_added = false;
    run_on_threads(2, list_or_add, &has_added);
    await_dead(60);
    expect_dead(1, 60);
}
END_TEST

/* ---- Length limits ---- */

START_TEST(a_full_queue_that_drops_its_oldest_drops_none_for_a_list) {
    open_jobs_in("limit0");
    add_plain_letters(1, 20, &(warren_queue_options){.max_messages = 10});
    expect_dead(11, 20);
    expect_dead(11, 20);
}
END_TEST

/* The queue goes over its limit by one for a patient publisher, and by more for a burst. */
START_TEST(a_full_queue_that_refuses_messages_takes_its_own_back) {
    open_jobs_in(_i ? "limit1" : "limit0");
    const warren_queue_options limit = {.max_messages = 10, .refuse_when_full = true};
    add_plain_letters(1, 10, &limit);
    warren_publisher *more = numbers_publisher(
        node, NULL, &(warren_publisher_options){.queue = jobs_queue(WARREN_DEAD_QUEUE, &limit)});
    for (long number = 11; number <= (_i ? 40 : 11); number++)
        assert_ok(warren_publish(more, NULL, warren_message_from_json(json_integer(number)), NULL,
                                 &error),
                  &error);
    warren_publisher_flush(more, NULL);
    const long length = rig_queue_length(node, "dead.jobs");
    ck_assert_int_gt(length, 10);
    for (int i = 0; i < 3; i++)
        expect_dead(1, length);
    ck_assert_uint_eq(purge_dead(&(warren_dead_letter_options){.count = 1}), 1);
    expect_dead(2, length);
}
END_TEST

/* ---- Size ---- */

static bool count_in_order(const warren_dead_letter *letter, void *count) {
    if (strtol(warren_message_data(letter->message), NULL, 10) != ++*(long *)count)
        ck_abort_msg("letter %ld is out of place", *(long *)count);
    return true;
}

/* Either way they take more memory than a list may use. */
START_TEST(a_queue_that_does_not_fit_in_memory_goes_through_a_file) {
    const bool is_long = getenv("WARREN_TEST_LONG");
    const long total = is_long ? 100000 : 40;
    const size_t size = is_long ? 100 : 1 << 20;
    open_jobs_in("limit0");
    warren_queue *dead = jobs_queue(WARREN_DEAD_QUEUE, NULL);
    assert_ok(warren_queue_declare(dead, &error), &error);
    publisher = numbers_publisher(node, NULL, &(warren_publisher_options){.queue = dead});
    char *body = calloc(1, size);
    for (long number = 1; number <= total; number++) {
        text_format(body, size, "%ld", number);
        if (!warren_publish(publisher, NULL, warren_message_from_bytes(body, size, NULL), NULL,
                            &error))
            ck_abort_msg("%s", error.message);
    }
    free(body);
    assert_ok(warren_publisher_flush(publisher, &error), &error);

    long count = 0;
    const warren_dead_letter_options options = {.state = &count};
    setenv("TMPDIR", "/no/such/folder", 1);
    ck_assert(!warren_dead_letters_list(node, "jobs", count_in_order, &options, &error));
    assert_error(&error, WARREN_NO_RESOURCE, "/no/such/folder (TMPDIR)");
    unsetenv("TMPDIR");
    assert_ok(warren_dead_letters_list(node, "jobs", count_in_order, &options, &error), &error);
    ck_assert_int_eq(count, total);
    await_dead(total);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("dead letters on a quorum queue");
    TCase *tests = test_case(suite, "quorum");
    tcase_add_unchecked_fixture(tests, open_broker, close_broker);
    tcase_add_checked_fixture(tests, NULL, close_jobs);
    const int vhosts = LENGTH_OF(quorum_vhosts) - 1;
    tcase_add_loop_test(tests, no_number_of_lists_replays_and_purges_drops_a_letter, 0, vhosts);
    tcase_add_loop_test(tests, purge_and_replay_act_on_what_list_shows, 0, vhosts);
    tcase_add_test(tests, a_long_replay_goes_oldest_first_wherever_the_queue_starts);
    tcase_add_test(tests, letters_that_cannot_be_replayed_stay);
    tcase_add_test(tests, a_user_who_cannot_put_letters_back_takes_none);
    tcase_add_test(tests, the_read_permission_is_enough_to_list_a_classic_queue);
    tcase_add_test(tests, lists_that_are_cut_off_lose_repeat_and_reorder_nothing);
    tcase_add_test(tests, closing_the_node_during_a_list_returns_no_letter);
    tcase_add_test(tests, lists_at_the_same_time_each_show_every_letter);
    tcase_add_test(tests, a_list_waits_for_a_purge_no_longer_than_its_timeout);
    tcase_add_test(tests, a_visitor_holds_no_letter_and_may_purge_it);
    tcase_add_test(tests, letters_that_arrive_during_a_list_come_after_the_others);
    tcase_add_test(tests, a_full_queue_that_drops_its_oldest_drops_none_for_a_list);
    tcase_add_loop_test(tests, a_full_queue_that_refuses_messages_takes_its_own_back, 0, 2);
    tcase_add_test(tests, a_queue_that_does_not_fit_in_memory_goes_through_a_file);
    tcase_add_test(tests, a_list_during_an_alarm_takes_no_letter);
    return suite;
}
