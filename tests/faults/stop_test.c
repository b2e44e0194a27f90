/* Workers that are told to stop, or killed. A worker in a program of its own serves "front" by
 * calling "back", which the test serves, and so the test decides when it can finish. */
#include "core/clock.h"
#include "support/faults.h"
#include "support/numbers.h"
#include "support/shortcuts.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SHORT_MS = 200 };

static void pass_on(warren_message *result, const warren_error *error, void *request) {
    if (error)
        warren_reply_error(request, error);
    else
        warren_reply(request, warren_message_ref(result));
}

static void ask_and_wait(warren_request *request, void *back) {
    warren_error error = {0};
    warren_message *result = warren_call(back, "ask", NULL, NULL, &error);
    pass_on(result, result ? NULL : &error, request);
    warren_message_release(result);
}

static void ask_and_return(warren_request *request, void *back) {
    warren_request_defer(request);
    ck_assert(warren_call_async(back, "ask", NULL, NULL, pass_on, request, NULL));
}

enum style { BLOCKING, AS_TASK, WITH_CALLBACK, STYLE_COUNT };

static void work(const char *url, enum style style, bool separate_publishing) {
    const warren_operation operations[] = {
        {.name = "ask",
         .handler = style == WITH_CALLBACK ? ask_and_return : ask_and_wait,
         .as_task = style == AS_TASK},
        {0},
    };
    warren_node *node =
        rig_node_at(url, &(warren_node_options){.separate_publishing = separate_publishing});
    warren_process *process = rig_idle_process(node, "worker");
    ck_assert(warren_process_stop_on_signals(process, NULL));
    rig_server(process, "front", operations, rig_client(process, "back"));
    ck_assert(warren_process_run(process, NULL));
    warren_node_close(node);
}

static struct {
    pid_t worker;
    struct faults *link; /* The worker's. */
    warren_node *node;
    warren_queue *queue;
    warren_rpc_client *front;
    struct kept_requests nested;
} stage;

static bool has_consumers(uint64_t count) {
    warren_queue_stats stats = {0};
    return warren_queue_get_stats(stage.queue, &stats, NULL) && stats.consumers == count;
}

static void set_stage(enum style style, bool separate_publishing) {
    static const warren_operation keeping[] = {{.name = "ask", .handler = keep_request}, {0}};
    test_space();
    /* The link has a thread, so it is opened after the fork, and its URL is sent to the worker. */
    int urls[2];
    ck_assert_int_eq(pipe(urls), 0);
    stage.worker = fork();
    ck_assert_int_ge(stage.worker, 0);
    if (stage.worker == 0) {
        char url[PIPE_BUF] = "";
        ck_assert_int_gt(read(urls[0], url, sizeof url - 1), 0);
        work(url, style, separate_publishing);
        _exit(0);
    }
    stage.link = faults_open(ON_RABBITMQ);
    ck_assert_int_gt(write(urls[1], faults_url(stage.link), strlen(faults_url(stage.link))), 0);
    close(urls[0]);
    close(urls[1]);
    stage.node = rig_node(ON_RABBITMQ, NULL);
    rig_server(warren_basic(stage.node), "back", keeping, &stage.nested);
    stage.queue = warren_queue_open(stage.node, WARREN_SERVICE_QUEUE, "front", NULL, NULL);
    stage.front = rig_client(warren_basic(stage.node), "front");
    assert_eventually(has_consumers(1));
}

static int end_of_worker(void) {
    int status = 0;
    ck_assert_int_eq(waitpid(stage.worker, &status, 0), stage.worker);
    return status;
}

static void start_another_worker(void) {
    static const warren_operation agreeing[] = {{.name = "ask", .handler = agree}, {0}};
    rig_server(warren_basic(stage.node), "front", agreeing, NULL);
}

START_TEST(sigterm_in_a_nested_call_lets_both_finish_and_starts_no_other) {
    const enum style style = (enum style)(_i % STYLE_COUNT);
    set_stage(style, _i >= STYLE_COUNT);
    struct outcome first = {0};
    struct outcome second = {0};
    call_into(stage.front, "ask", &first);
    tally_await(&stage.nested.count, 1);
    ck_assert_int_eq(kill(stage.worker, SIGTERM), 0);
    /* A handler that blocks keeps its consumer, and the second request waits behind it. */
    assert_eventually(style == BLOCKING || faults_count_cancels(stage.link) > 0);
    call_into(stage.front, "ask", &second);
    ck_assert(!tally_reaches(&stage.nested.count, 2, GLANCE_MS));

    warren_reply_json(stage.nested.requests[0], json_string("nested"));
    expect_result(&first, "\"nested\"");
    ck_assert_int_eq(end_of_worker(), 0);
    ck_assert_int_eq(tally_count(&stage.nested.count), 1);
    assert_eventually(stats_of(stage.queue).messages == 1);
    start_another_worker();
    expect_result(&second, "true");
    warren_node_close(stage.node);
    faults_close(stage.link);
}

