/* The three ways of running a process, with its posted work, timers and continuations. */
#include "support/rig.h"

#include <poll.h>
#include <signal.h>

enum { THREADS = 8, POSTS = 2000, BEATS = 3 };

static warren_process *process;
static warren_timer *timer;
static warren_error error;
static struct tally done;
static long next_of[THREADS], out_of_order;

static void take_in_order(void *state) {
    const intptr_t number = (intptr_t)state;
    out_of_order += next_of[number % THREADS]++ != number / THREADS;
    tally_add(&done);
}

static void post_many(int index, void *unused) {
    for (intptr_t i = 0; i < POSTS; i++)
        warren_process_post(process, take_in_order, (void *)(i * THREADS + index), NULL);
}

START_TEST(its_own_thread_runs_each_posters_work_in_order_before_it_closes) {
    process = rig_process(NULL, "started");
    ck_assert(!warren_process_run(process, &error));
    assert_error(&error, WARREN_WRONG_STATE, "already has a thread");
    run_on_threads(THREADS, post_many, NULL);
    warren_process_close(process);
    ck_assert_int_eq(tally_count(&done), (long)THREADS * POSTS);
    ck_assert_int_eq(out_of_order, 0);
}

static void send_signal(void *number) {
    raise((int)(intptr_t)number);
}

START_TEST(a_run_stops_on_each_signal_and_may_begin_again) {
    process = rig_idle_process(NULL, "run");
    assert_ok(warren_process_stop_on_signals(process, &error), &error);
    warren_process_post(process, send_signal, (void *)SIGINT, NULL);
    warren_process_post(process, add_to_tally, &done, NULL);
    warren_process_post(process, send_signal, (void *)SIGTERM, NULL);
    for (int runs = 0; runs < 2; runs++) {
        assert_ok(warren_process_run(process, &error), &error);
        ck_assert_int_eq(tally_count(&done), runs);
    }
    warren_process_close(process);
}

START_TEST(a_process_that_stops_on_signals_can_only_be_run) {
    process = rig_idle_process(NULL, "signalled");
    assert_ok(warren_process_stop_on_signals(process, &error), &error);
    ck_assert(_i == 0   ? !warren_process_start(process, &error)
              : _i == 1 ? warren_process_fd(process, &error) < 0
                        : !warren_process_step(process, &error));
    assert_error(&error, WARREN_WRONG_STATE, "only warren_process_run heeds a stop");
    raise(SIGTERM);
    assert_ok(warren_process_run(process, &error), &error);
    warren_process_close(process);
}

START_TEST(a_process_that_is_started_or_polled_leaves_signals_alone) {
    struct sigaction before;
    struct sigaction after;
    sigaction(SIGTERM, NULL, &before);
    process = rig_idle_process(NULL, "driven");
    ck_assert(_i == 0 ? warren_process_start(process, NULL)
                      : warren_process_fd(process, NULL) >= 0);
    ck_assert(!warren_process_stop_on_signals(process, &error));
    assert_error(&error, WARREN_WRONG_STATE, "only warren_process_run heeds a stop");
    sigaction(SIGTERM, NULL, &after);
    ck_assert(after.sa_handler == before.sa_handler);
    warren_process *other = rig_idle_process(NULL, "other");
    assert_ok(warren_process_stop_on_signals(other, &error), &error);
    warren_process_close(other);
    warren_process_close(process);
}

static void beat(void *unused) {
    if (tally_add(&done) == BEATS)
        warren_timer_close(timer);
}

START_TEST(an_event_loop_is_woken_for_a_timer_until_it_closes_itself) {
    process = rig_idle_process(NULL, "stepped");
    struct pollfd watch = {.fd = warren_process_fd(process, &error), .events = POLLIN};
    ck_assert_int_eq(poll(&watch, 1, 0), 0);
    timer = warren_timer_open(process, 1, 1, beat, NULL, &error);
    while (poll(&watch, 1, tally_count(&done) < BEATS ? PATIENCE_MS : GLANCE_MS) == 1)
        assert_ok(warren_process_step(process, &error), &error);
    ck_assert_int_eq(tally_count(&done), BEATS);
    warren_process_close(process);
}

