/* What a child can do with the handles that it inherits through fork. */
#include "endpoints/operations.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <warren/monitor.h>

enum { HANG_SECONDS = PATIENCE_MS / 4000 };

#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
enum { IS_SANITIZED = true };
#else
enum { IS_SANITIZED = false };
#endif

static warren_error error;
static warren_future *pending;
static warren_answers *answers;
static warren_process *standalone;

/* The child reports by its exit status, because Check's own reports are the parent's. */
static void demand(bool is_true, const char *what) {
    if (is_true)
        return;
    fprintf(stderr, "in the child: %s: %s\n", what, error.message);
    _exit(EXIT_FAILURE);
}

static void expect_refusal(bool succeeded, const char *what) {
    demand(!succeeded && test_error_is(&error, WARREN_WRONG_STATE, "fork"), what);
    error = (warren_error){0};
}

#define assert_refused(call) expect_refusal(call, #call)

static void run_in_child(void (*function)(void)) {
    const pid_t child = fork();
    if (child == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(HANG_SECONDS);
        function();
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(status == 0, "the child %s", WIFSIGNALED(status) ? "hung or crashed" : "failed");
}

static void serve(warren_process *process, const char *service) {
    static const warren_operation served[] = {{"run", .handler = ignore_request}, {0}};
    demand(warren_rpc_server_open(process, service, served, NULL, &error), "serve");
}

static void open_parent(int transport) {
    node = rig_node(transport, NULL);
    owner = rig_process(node, "owner");
    standalone = rig_process(NULL, "standalone");
    serve(owner, "own");
    open_handles("own");
    assert_ok(warren_queue_declare(
                  warren_queue_open(node, WARREN_SERVICE_QUEUE, "unserved", NULL, &error), &error),
              &error);
    warren_rpc_client *unserved = rig_client(owner, "unserved");
    pending = warren_call_future(unserved, "run", NULL, NULL, &error);
    answers = warren_call_stream(unserved, "run", NULL, NULL, &error);
}

static void check_and_close_parent(void) {
    warren_message *reply = warren_call(client, "run", NULL, NULL, &error);
    assert_ok(reply, &error);
    warren_message_release(reply);
    ck_assert_uint_eq(warren_node_get_stats(node).connections, 1);
    warren_answers_close(answers);
    warren_future_release(pending);
    warren_node_close(node);
    warren_process_close(standalone);
}

static void use_everything(void) {
    for (size_t i = 0; i < LENGTH_OF(operations); i++)
        expect_refusal(operations[i].run(&error), operations[i].name);
    assert_refused(warren_future_wait(pending, PATIENCE_MS, &error));
    assert_refused(warren_future_wait_all(&pending, 1, PATIENCE_MS, &error));
    assert_refused(warren_future_wait_first(&pending, 1, PATIENCE_MS, &error) == 0);
    assert_refused(warren_answers_next(answers, &error));
    assert_refused(warren_publisher_flush(publisher, &error));
    assert_refused(warren_process_open(node, "late", NULL, &error));
    assert_refused(warren_rpc_client_open(owner, "own", NULL, &error));
    assert_refused(warren_process_run(owner, &error));
    assert_refused(warren_process_start(owner, &error));
    assert_refused(warren_process_post(owner, add_to_tally, NULL, &error));
    assert_refused(warren_process_post(standalone, add_to_tally, NULL, &error));
    assert_refused(warren_future_after(owner, 1, &error));
    assert_refused(warren_monitor_open(node, &(warren_monitor_options){.any_port = true}, &error));
    assert_refused(warren_node_get_state(node, &error) != WARREN_NODE_CLOSED);
}

START_TEST(each_use_fails_at_once_and_names_the_fork) {
    open_parent(_i);
    run_in_child(use_everything);
}

static void close_everything(void) {
    warren_listener_pause(warren_subscriber_listener(subscriber));
    warren_listener_resume(warren_subscriber_listener(subscriber));
    warren_answers_close(answers);
    warren_subscriber_close(subscriber);
    warren_publisher_close(publisher);
    warren_rpc_client_close(client);
    warren_queue_close(queue);
    warren_process_close(owner);
    warren_process_close(standalone);
    warren_node_close(node);
}

START_TEST(closing_returns_at_once_and_leaves_the_parent_its_connection) {
    open_parent(_i);
    run_in_child(close_everything);
}

static const char *url;

static void use_a_new_node(void) {
    node = warren_node_open(url, &(warren_node_options){.space = test_space()}, &error);
    serve(warren_basic(node), "child");
    client = warren_rpc_client_open(warren_basic(node), "child", NULL, &error);
    demand(warren_call(client, "run", NULL, NULL, &error), "call");
    warren_node_close(node);
}

START_TEST(a_new_node_works) {
    open_parent(_i);
    url = test_url(_i);
    run_in_child(use_a_new_node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("fork");
    TCase *tests = test_case(suite, "fork");
    tcase_add_checked_fixture(tests, NULL, check_and_close_parent);
    add_on_both_transports(tests, each_use_fails_at_once_and_names_the_fork);
    add_on_both_transports(tests, closing_returns_at_once_and_leaves_the_parent_its_connection);
    if (test_runs_if(!IS_SANITIZED, "a_new_node_works", "a sanitizer's locks do not survive fork"))
        add_on_both_transports(tests, a_new_node_works);
    return suite;
}
