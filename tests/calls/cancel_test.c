/* Cancellation that reaches the worker. */
#include "endpoints/rpc/server/server.h"

#include "../endpoints/desk.h"

static struct tally began, ended;
static warren_error seen;

static warren_future *start(const char *operation) {
    warren_future *future = warren_call_future(client, operation, NULL, NULL, &error);
    assert_ok(future, &error);
    return future;
}

static void cancel(warren_future *future) {
    ck_assert(warren_future_cancel(future));
    warren_future_release(future);
}

/* The calls that the desk's worker has been told to drop. */
static unsigned remembered(void) {
    return server->requests.cancellations.count;
}

START_TEST(a_request_whose_notice_came_first_is_skipped_and_no_other) {
    open_desk(rig_node(_i, NULL), NULL);
    pause_desk(_i);
    struct outcome kept = {0};
    warren_future *dropped = start("echo");
    ask_later("echo", &kept);
    assert_eventually(rig_queue_length(node, "rpc.desk") > 0);
    cancel(dropped);
    assert_eventually(remembered() == 1);
    warren_listener_resume(warren_rpc_server_listener(server));
    tally_await(&kept.done, 1);
    ck_assert_int_eq(kept.error.kind, WARREN_OK);
    ck_assert_int_eq(tally_count(&echoed), 1);
    warren_node_close(node);
}

static void spin(warren_request *request, void *state) {
    tally_add(&began);
    assert_eventually(warren_request_is_cancelled(request));
    ck_assert(!warren_call(client, "echo", NULL, NULL, &seen));
    tally_add(&ended);
}

START_TEST(a_handler_that_holds_its_thread_sees_it_and_need_not_reply) {
    open_desk(rig_node(_i, NULL), spin);
    warren_future *future = start("own");
    tally_await(&began, 1);
    cancel(future);
    tally_await(&ended, 1);
    assert_error(&seen, WARREN_CANCELLED, "request was cancelled");
    ck_assert_str_eq(ask("echo", "next"), "next");
    ck_assert_int_eq(rig_logged("neither replied"), 0);
    warren_node_close(node);
}

START_TEST(the_future_of_a_deferred_request_tells_a_cancel_from_an_answer) {
    open_desk(rig_node(_i, NULL), NULL);
    for (long round = 1; round <= 2; round++) {
        struct outcome outcome = {0};
        warren_future *future = start("hold");
        tally_await(&holding, round);
        warren_future *unwanted = warren_request_cancellation(held, &error);
        ck_assert(warren_future_cancel(unwanted)); /* Which touches no other. */
        warren_future_release(unwanted);
        warren_future *cancellation = warren_request_cancellation(held, &error);
        assert_ok(warren_future_then(cancellation, worker, record_outcome, &outcome, &error),
                  &error);
        warren_future_release(cancellation);
        if (round == 1) {
            warren_future_cancel(future);
            tally_await(&outcome.done, 1);
        }
        ck_assert_int_eq(warren_request_is_cancelled(held), round == 1);
        warren_reply(held, NULL);
        tally_await(&outcome.done, 1);
        ck_assert_int_eq(outcome.error.kind, round == 1 ? WARREN_OK : WARREN_CLOSED);
        warren_future_release(future);
    }
    warren_node_close(node);
}

static void wait_for_cancellation(warren_request *request, void *state) {
    tally_add(&began);
    warren_error failure;
    ck_assert(!warren_sleep(PATIENCE_MS, &failure));
    warren_reply_error(request, &failure);
    tally_add(&ended);
}

START_TEST(one_notice_cancels_every_attempt_of_a_call) {
    open_desk(rig_node(_i, NULL), NULL);
    rig_server(
        worker, "slow",
        (warren_operation[]){{"wait", .handler = wait_for_cancellation, .as_task = true}, {0}},
        NULL);
    const warren_call_options options = {
        .idempotent = true, .attempts = 3, .attempt_timeout_ms = 1, .retry_delay_ms = 1};
    warren_future *future =
        warren_call_future(rig_client(caller, "slow"), "wait", NULL, &options, &error);
    tally_await(&began, 3);
    cancel(future);
    tally_await(&ended, 3);
    warren_node_close(node);
}

static void await_cancellation_of_held(void) {
    warren_future *cancellation = warren_request_cancellation(held, &error);
    assert_ok(warren_future_wait(cancellation, PATIENCE_MS, &error), &error);
    warren_future_release(cancellation);
    warren_reply(held, NULL);
}

static void pass_down(warren_request *request, void *next) {
    warren_error failure = {0};
    tally_add(&began);
    ck_assert(!warren_call(next, "hold", NULL, NULL, &failure));
    assert_error(&failure, WARREN_CANCELLED, "cancelled");
    warren_reply_error(request, &failure);
    tally_add(&ended);
}

