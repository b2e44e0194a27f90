/* A listener that feeds a pool of worker processes. */
#include "core/clock.h"
#include "feed.h"
#include "keyed.h"

static warren_process *workers[WORKERS + 1];

static void open_pool(int transport, warren_process *open(warren_node *, const char *)) {
    open_feed(rig_node(transport, NULL));
    for (int i = 0; i < WORKERS; i++)
        workers[i] = open(i % 2 ? node : NULL, "worker");
}

static void close_pool(void) {
    close_feed();
    for (int i = 0; i < WORKERS; i += 2)
        warren_process_close(workers[i]);
}

static _Thread_local long this_worker;

static void set_worker(void *index) {
    this_worker = (long)index;
}

static warren_process *start_worker(warren_node *on, const char *name) {
    static long started;
    warren_process *worker = rig_process(on, name);
    ck_assert(warren_process_post(worker, set_worker, (void *)started++, NULL));
    return worker;
}

static void dismiss(int index) {
    warren_process_close(workers[index]);
    workers[index] = NULL;
}

static void check_order(warren_delivery *delivery, void *state) {
    check_keyed(warren_delivery_message(delivery), this_worker);
}

START_TEST(per_key_order_holds_over_100_keys_and_4_workers) {
    open_pool(_i, start_worker);
    subscribe(check_order, (warren_dispatch_options){.workers = workers, .key = key_of});
    for (long number = 1; number <= KEYED_MESSAGES; number++)
        publish(numbered("", number));
    tally_await(&keyed_total, KEYED_MESSAGES);
    ck_assert_int_eq(tally_count(&keys_moved), 0);
    for (int i = 0; i < WORKERS; i++)
        ck_assert_int_eq(tally_count(&keyed_by[i]), KEYED_MESSAGES / WORKERS);
}
END_TEST

START_TEST(shuffled_keys_keep_their_order_through_pauses_and_closing_workers) {
    enum { BLOCK = 300, INTERVAL = 250 };
    const warren_ordering_options ordering = {.policy = WARREN_GAP_WAIT};
    open_pool(_i, start_worker);
    subscribe(check_order,
              (warren_dispatch_options){.ordering = &ordering, .workers = workers, .key = key_of});
    for (long i = 0; i < KEYED_MESSAGES; i++)
        publish(numbered("", i / BLOCK * BLOCK + BLOCK - i % BLOCK));
    for (int round = 1; round < KEYED_MESSAGES / INTERVAL; round++) {
        tally_await(&keyed_total, (long)round * INTERVAL);
        warren_listener_pause(listener());
        warren_listener_resume(listener());
        if (round < WORKERS)
            dismiss(round);
    }
    tally_await(&keyed_total, KEYED_MESSAGES);
    warren_subscriber_close(subscriber);
    assert_queue_length(0);
}
END_TEST

static void meet_the_others(warren_request *request, void *state) {
    tally_add(&keyed_total);
    tally_await(&keyed_total, WORKERS);
    warren_reply_json(request, json_integer(this_worker));
}