static void close_process(void *unused) {
    warren_process_post(process, add_to_tally, &done, NULL);
    warren_process_close(process);
}

START_TEST(closing_from_a_callback_runs_what_is_owed_and_ends_the_run) {
    struct outcome outcome = {0};
    warren_future *future = warren_future_new(&error);
    process = rig_idle_process(NULL, "closer");
    assert_ok(warren_future_then(future, process, record_outcome, &outcome, &error), &error);
    assert_ok(warren_timer_open(process, 0, 1, close_process, NULL, &error), &error);
    assert_ok(warren_process_run(process, &error), &error);
    ck_assert_int_eq(tally_count(&done), 1);
    assert_error(&outcome.error, WARREN_CLOSED, "closer");
    ck_assert(warren_future_resolve(future, NULL));
    ck_assert(!warren_future_cancel(future));
    ck_assert_int_eq(tally_count(&outcome.done), 1);
    warren_future_release(future);
}

START_TEST(the_basic_process_is_not_the_users_to_run) {
    warren_node *node = rig_node(ON_MEMORY, NULL);
    ck_assert_int_eq(warren_process_fd(warren_basic(node), &error), -1);
    assert_error(&error, WARREN_WRONG_STATE, "their own threads");
    ck_assert(!warren_process_run(warren_basic(node), NULL));
    ck_assert(!warren_process_stop_on_signals(warren_basic(node), NULL));
    rig_catch_up(warren_basic(node));
    warren_node_close(node);
}

START_TEST(it_knows_its_node_unless_it_stands_alone) {
    warren_node *node = rig_node(ON_MEMORY, NULL);
    ck_assert_ptr_eq(warren_process_node(rig_idle_process(node, "member")), node);
    ck_assert_ptr_eq(warren_process_node(warren_basic(node)), node);
    process = rig_idle_process(NULL, "alone");
    ck_assert_ptr_null(warren_process_node(process));
    warren_process_close(process);
    warren_node_close(node);
}

static void outlast_the_close(void *released) {
    tally_add(&done);
    tally_await((struct tally *)released, 1);
    tally_add(&done);
}

START_TEST(a_close_that_runs_out_of_time_blames_only_the_busy_process) {
    static struct tally released;
    warren_node *node = rig_node(ON_MEMORY, &(warren_node_options){.close_timeout_ms = 200});
    warren_process_post(rig_process(node, "busy"), outlast_the_close, &released, NULL);
    for (int i = 0; i < THREADS; i++)
        rig_process(node, "idle");
    tally_await(&done, 1);
    warren_node_close(node);
    assert_eventually(rig_logged("\"busy\" was closed while") == 1);
    ck_assert_int_eq(rig_logged("\"idle\" was closed while"), 0);
    tally_add(&released);
    tally_await(&done, 2);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("process");
    TCase *tests = test_case(suite, "running");
    tcase_add_test(tests, its_own_thread_runs_each_posters_work_in_order_before_it_closes);
    tcase_add_test(tests, a_run_stops_on_each_signal_and_may_begin_again);
    tcase_add_loop_test(tests, a_process_that_stops_on_signals_can_only_be_run, 0, 3);
    tcase_add_loop_test(tests, a_process_that_is_started_or_polled_leaves_signals_alone, 0, 2);
    tcase_add_test(tests, an_event_loop_is_woken_for_a_timer_until_it_closes_itself);
    tcase_add_test(tests, closing_from_a_callback_runs_what_is_owed_and_ends_the_run);
    tcase_add_test(tests, the_basic_process_is_not_the_users_to_run);
    tcase_add_test(tests, it_knows_its_node_unless_it_stands_alone);
    tcase_add_test(tests, a_close_that_runs_out_of_time_blames_only_the_busy_process);
    return suite;
}