START_TEST(it_spreads_through_tasks_and_blocking_handlers_at_any_depth) {
    static const char *const services[] = {"desk", "third", "second", "first"};
    open_desk(rig_node(_i, NULL), NULL);
    warren_node *front = rig_node(_i, NULL);
    for (int i = 1; i <= 3; i++) {
        warren_process *process = i == 2 ? warren_basic(front) : rig_process(front, services[i]);
        rig_server(process, services[i],
                   (warren_operation[]){{"hold", .handler = pass_down, .as_task = i == 3}, {0}},
                   rig_client(process, services[i - 1]));
    }
    client = rig_client(caller, "first");
    warren_future *future = start("hold");
    tally_await(&holding, 1);
    cancel(future);
    await_cancellation_of_held();
    tally_await(&ended, 3);
    warren_node_close(front);
    ck_assert_int_eq(tally_count(&began), 3);
    warren_node_close(node);
}

static void sleep_long(warren_request *request, void *state) {
    tally_add(&began);
    warren_sleep(2 * PATIENCE_MS, &seen);
    warren_reply_error(request, &seen);
    tally_add(&ended);
}

START_TEST(a_handler_that_is_a_task_is_cancelled_and_its_request_is_not_requeued) {
    open_desk(rig_node(_i, NULL), NULL);
    rig_server(worker, "bed",
               (warren_operation[]){{"sleep", .handler = sleep_long, .as_task = true}, {0}}, NULL);
    client = rig_client(caller, _i == ON_MEMORY ? warren_process_id(worker) : "bed");
    warren_future *future = start("sleep");
    tally_await(&began, 1);
    cancel(future);
    tally_await(&ended, 1);
    assert_error(&seen, WARREN_CANCELLED, "cancelled");
    assert_eventually(rig_logged("late or duplicate") == 1);
    ck_assert_int_eq(tally_count(&began), 1);
    warren_node_close(node);
}

static warren_message *call_hold(void *state, warren_error *failure) {
    return warren_call(client, "hold", NULL, NULL, failure);
}

START_TEST(a_cancelled_task_and_a_closing_node_tell_the_worker) {
    open_desk(rig_node(_i, NULL), NULL);
    warren_future *task =
        warren_task_start(caller, warren_task_new(call_hold, NULL, NULL, &error), &error);
    tally_await(&holding, 1);
    cancel(task);
    await_cancellation_of_held();

    warren_node *brief = rig_node(_i, NULL);
    client = rig_client(warren_basic(brief), "desk");
    warren_future_release(start("hold"));
    tally_await(&holding, 2);
    warren_node_close(brief);
    await_cancellation_of_held();
    warren_node_close(node);
}

START_TEST(a_timeout_sends_nothing) {
    open_desk(rig_node(_i, NULL), NULL);
    pause_desk(_i);
    warren_node *far = rig_node(_i, NULL);
    client = rig_client(warren_basic(far), "desk");
    warren_future *marker = start("echo");
    assert_eventually(rig_queue_length(node, "rpc.desk") == 1);
    ck_assert(!warren_call(client, "echo", NULL, &(warren_call_options){.timeout_ms = 50}, &error));
    ck_assert_ptr_null(attachment_peek(&far->attachments[NODE_CONTROL_BUS]));
    cancel(marker);
    assert_eventually(remembered() == 1);
    warren_node_close(far);
    warren_node_close(node);
}

START_TEST(closing_a_client_cancels_all_its_calls_and_the_memory_is_bounded) {
    enum { CALLS = MOST_CANCELLATIONS + 1500 };
    open_desk(rig_node(ON_MEMORY, NULL), NULL);
    pause_desk(ON_MEMORY);
    for (int i = 0; i < CALLS; i++)
        warren_future_release(warren_call_future(
            client, "echo", NULL, &(warren_call_options){.timeout_ms = 10 * PATIENCE_MS}, &error));
    assert_eventually(rig_queue_length(node, "rpc.desk") == CALLS);
    warren_rpc_client_close(client);
    client = rig_client(caller, "desk");
    assert_eventually(remembered() == MOST_CANCELLATIONS);
    warren_listener_resume(warren_rpc_server_listener(server));
    ask("echo", "last");
    ck_assert_int_eq(remembered(), MOST_CANCELLATIONS);
    ck_assert_int_lt(tally_count(&echoed), CALLS / 2);
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("cancelling");
    TCase *tests = test_case(suite, "cancelling");
    add_on_both_transports(tests, a_request_whose_notice_came_first_is_skipped_and_no_other);
    add_on_both_transports(tests, a_handler_that_holds_its_thread_sees_it_and_need_not_reply);
    add_on_both_transports(tests, the_future_of_a_deferred_request_tells_a_cancel_from_an_answer);
    add_on_both_transports(tests, one_notice_cancels_every_attempt_of_a_call);
    add_on_both_transports(tests, it_spreads_through_tasks_and_blocking_handlers_at_any_depth);
    add_on_both_transports(tests,
                           a_handler_that_is_a_task_is_cancelled_and_its_request_is_not_requeued);
    add_on_both_transports(tests, a_cancelled_task_and_a_closing_node_tell_the_worker);
    add_on_both_transports(tests, a_timeout_sends_nothing);
    tcase_add_test(tests, closing_a_client_cancels_all_its_calls_and_the_memory_is_bounded);
    return suite;
}
