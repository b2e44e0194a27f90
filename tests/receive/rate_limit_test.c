/* A listener's rate limit. Tests of time check only that nothing starts too early. */
#include "core/clock.h"
#include "endpoints/receive/listener.h"
#include "receive/jobs.h"

#include <math.h>

enum { MOST_STARTS = 64, TOLERANCE_MS = 2, PER_SECOND = 100, INTERVAL_MS = 1000 / PER_SECOND };

/* No token is earned while a test runs. */
#define HOURLY (1.0 / 3600)

static _Atomic(instant) started_at[MOST_STARTS];
static struct tally started;
static struct tally may_return;

/* For one thread at a time. */
static void note_time(void) {
    started_at[tally_count(&started)] = clock_now();
    tally_add(&started);
}

static void note_start(warren_delivery *delivery, void *state) {
    note_time();
    note_delivery(delivery, state);
}

/* The starts from the one at index `first` came after `since`, when the bucket may have been full.
 */
static void expect_no_faster(instant since, long first, long count, long burst) {
    tally_await(&started, first + count);
    for (long i = burst; i < count; i++)
        ck_assert_int_ge(started_at[first + i],
                         clock_add_ms(since, (i + 1 - burst) * INTERVAL_MS - TOLERANCE_MS));
}

static warren_subscriber_options limited(double per_second, unsigned burst) {
    return (warren_subscriber_options){
        .dispatch = {.max_per_second = per_second, .max_burst = burst}};
}

START_TEST(messages_start_in_order_and_a_quiet_time_earns_only_the_burst) {
    open_jobs(_i, NULL);
    open_worker(note_start, limited(PER_SECOND, 2));
    warren_sleep(GLANCE_MS, NULL);
    const instant since = clock_now();
    publish_script("1 2 3 4 5 6 7 8");
    assert_journal("1 2 3 4 5 6 7 8");
    expect_no_faster(since, 0, 8, 2);
}

START_TEST(a_burst_starts_at_once_and_the_wait_leaves_the_thread_free) {
    open_jobs(_i, NULL);
    const struct test_worker *worker = open_worker(note_start, limited(HOURLY, 3));
    publish_script("1 2 3 4 5");
    assert_journal("1 2 3");
    await_length("q.jobs", 0);
    rig_catch_up(worker->process);
    ck_assert(!tally_reaches(&started, 4, GLANCE_MS));
}

START_TEST(the_backlog_stays_in_the_queue_for_other_workers) {
    open_jobs(_i, NULL);
    struct test_worker *slow = open_worker(note_start, limited(HOURLY, 0));
    publish_script("1 2 3 4 5");
    assert_journal("1");
    await_length("q.jobs", 3);
    open_worker(note_delivery, (warren_subscriber_options){0});
    assert_journal("1 3 4 5");
    close_worker(slow);
    assert_journal("1 3 4 5 2");
}

START_TEST(the_prefetch_grows_by_what_handlers_hold) {
    open_jobs(ON_RABBITMQ, NULL);
    open_worker(keep, limited(4, 0));
    publish_script("1 2 3 4 5 6");
    tally_await(&kept_count, 6);
    for (long i = 0; i < 6; i++)
        warren_ack(kept[i]);
}

START_TEST(a_pause_or_a_cut_takes_back_what_waits_and_earns_no_token) {
    open_jobs(_i, NULL);
    struct test_worker *worker = open_worker(note_start, limited(HOURLY, 2));
    publish_script("1 2 3 4");
    assert_journal("1 2");
    await_length("q.jobs", 0);
    warren_listener_pause(listener_of(worker));
    await_length("q.jobs", test_defaults_to_quorum(_i) ? 0 : 2);
    warren_listener_resume(listener_of(worker));
    await_length("q.jobs", 0);
    cut(worker);
    await_length("q.jobs", 0);
    ck_assert(!tally_reaches(&started, 3, GLANCE_MS));
    close_worker(worker);
    assert_eventually(rig_queue_length(node, "q.jobs") >= 2);
}

static void pause_soon(void *worker) {
    warren_listener_pause(listener_of(worker));
    note("paused");
}

/* By then the next message is usually waiting for its token. */
static void pause_after_the_first(warren_delivery *delivery, void *state) {
    struct test_worker *worker = state;
    note_delivery(delivery, state);
    if (number_of(warren_delivery_message(delivery)) == 1)
        ck_assert(warren_process_post(worker->process, pause_soon, worker, NULL));
}

