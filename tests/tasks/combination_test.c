/* All of several futures, the first of them, and timer futures. */
#include "core/container.h"
#include "dispatch/future.h"
#include "dispatch/process.h"
#include "tasks/tasks.h"

enum { COUNT = 3 };

static warren_error error;
static warren_future *parts[COUNT];

static void make_parts(void) {
    for (int i = 0; i < COUNT; i++)
        parts[i] = warren_future_new(NULL);
}

static void release_parts(void) {
    for (int i = 0; i < COUNT; i++)
        warren_future_release(parts[i]);
}

static void fail_with(warren_future *future, const char *text) {
    warren_error failure;
    warren_error_set(&failure, 409, NULL, "%s", text);
    warren_future_fail(future, &failure);
}

START_TEST(all_waits_for_every_part_and_reports_the_first_failure_in_the_array) {
    warren_future *all = warren_future_all(parts, COUNT, &error);
    fail_with(parts[2], "later in the array");
    fail_with(parts[1], "earlier in the array");
    ck_assert(!warren_future_wait_all(parts, COUNT, 1, &error));
    assert_error(&error, WARREN_TIMEOUT, "1 of 3 futures");
    warren_future_resolve(parts[0], NULL);
    expect_failure(all, WARREN_FAILED, "earlier in the array");
    assert_ok(warren_future_wait_all(parts, 1, 0, &error), &error);
    assert_ok(warren_future_wait_all(NULL, 0, 0, &error), &error);
}

START_TEST(a_race_has_the_outcome_of_its_winner_and_leaves_the_losers_alone) {
    warren_future *race = warren_future_first(parts, COUNT, &error);
    ck_assert_int_eq(warren_future_winner(race), -1);
    ck_assert_int_eq(warren_future_wait_first(parts, COUNT, 1, &error), -1);
    assert_error(&error, WARREN_TIMEOUT, "none of 3");
    warren_future_resolve(parts[2], warren_message_from_text("third"));
    fail_with(parts[1], "second");
    ck_assert_int_eq(warren_future_winner(race), 2);
    expect_result(race, "third");
    ck_assert(!warren_future_is_done(parts[0]));
    ck_assert_int_eq(warren_future_wait_first(parts, COUNT, 0, &error), 1);
    expect_failure(warren_future_first(parts, COUNT, &error), WARREN_FAILED, "second");
}

START_TEST(combinations_nest_and_can_be_followed) {
    warren_process *process = rig_process(NULL, "follower");
    warren_future *either[] = {warren_future_all(parts, 2, &error), parts[2]};
    warren_future *race = warren_future_first(either, 2, &error);
    struct outcome outcome = {0};
    assert_ok(warren_future_then(race, process, record_outcome, &outcome, &error), &error);
    warren_future_release(race);
    warren_future_release(either[0]);
    warren_future_resolve(parts[0], NULL);
    fail_with(parts[1], "inner");
    tally_await(&outcome.done, 1);
    assert_error(&outcome.error, WARREN_FAILED, "inner");
    warren_process_close(process);
}

START_TEST(cancelling_a_combination_spares_its_parts) {
    warren_future *race = warren_future_first(parts, COUNT, &error);
    ck_assert(warren_future_cancel(race));
    ck_assert(warren_future_resolve(parts[0], warren_message_from_text("late")));
    ck_assert_int_eq(warren_future_winner(race), -1);
    expect_failure(race, WARREN_CANCELLED, "cancelled");
}

START_TEST(racing_a_long_lived_future_leaves_nothing_on_it) {
    warren_future_resolve(parts[1], NULL);
    for (int i = 0; i < 100; i++) {
        ck_assert_int_eq(warren_future_wait_first(parts, COUNT, 0, &error), 1);
        ck_assert_int_eq(warren_future_wait_first(parts, 1, 0, &error), -1);
        warren_future_release(warren_future_all(parts, COUNT, &error));
    }
    ck_assert(TAILQ_EMPTY(&parts[0]->watchers));
    ck_assert(refcount_is_sole(&parts[0]->refs));
}

START_TEST(bad_parts_are_refused) {
    ck_assert_ptr_null(warren_future_first(parts, 0, &error));
    assert_error(&error, WARREN_INVALID, "at least one");
    error = (warren_error){0};
    warren_future *with_a_failed_start[] = {parts[0], warren_future_after(NULL, 1, &error)};
    ck_assert_int_eq(warren_future_wait_first(with_a_failed_start, 2, 0, &error), -1);
    assert_error(&error, WARREN_INVALID, "process");
    warren_future_resolve(parts[0], NULL);
    ck_assert_int_eq(warren_future_winner(parts[0]), -1);
}

enum { ROUNDS = 2000 };
static warren_future *rounds[ROUNDS][COUNT];

static void complete_or_combine(int index, void *state) {
    for (int i = 0; i < ROUNDS; i++) {
        if (index < COUNT) {
            warren_future_resolve(rounds[i][index], warren_message_from_text("done"));
            continue;
        }
        warren_future_release(warren_future_all(rounds[i], COUNT, NULL));
        const int winner = warren_future_wait_first(rounds[i], COUNT, PATIENCE_MS, NULL);
        ck_assert(winner >= 0 && warren_future_is_done(rounds[i][winner]));
        expect_result(warren_future_first(rounds[i], COUNT, NULL), "done");
    }
}

