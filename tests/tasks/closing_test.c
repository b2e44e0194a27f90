/* What closing does to tasks, and what tasks may close. */
#include "support/io_hold.h"
#include "tasks/tasks.h"

enum { SHORT_CLOSE_MS = 300 };

static warren_error error;
static warren_node *node;
static warren_process *process;
static struct tally waiting;

static void open_process(int transport, unsigned close_timeout_ms) {
    node = rig_node(transport, &(warren_node_options){.close_timeout_ms = close_timeout_ms});
    process = rig_process(node, "host");
}

static warren_message *nap(void *state, warren_error *failure) {
    return warren_sleep(GLANCE_MS, failure) ? warren_message_from_text("rested") : NULL;
}

static warren_message *sleep_forever(void *state, warren_error *failure) {
    tally_add(&waiting);
    warren_sleep(FOREVER_MS, failure);
    return NULL;
}

START_TEST(closing_lets_tasks_finish_and_cancels_endless_ones_at_once) {
    node = rig_node(ON_MEMORY, &(warren_node_options){.close_timeout_ms = FOREVER_MS});
    process = _i ? rig_process(node, "with a thread") : rig_idle_process(node, "without");
    warren_future *finite = start_task(process, nap, NULL);
    warren_future *endless =
        start_task_with(process, sleep_forever, NULL, &(warren_task_options){.endless = true});
    warren_node_close(node);
    ck_assert(warren_future_is_done(finite) && warren_future_is_done(endless));
    expect_result(finite, "rested");
    expect_failure(endless, WARREN_CANCELLED, "cancelled");
}

static warren_message *try_to_go_on(void *state, warren_error *failure) {
    sleep_forever(NULL, failure);
    assert_error(failure, WARREN_CANCELLED, "cancelled");
    ck_assert_ptr_null(warren_task_start(process, warren_task_new(nap, NULL, NULL, NULL), failure));
    return NULL;
}

START_TEST(closing_cancels_the_tasks_that_outlast_the_drain) {
    open_process(ON_MEMORY, SHORT_CLOSE_MS);
    warren_future *task = start_task(process, try_to_go_on, NULL);
    tally_await(&waiting, 1);
    warren_process_close(process);
    expect_failure(task, WARREN_CLOSED, "is closing");
    warren_node_close(node);
}

static warren_message *close_all(void *whole_node, warren_error *failure) {
    if (whole_node)
        warren_node_close(node);
    else
        warren_process_close(process);
    return sleep_forever(NULL, failure);
}

START_TEST(a_task_may_close_its_process_or_its_node) {
    open_process(ON_MEMORY, FOREVER_MS);
    warren_future *bystander = start_task(process, sleep_forever, NULL);
    tally_await(&waiting, 1);
    expect_failure(start_task(process, close_all, _i ? node : NULL), WARREN_CANCELLED, "cancelled");
    expect_failure(bystander, WARREN_CANCELLED, "cancelled");
    if (!_i)
        warren_node_close(node);
}

static void sleep_in_a_callback(void *tally) {
    ck_assert(warren_sleep(1, NULL));
    tally_add(tally);
}

static warren_message *close_another(void *state, warren_error *failure) {
    warren_process *idle = rig_idle_process(node, "idle");
    warren_future *inner = start_task(idle, nap, NULL);
    struct tally slept = {0};
    warren_process_post(idle, sleep_in_a_callback, &slept, NULL);
    warren_process_close(idle);
    ck_assert_int_eq(tally_count(&slept), 1);
    expect_result(inner, "rested");
    return nap(NULL, failure);
}

START_TEST(a_task_may_close_a_process_whose_work_it_then_has_to_run) {
    open_process(ON_MEMORY, 0);
    expect_result(start_task(process, close_another, NULL), "rested");
    warren_node_close(node);
}

static warren_rpc_client *client;
static warren_subscriber *subscriber;
static warren_publisher *publisher;

static void ignore(warren_request *request, void *state) {
    warren_reply(request, NULL);
}