START_TEST(a_message_that_is_kept_during_a_pause_starts_after_it) {
    open_jobs(_i, NULL);
    struct test_worker *worker = open_node_for_worker();
    worker->process = rig_idle_process(worker->node, "idle");
    warren_subscriber_options options = limited(PER_SECOND, 0);
    options.retry.dead_letters = "jobs";
    subscribe(worker, pause_after_the_first, options);
    publish_script("1 2");
    warren_sleep(GLANCE_MS, NULL);
    assert_ok(warren_process_start(worker->process, &error), &error);
    tally_await(&journal.words, 2);
    warren_sleep(GLANCE_MS, NULL);
    note("resumed");
    warren_listener_resume(listener_of(worker));
    tally_await(&journal.words, 4);
    ck_assert_ptr_null(strstr(journal.text, "paused 2"));
}

static void note_if_redelivered(warren_delivery *delivery, void *state) {
    if (warren_delivery_is_redelivered(delivery))
        note_delivery(delivery, state);
    tally_add(&started);
}

START_TEST(what_would_outwait_the_consumer_timeout_is_handed_back_and_still_starts) {
    open_jobs(ON_MEMORY, NULL);
    const struct test_worker *worker = open_worker(note_if_redelivered, limited(4, 0));
    ck_assert(loop_call(&worker->node->loop, assume_short_timeout, listener_of(worker)));
    /* On a busy machine the token may come before the hand-back. */
    for (long round = 1; !strchr(journal.text, '2'); round++) {
        ck_assert_int_le(round, MOST_ROUNDS);
        publish_script("1 2");
        tally_await(&started, 2 * round);
    }
}

START_TEST(a_refused_message_does_not_count) {
    open_jobs(_i, NULL);
    warren_subscriber_options options = limited(HOURLY, 2);
    options.json_only = true;
    open_worker(note_start, options);
    publish_script("1 x2 3");
    assert_journal("1 3");
}

static void block_on_the_first(warren_delivery *delivery, void *state) {
    note_start(delivery, state);
    tally_await(&may_return, 1);
}

START_TEST(what_waited_for_a_busy_pool_does_not_start_all_at_once) {
    open_jobs(_i, NULL);
    struct test_worker *worker = open_node_for_worker();
    warren_process *const pool[] = {rig_process(worker->node, "pool"), NULL};
    warren_subscriber_options options = limited(PER_SECOND, 0);
    options.dispatch.workers = pool;
    subscribe(worker, block_on_the_first, options);
    publish_script("1 2 3 4 5 6");
    tally_await(&started, 1);
    warren_sleep(GLANCE_MS, NULL);
    const instant since = clock_now();
    tally_add(&may_return);
    expect_no_faster(since, 1, 5, 1);
    assert_journal("1 2 3 4 5 6");
}

static void note_source_a(warren_delivery *delivery, void *state) {
    if (*(const char *)warren_message_data(warren_delivery_message(delivery)) == 'a')
        note_delivery(delivery, state);
    else
        tally_add(&started);
}

START_TEST(a_number_that_waits_for_the_limit_is_no_gap) {
    static const warren_ordering_options hasty = {.gap_timeout_ms = GLANCE_MS, .on_gap = note_gap};
    open_jobs(ON_MEMORY, NULL);
    struct test_worker *worker = open_node_for_worker();
    worker->process = rig_idle_process(worker->node, "idle");
    warren_subscriber_options options = limited(PER_SECOND, 0);
    options.dispatch.ordering = &hasty;
    subscribe(worker, note_source_a, options);
    publish_script("a2 b1 b2 b3 b4 b5 b6 b7 b8 b9 b10 a3 a4 a1");
    await_length("q.jobs", 0);
    warren_queue_stats stats; /* Its answer follows the deliveries. */
    assert_ok(warren_listener_get_stats(listener_of(worker), &stats, &error), &error);
    assert_ok(warren_process_start(worker->process, &error), &error);
    assert_journal("a1 a2 a3 a4");
}

START_TEST(a_gap_times_out_while_the_limit_holds_up_another_source) {
    static const warren_ordering_options ordering = {.gap_timeout_ms = 4 * GLANCE_MS,
                                                     .max_messages = 30000};
    open_jobs(ON_MEMORY, NULL);
    warren_subscriber_options options = limited(PER_SECOND, 0);
    options.dispatch.ordering = &ordering;
    open_worker(note_source_a, options);
    publish_script("a2");
    const instant give_up = clock_after_ms(PATIENCE_MS);
    for (long number = 1; !tally_count(&journal.words); number++) {
        ck_assert_int_lt(clock_now(), give_up);
        publish(numbered("b", number));
        tally_await(&started, number);
    }
    assert_journal("a2");
}

static void answer(warren_request *request, void *state) {
    note_time();
    warren_reply(request, NULL);
}