START_TEST(parts_may_complete_on_many_threads_while_combinations_come_and_go) {
    for (int i = 0; i < ROUNDS * COUNT; i++)
        rounds[i / COUNT][i % COUNT] = warren_future_new(NULL);
    run_on_threads(COUNT + 2, complete_or_combine, NULL);
    for (int i = 0; i < ROUNDS * COUNT; i++)
        warren_future_release(rounds[i / COUNT][i % COUNT]);
}

static bool has_handles(warren_process *process) {
    pthread_mutex_lock(&process->handles.lock);
    const bool has_some = !TAILQ_EMPTY(&process->handles.handles);
    pthread_mutex_unlock(&process->handles.lock);
    return has_some;
}

/* On a node it expires although the process has no thread. */
START_TEST(a_timer_future_expires_in_time_or_is_cancelled_or_closed) {
    warren_node *node = _i ? rig_node(ON_MEMORY, NULL) : NULL;
    warren_process *process = node ? rig_idle_process(node, "timed") : rig_process(NULL, "timed");
    const instant earliest = clock_after_ms(20);
    warren_future *timers[] = {warren_future_after(process, FOREVER_MS, &error),
                               warren_future_after(process, 20, &error)};
    ck_assert_int_eq(warren_future_wait_first(timers, 2, PATIENCE_MS, &error), 1);
    ck_assert_int_ge(clock_now(), earliest);
    expect_result(timers[1], NULL);
    warren_future_cancel(timers[0]);
    expect_failure(timers[0], WARREN_CANCELLED, "cancelled");
    assert_eventually(!has_handles(process));

    warren_future *pending = warren_future_after(process, FOREVER_MS, &error);
    warren_process_close(process);
    warren_node_close(node);
    expect_failure(pending, WARREN_CLOSED, "before the time was up");
}

static void refuse(warren_request *request, void *state) {
    warren_reply_failure(request, 404, NULL, NULL, "no such thing");
}

START_TEST(a_service_failure_shows_through_a_combination) {
    warren_node *node = rig_node(_i, NULL);
    warren_process *process = rig_process(node, "worker");
    rig_server(process, "shop", (warren_operation[]){{"get", .handler = refuse}, {0}}, NULL);
    warren_future *call = start_call(rig_client(process, "shop"), "get", "");
    expect_failure(warren_future_all(&call, 1, &error), WARREN_FAILED, "no such thing");
    warren_future_release(call);
    warren_node_close(node);
}

START_TEST(losing_a_race_consumes_no_message) {
    warren_node *node = rig_node(_i, NULL);
    warren_process *process = rig_process(node, "racer");
    warren_subscriber *subscribers[] = {warren_subscriber_open(process, "#", NULL, NULL, &error),
                                        warren_subscriber_open(process, "#", NULL, NULL, &error)};
    warren_future *racers[] = {warren_subscriber_readable(subscribers[0], &error),
                               warren_subscriber_readable(subscribers[1], &error),
                               warren_future_after(process, 1, &error)};
    ck_assert_int_eq(warren_future_wait_first(racers, 3, PATIENCE_MS, &error), 2);
    warren_publisher *publisher = warren_publisher_open(process, "news", NULL, &error);
    assert_ok(warren_publish(publisher, NULL, warren_message_from_text("extra"), NULL, &error),
              &error);
    ck_assert_int_ge(warren_future_wait_first(racers, 2, PATIENCE_MS, &error), 0);
    for (size_t i = 0; i < LENGTH_OF(racers); i++) {
        warren_future_cancel(racers[i]);
        warren_future_release(racers[i]);
    }
    for (size_t i = 0; i < LENGTH_OF(subscribers); i++) {
        warren_delivery *delivery = warren_pull(subscribers[i], PATIENCE_MS, &error);
        assert_ok(delivery, &error);
        ck_assert_str_eq(warren_message_data(warren_delivery_message(delivery)), "extra");
        ck_assert(!warren_delivery_is_redelivered(delivery));
        warren_ack(delivery);
    }
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("combination");
    TCase *tests = test_case(suite, "combination");
    tcase_add_checked_fixture(tests, make_parts, release_parts);
    tcase_add_test(tests, all_waits_for_every_part_and_reports_the_first_failure_in_the_array);
    tcase_add_test(tests, a_race_has_the_outcome_of_its_winner_and_leaves_the_losers_alone);
    tcase_add_test(tests, combinations_nest_and_can_be_followed);
    tcase_add_test(tests, cancelling_a_combination_spares_its_parts);
    tcase_add_test(tests, racing_a_long_lived_future_leaves_nothing_on_it);
    tcase_add_test(tests, bad_parts_are_refused);
    tcase_add_test(tests, parts_may_complete_on_many_threads_while_combinations_come_and_go);
    tcase_add_loop_test(tests, a_timer_future_expires_in_time_or_is_cancelled_or_closed, 0, 2);
    add_on_both_transports(tests, a_service_failure_shows_through_a_combination);
    add_on_both_transports(tests, losing_a_race_consumes_no_message);
    return suite;
}