/* The server's process has no thread, so calls stay unanswered. */
static void open_endpoints(int transport) {
    open_process(transport, 0);
    rig_server(rig_idle_process(node, "deaf"), "deaf",
               (warren_operation[]){{"ask", .handler = ignore}, {0}}, NULL);
    client = rig_client(process, "deaf");
    subscriber = warren_subscriber_open(process, "news", NULL, NULL, &error);
    publisher = warren_publisher_open(process, "news",
                                      &(warren_publisher_options){.max_messages = 1}, &error);
    assert_ok(subscriber && publisher, &error);
}

static warren_message *call(void *state, warren_error *failure) {
    return warren_call(client, "ask", NULL, NULL, failure);
}

static warren_message *pull(void *state, warren_error *failure) {
    warren_delivery *delivery = warren_pull(subscriber, FOREVER_MS, failure);
    warren_message *message = warren_message_ref(warren_delivery_message(delivery));
    warren_ack(delivery);
    return message;
}

static warren_message *publish(void *state, warren_error *failure) {
    for (int i = 0; i < 3; i++)
        warren_publish(publisher, NULL, warren_message_from_text("extra"), NULL, failure);
    warren_publisher_flush(publisher, failure);
    return NULL;
}

START_TEST(tasks_pull_publish_and_flush_on_one_thread) {
    open_endpoints(_i);
    warren_future *puller = start_task(process, pull, NULL);
    expect_result(start_task(process, publish, NULL), NULL);
    expect_result(puller, "extra");
    warren_node_close(node);
}

static warren_message *close_endpoints(void *state, warren_error *failure) {
    warren_rpc_client_close(client);
    warren_subscriber_close(subscriber);
    warren_publisher_close(publisher);
    return NULL;
}

START_TEST(a_task_may_close_the_endpoints_that_others_wait_on) {
    open_endpoints(_i);
    warren_future *caller = start_task(process, call, NULL);
    warren_future *puller = start_task(process, pull, NULL);
    expect_result(start_task(process, close_endpoints, NULL), NULL);
    expect_failure(caller, WARREN_CLOSED, "client was closed");
    expect_failure(puller, WARREN_CLOSED, "subscriber is closed");
    warren_node_close(node);
}

/* With the I/O thread held up, nothing that the task asks for can be done before it waits. */
static warren_message *try_every_wait(void *done, warren_error *failure) {
    enum { WAITS = 7 };
    warren_error errors[WAITS] = {0};
    call(NULL, &errors[0]);
    call(NULL, &errors[1]);
    pull(NULL, &errors[2]);
    warren_pull(subscriber, 0, &errors[3]);
    ck_assert(warren_publish(publisher, NULL, warren_message_from_text("fits"), NULL, failure));
    warren_publish(publisher, NULL, warren_message_from_text("waits"), NULL, &errors[4]);
    warren_publisher_flush(publisher, &errors[5]);
    warren_publisher_open(process, NULL, NULL, &errors[6]);
    for (int i = 0; i < WAITS; i++)
        ck_assert_msg(errors[i].kind == WARREN_CANCELLED, "wait %d: %s", i, errors[i].message);
    tally_add(done);
    return NULL;
}

START_TEST(every_wait_of_a_cancelled_task_says_so) {
    static struct tally has_tried;
    open_endpoints(ON_MEMORY);
    hold_io(node);
    warren_future *task = start_task(process, try_every_wait, &has_tried);
    rig_catch_up(process);
    warren_future_cancel(task);
    warren_future_release(task);
    tally_await(&has_tried, 1);
    release_io();
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("closing");
    TCase *tests = test_case(suite, "closing");
    tcase_add_loop_test(tests, closing_lets_tasks_finish_and_cancels_endless_ones_at_once, 0, 2);
    tcase_add_test(tests, closing_cancels_the_tasks_that_outlast_the_drain);
    tcase_add_loop_test(tests, a_task_may_close_its_process_or_its_node, 0, 2);
    tcase_add_test(tests, a_task_may_close_a_process_whose_work_it_then_has_to_run);
    add_on_both_transports(tests, tasks_pull_publish_and_flush_on_one_thread);
    add_on_both_transports(tests, a_task_may_close_the_endpoints_that_others_wait_on);
    tcase_add_test(tests, every_wait_of_a_cancelled_task_says_so);
    return suite;
}