START_TEST(a_server_answers_every_call_at_its_rate) {
    enum { CALLS = 6 };
    static const warren_operation operations[] = {{.name = "ask", .handler = answer}, {0}};
    open_jobs(_i, NULL);
    const warren_rpc_server_options options = {.dispatch.max_per_second = PER_SECOND};
    warren_process *process = rig_process(node, "desk");
    assert_ok(warren_rpc_server_open(process, "desk", operations, &options, &error), &error);
    warren_rpc_client *client = rig_client(warren_basic(node), "desk");
    const instant since = clock_now();
    warren_future *calls[CALLS];
    for (int i = 0; i < CALLS; i++)
        calls[i] = warren_call_future(client, "ask", NULL, NULL, &error);
    for (int i = 0; i < CALLS; i++) {
        assert_ok(warren_future_wait(calls[i], PATIENCE_MS, &error), &error);
        warren_future_release(calls[i]);
    }
    expect_no_faster(since, 0, CALLS, 1);
}

START_TEST(options_that_cannot_work_are_refused) {
    static const struct {
        double per_second;
        warren_delivery_handler *handler;
        const char *words;
    } cases[] = {
        {1, NULL, "max_per_second needs a handler"},
        {0, keep, "max_burst needs max_per_second"},
        {-1, keep, "max_per_second is -1"},
        {NAN, keep, "must be a positive number"},
        {INFINITY, keep, "must be a positive number"},
    };
    open_jobs(ON_MEMORY, NULL);
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        const warren_subscriber_options options = limited(cases[i].per_second, 1);
        ck_assert_ptr_null(
            warren_subscriber_open(warren_basic(node), "job", cases[i].handler, &options, &error));
        assert_error(&error, WARREN_INVALID, cases[i].words);
    }
}

START_TEST(extreme_rates_work) {
    open_jobs(ON_MEMORY, NULL);
    open_worker(note_start, _i ? limited(1e300, 0) : limited(1e-300, 0));
    publish_script("1 2");
    await_length("q.jobs", 0);
    tally_await(&started, 1 + _i);
    ck_assert(!tally_reaches(&started, 2 + _i, GLANCE_MS));
}

static void note_batch(warren_delivery *const *deliveries, size_t count, void *state) {
    for (size_t i = 0; i < count; i++)
        note_start(deliveries[i], state);
}

START_TEST(a_message_that_goes_back_from_a_batch_gets_its_token_back) {
    open_jobs(ON_MEMORY, NULL);
    warren_subscriber_options options = limited(HOURLY, 3);
    options.batch_handler = note_batch;
    options.batch_size = 3;
    options.batch_wait_ms = 10 * PATIENCE_MS;
    const struct test_worker *worker = open_worker(NULL, options);
    warren_listener *listener = warren_subscriber_listener(worker->subscriber);
    publish_script("1 2");
    await_length("q.jobs", 0);
    warren_sleep(GLANCE_MS, NULL);
    rig_catch_up(worker->process);
    warren_listener_pause(listener);
    await_length("q.jobs", 2);
    warren_listener_resume(listener);
    publish_script("3 4 5 6");
    assert_journal("1 2 3");
    ck_assert(!tally_reaches(&started, 4, GLANCE_MS));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("rate_limit");
    TCase *tests = test_case(suite, "rate_limit");
    tcase_add_checked_fixture(tests, NULL, close_jobs);
    add_on_both_transports(tests, messages_start_in_order_and_a_quiet_time_earns_only_the_burst);
    add_on_both_transports(tests, a_burst_starts_at_once_and_the_wait_leaves_the_thread_free);
    add_on_both_transports(tests, the_backlog_stays_in_the_queue_for_other_workers);
    tcase_add_test(tests, the_prefetch_grows_by_what_handlers_hold);
    add_on_both_transports(tests, a_pause_or_a_cut_takes_back_what_waits_and_earns_no_token);
    add_on_both_transports(tests, a_message_that_is_kept_during_a_pause_starts_after_it);
    tcase_add_test(tests, what_would_outwait_the_consumer_timeout_is_handed_back_and_still_starts);
    add_on_both_transports(tests, a_refused_message_does_not_count);
    add_on_both_transports(tests, what_waited_for_a_busy_pool_does_not_start_all_at_once);
    tcase_add_test(tests, a_number_that_waits_for_the_limit_is_no_gap);
    tcase_add_test(tests, a_gap_times_out_while_the_limit_holds_up_another_source);
    add_on_both_transports(tests, a_server_answers_every_call_at_its_rate);
    tcase_add_test(tests, a_message_that_goes_back_from_a_batch_gets_its_token_back);
    tcase_add_test(tests, options_that_cannot_work_are_refused);
    tcase_add_loop_test(tests, extreme_rates_work, 0, 2);
    return suite;
}
