/* A process on the application's event_base. */
#include "tasks/tasks.h"

#include <event2/event.h>

static warren_error error;
static struct event_base *base;
static warren_node *node;
static warren_process *process;
static warren_future *from_the_application;

static void on_own_event(evutil_socket_t descriptor, short what, void *state) {
    ck_assert(!warren_process_is_current(process));
    warren_future_resolve(from_the_application, warren_message_from_text("own event"));
}

static void ask_the_application(warren_request *request, void *state) {
    event_base_once(base, -1, EV_TIMEOUT, on_own_event, NULL, &(struct timeval){.tv_usec = 1000});
    ck_assert(warren_future_wait(from_the_application, PATIENCE_MS, NULL));
    warren_reply(request, warren_message_ref(warren_future_result(from_the_application)));
}

static warren_message *call_and_close(void *state, warren_error *failure) {
    ck_assert(warren_sleep(1, failure));
    warren_message *result = warren_call(rig_client(process, "app"), "ask", NULL, NULL, failure);
    warren_node_close(node);
    return result;
}

START_TEST(the_loop_runs_the_process_among_its_own_events_and_ends_when_that_closes) {
    const warren_operation operations[] = {
        {.name = "ask", .handler = ask_the_application, .as_task = true}, {0}};
    base = event_base_new();
    from_the_application = warren_future_new(NULL);
    node = rig_node(_i, NULL);
    process = rig_idle_process(node, "guest");
    assert_ok(warren_process_use_libevent(process, base, &error), &error);
    rig_server(process, "app", operations, NULL);
    warren_future *task = start_task(process, call_and_close, NULL);
    ck_assert_int_eq(event_base_dispatch(base), 1); /* No events are left. */
    expect_result(task, "own event");
    warren_future_release(from_the_application);
    event_base_free(base);
}

static warren_message *nap(void *state, warren_error *failure) {
    warren_sleep(1, failure);
    return NULL;
}

START_TEST(closing_outside_the_loop_finishes_the_tasks_and_removes_the_event) {
    base = event_base_new();
    process = rig_idle_process(NULL, "guest");
    assert_ok(warren_process_use_libevent(process, base, &error), &error);
    warren_future *task = start_task(process, nap, NULL);
    warren_process_close(process);
    expect_result(task, NULL);
    ck_assert_int_eq(event_base_dispatch(base), 1);
    event_base_free(base);
}

START_TEST(a_process_that_has_a_thread_is_refused) {
    base = event_base_new();
    node = rig_node(ON_MEMORY, NULL);
    process = rig_process(node, "busy");
    ck_assert(!warren_process_use_libevent(process, NULL, &error));
    assert_error(&error, WARREN_INVALID, "event base");
    ck_assert(!warren_process_use_libevent(process, base, &error));
    assert_error(&error, WARREN_WRONG_STATE, "already has a thread");
    ck_assert(!warren_process_use_libevent(warren_basic(node), base, &error));
    assert_error(&error, WARREN_WRONG_STATE, "basic");
    warren_node_close(node);
    event_base_free(base);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("libevent");
    TCase *tests = test_case(suite, "libevent");
    add_on_both_transports(
        tests, the_loop_runs_the_process_among_its_own_events_and_ends_when_that_closes);
    tcase_add_test(tests, closing_outside_the_loop_finishes_the_tasks_and_removes_the_event);
    tcase_add_test(tests, a_process_that_has_a_thread_is_refused);
    return suite;
}