START_TEST(one_server_runs_handlers_or_tasks_on_all_workers_at_once) {
    open_pool(_i % TRANSPORT_COUNT, start_worker);
    const warren_operation operations[] = {
        {.name = "meet", .handler = meet_the_others, .as_task = _i >= TRANSPORT_COUNT}, {0}};
    const warren_rpc_server_options options = {.dispatch.workers = workers};
    assert_ok(warren_rpc_server_open(warren_basic(node), "pool", operations, &options, &error),
              &error);
    warren_rpc_client *client = rig_client(home, "pool");
    warren_future *calls[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        calls[i] = warren_call_future(client, "meet", NULL, NULL, NULL);
    for (int i = 0; i < WORKERS; i++) {
        assert_ok(warren_future_wait(calls[i], PATIENCE_MS, &error), &error);
        ck_assert(json_integer_value(warren_message_json(warren_future_result(calls[i]), NULL)) ==
                  i);
        warren_future_release(calls[i]);
    }
}
END_TEST

static uint64_t count_dealt(warren_message *message, void *state) {
    return (uint64_t)tally_add(&keyed_total);
}

START_TEST(closing_loses_nothing_that_waits_for_workers_with_no_thread) {
    open_pool(_i % TRANSPORT_COUNT, rig_idle_process);
    subscribe(note_delivery, (warren_dispatch_options){.workers = workers, .key = count_dealt});
    publish_script("1 2 3 4 5");
    tally_await(&keyed_total, 5);
    const instant start = clock_now();
    if (_i < TRANSPORT_COUNT) {
        warren_subscriber_close(subscriber);
    } else {
        for (int i = 0; i < WORKERS; i++)
            dismiss(i);
        assert_eventually(rig_logged("all its workers have closed") == 1);
    }
    ck_assert(clock_now() < clock_add_ms(start, PATIENCE_MS / 2));
    assert_queue_length(5);
    assert_journal("");
}
END_TEST

static struct tally leaving, left;

static void close_own_listener(warren_delivery *delivery, void *state) {
    if (tally_add(&keyed_total) == WORKERS) {
        tally_add(&leaving);
        warren_subscriber_close(subscriber);
        note(tally_count(&left) == WORKERS - 1 ? "waited" : "hurried");
        return;
    }
    tally_await(&leaving, 1);
    tally_reaches(&left, WORKERS, GLANCE_MS);
    tally_add(&left);
}

START_TEST(a_workers_handler_may_close_the_listener_and_waits_only_for_the_others) {
    open_pool(_i, start_worker);
    subscribe(close_own_listener, (warren_dispatch_options){.workers = workers});
    const instant start = clock_now();
    publish_script("1 2 3 4");
    assert_journal("waited");
    ck_assert(clock_now() < clock_add_ms(start, PATIENCE_MS / 2));
    for (int i = 0; i < WORKERS; i++)
        rig_catch_up(workers[i]);
    assert_queue_length(0);
}
END_TEST

static void close_own_process(warren_delivery *delivery, void *state) {
    if (this_worker == 1)
        dismiss(1);
    check_order(delivery, state);
}

START_TEST(a_workers_handler_may_close_its_process) {
    enum { MESSAGES = 3 * KEYS };
    open_pool(_i, start_worker);
    subscribe(close_own_process, (warren_dispatch_options){.workers = workers, .key = key_of});
    for (long number = 1; number <= MESSAGES; number++)
        publish(numbered("", number));
    tally_await(&keyed_total, MESSAGES);
    ck_assert_int_eq(tally_count(&keyed_by[1]), 1);
}
END_TEST

START_TEST(a_pause_holds_what_the_workers_have_waiting) {
    open_pool(_i, rig_idle_process);
    const warren_subscriber_options options = {
        .dispatch = {.workers = (warren_process *[]){workers[0], NULL}, .key = count_dealt}};
    subscriber = warren_subscriber_open(home, "job", note_delivery, &options, &error);
    publish_script("1 2 3");
    tally_await(&keyed_total, 3);
    warren_listener_pause(listener());
    ck_assert(warren_process_start(workers[0], NULL));
    rig_catch_up(workers[0]);
    assert_journal("");
    warren_listener_resume(listener());
    assert_journal("1 2 3");
}
END_TEST

static uint64_t close_while_keying(warren_message *message, void *state) {
    warren_subscriber_close(subscriber);
    return count_dealt(message, state);
}

START_TEST(no_key_is_asked_for_after_the_close) {
    open_pool(_i, start_worker);
    const warren_subscriber_options options = {
        .dispatch = {.workers = workers, .key = close_while_keying}};
    warren_process *late = rig_idle_process(node, "late");
    subscriber = warren_subscriber_open(late, "job", note_delivery, &options, &error);
    publish_script("1 2 3");
    warren_listener_get_stats(listener(), &(warren_queue_stats){0}, NULL); /* They have come. */
    ck_assert(warren_process_start(late, NULL));
    tally_await(&keyed_total, 1);
    rig_catch_up(late);
    ck_assert_int_eq(tally_count(&keyed_total), 1);
}
END_TEST

static void sleep_until_cancelled(warren_request *request, void *state) {
    tally_add(&keyed_total);
    warren_error cancelled;
    warren_sleep(PATIENCE_MS, &cancelled);
    tally_reaches(&leaving, 1, GLANCE_MS);
    tally_add(&left);
    warren_reply_error(request, &cancelled);
}

static void close_server(void *server) {
    warren_rpc_server_close(server);
    note(tally_count(&left) == WORKERS ? "waited" : "hurried");
}

START_TEST(a_close_on_the_control_thread_waits_for_the_tasks_of_all_workers) {
    open_pool(_i, start_worker);
    const warren_operation operations[] = {
        {.name = "sleep", .handler = sleep_until_cancelled, .as_task = true}, {0}};
    warren_rpc_server *server = warren_rpc_server_open(
        home, "pool", operations, &(warren_rpc_server_options){.dispatch.workers = workers}, NULL);
    warren_rpc_client *client = rig_client(home, "pool");
    for (int i = 0; i < WORKERS; i++)
        warren_future_release(warren_call_future(client, "sleep", NULL, NULL, NULL));
    tally_await(&keyed_total, WORKERS);
    ck_assert(warren_process_post(home, close_server, server, NULL));
    assert_journal("waited");
}
END_TEST

START_TEST(refuses_a_key_or_a_list_without_workers) {
    open_feed(rig_node(ON_MEMORY, NULL));
    warren_subscriber_options options = {.dispatch.key = key_of};
    ck_assert(!warren_subscriber_open(home, "job", note_delivery, &options, &error));
    assert_error(&error, WARREN_INVALID, "needs workers");
    options.dispatch.workers = workers;
    ck_assert(!warren_subscriber_open(home, "job", note_delivery, &options, &error));
    assert_error(&error, WARREN_INVALID, "empty");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("workers");
    TCase *tests = test_case(suite, "pool");
    tcase_add_checked_fixture(tests, NULL, close_pool);
    add_on_both_transports(tests, per_key_order_holds_over_100_keys_and_4_workers);
    add_on_both_transports(tests,
                           shuffled_keys_keep_their_order_through_pauses_and_closing_workers);
    tcase_add_loop_test(tests, one_server_runs_handlers_or_tasks_on_all_workers_at_once, 0,
                        2 * TRANSPORT_COUNT);
    tcase_add_loop_test(tests, closing_loses_nothing_that_waits_for_workers_with_no_thread, 0,
                        2 * TRANSPORT_COUNT);
    add_on_both_transports(tests,
                           a_workers_handler_may_close_the_listener_and_waits_only_for_the_others);
    add_on_both_transports(tests, a_workers_handler_may_close_its_process);
    add_on_both_transports(tests, a_pause_holds_what_the_workers_have_waiting);
    add_on_both_transports(tests, no_key_is_asked_for_after_the_close);
    add_on_both_transports(tests, a_close_on_the_control_thread_waits_for_the_tasks_of_all_workers);
    tcase_add_test(tests, refuses_a_key_or_a_list_without_workers);
    return suite;
}