START_TEST(another_worker_answers_for_one_that_is_killed) {
    set_stage(BLOCKING, false);
    struct outcome outcome = {0};
    call_into(stage.front, "ask", &outcome);
    tally_await(&stage.nested.count, 1);
    start_another_worker();
    ck_assert_int_eq(kill(stage.worker, SIGKILL), 0);
    ck_assert(WIFSIGNALED(end_of_worker()));
    expect_result(&outcome, "true");
    warren_reply(stage.nested.requests[0], NULL);
    warren_node_close(stage.node);
    faults_close(stage.link);
}

struct drain {
    struct faults *link;
    warren_queue *queue;
    warren_publisher *results;
    struct tally started;
};

static void finish_once_stopping(warren_delivery *delivery, void *state) {
    struct drain *drain = state;
    tally_add(&drain->started);
    assert_eventually(faults_count_cancels(drain->link) > 0);
    for (long number = 1; number <= 100; number++)
        ck_assert(warren_publish_json(drain->results, NULL, json_integer(number), NULL, NULL));
}

START_TEST(a_close_finishes_what_runs_flushes_and_hands_back_the_rest) {
    struct faults *link = faults_open(ON_RABBITMQ);
    warren_node *node =
        rig_node_at(faults_url(link), &(warren_node_options){.separate_publishing = _i});
    warren_node *bystander = rig_node(ON_RABBITMQ, NULL);
    warren_subscriber *results = numbers_puller(bystander, "result", NULL);
    struct drain drain = {link, plain_queue(bystander, "work", NULL),
                          numbers_publisher(node, "result", NULL)};
    subscribe_with(node, "job", finish_once_stopping,
                   &(warren_subscriber_options){.queue_name = "work", .state = &drain});
    numbers_publish(numbers_publisher(bystander, "job", NULL), NULL, 1, 10);
    tally_await(&drain.started, 1);
    warren_node_close(node);
    faults_close(link);

    ck_assert_int_eq(tally_count(&drain.started), 1);
    numbers_expect(results, 1, 100);
    assert_eventually(stats_of(drain.queue).messages == 9);
    numbers_expect(
        numbers_puller(bystander, NULL, &(warren_subscriber_options){.queue_name = "work"}), 2, 10);
    warren_node_close(bystander);
}

/* Loops over a link that has gone silent and one that is gone, with one connection and two. */
START_TEST(a_close_keeps_its_deadline_without_the_broker_and_every_operation_ends) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *node =
        eager_node(proxy_url(proxy), &(warren_node_options){.close_timeout_ms = SHORT_MS,
                                                            .separate_publishing = _i / 2});
    warren_node *bystander = rig_node(ON_RABBITMQ, NULL);
    warren_subscriber *subscriber =
        numbers_puller(node, "job", &(warren_subscriber_options){.queue_name = "work"});
    warren_publisher *publisher = numbers_publisher(node, "job", NULL);
    numbers_publish(publisher, NULL, 1, 1);
    warren_delivery *held = numbers_pull(subscriber, 1);
    proxy_stall(proxy, PROXY_BOTH);
    if (_i % 2)
        outage_begin(proxy, node);
    warren_error error = {0};
    warren_future *sent = warren_publish_future(publisher, "other", NULL, NULL, &error);
    warren_future *called =
        warren_call_future(rig_client(warren_basic(node), "oracle"), "ask", NULL, NULL, &error);
    assert_ok(sent && called, &error);

    const instant start = clock_now();
    warren_node_close(node);
    ck_assert_int_lt(clock_now(), clock_add_ms(start, PATIENCE_MS / 2));
    ck_assert(!warren_future_wait(sent, 0, &error));
    ck_assert(error.kind == WARREN_CLOSED || (_i % 2 == 0 && error.kind == WARREN_UNCERTAIN));
    ck_assert(!warren_future_wait(called, 0, &error));
    assert_error(&error, WARREN_CLOSED, "");
    ck_assert(!warren_ack(held));
    proxy_close(proxy);
    assert_eventually(rig_queue_length(bystander, "q.work") == 1);
    warren_future_release(sent);
    warren_future_release(called);
    warren_node_close(bystander);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("stop");
    TCase *tests = test_case(suite, "signals");
    tcase_add_loop_test(tests, sigterm_in_a_nested_call_lets_both_finish_and_starts_no_other, 0,
                        2 * STYLE_COUNT);
    tcase_add_test(tests, another_worker_answers_for_one_that_is_killed);
    tests = test_case(suite, "closing");
    tcase_add_loop_test(tests, a_close_finishes_what_runs_flushes_and_hands_back_the_rest, 0, 2);
    tcase_add_loop_test(
        tests, a_close_keeps_its_deadline_without_the_broker_and_every_operation_ends, 0, 4);
    return suite;
}
