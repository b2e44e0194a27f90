/* Operations whose outcome cannot arrive. Their timeouts are far longer than the test waits. */
#include "endpoints/send/reply_queue.h"
#include "support/broker.h"
#include "support/faults.h"
#include "support/shortcuts.h"

#include <warren/answers.h>
#include <warren/discovery.h>
#include <warren/parts.h>

enum { HOUR_MS = 3600000, SOON_MS = PATIENCE_MS / 3 };

static const warren_call_options patient = {.timeout_ms = HOUR_MS};
static struct broker *broker;
static warren_error error;
static warren_node *caller, *worker;
static warren_rpc_client *client;
static struct kept_requests kept;

static void open_service(const char *worker_url, const char *caller_url) {
    static const warren_operation operations[] = {
        {"keep", .handler = keep_request},
        {"parts", .handler = keep_request, .streams = true},
        {"agree", .handler = agree},
        {0},
    };
    worker = rig_node_at(worker_url, NULL);
    rig_server(warren_basic(worker), "desk", operations, &kept);
    caller = eager_node(caller_url, NULL);
    client = rig_client(warren_basic(caller), "desk");
}

static void close_service(void) {
    for (long i = 0; i < tally_count(&kept.count); i++)
        if (kept.requests[i])
            warren_reply(kept.requests[i], NULL);
    warren_node_close(caller);
    warren_node_close(worker);
}

static warren_future *start_kept_call(const warren_call_options *options) {
    const long earlier = tally_count(&kept.count);
    warren_future *call = warren_call_future(client, "keep", NULL, options, &error);
    tally_await(&kept.count, earlier + 1);
    return call;
}

static void expect_failure(warren_future *future, warren_error_kind kind, const char *words) {
    assert_ok(future, &error);
    ck_assert(!warren_future_wait(future, SOON_MS, &error));
    assert_error(&error, kind, words);
    warren_future_release(future);
}

static void expect_service_to_work(void) {
    warren_message *reply = warren_call(client, "agree", NULL, NULL, &error);
    assert_ok(reply, &error);
    warren_message_release(reply);
}

static const char *name_of_reply_queue(void) {
    return reply_queue_declaration(reply_queue_of(caller, NULL))->queue;
}

static void delete_reply_queue(void) {
    warren_queue *queue =
        warren_queue_open(worker, WARREN_FOREIGN_QUEUE, name_of_reply_queue(), NULL, &error);
    assert_ok(warren_queue_delete(queue, NULL, &error), &error);
}

static void ignore_answer(warren_message *answer, void *state) {
}

static warren_future *end_of(warren_answers *answers) {
    return warren_answers_each(answers, ignore_answer, NULL, &error);
}

/* ---- A reply queue that goes ---- */

START_TEST(a_deleted_reply_queue_ends_each_kind_of_call) {
    open_service(test_url(_i), test_url(_i));
    warren_future *plain = start_kept_call(&patient);
    warren_future *stream = end_of(warren_call_stream(
        client, "parts", NULL, &(warren_call_stream_options){.timeout_ms = HOUR_MS}, &error));
    warren_future *all = end_of(warren_call_all(
        client, "keep", NULL, &(warren_call_all_options){.timeout_ms = HOUR_MS}, &error));
    tally_await(&kept.count, 3);
    delete_reply_queue();
    expect_failure(plain, WARREN_UNCERTAIN, "desk.keep: its reply queue was lost");
    expect_failure(stream, WARREN_UNCERTAIN, "deleted");
    expect_failure(all, WARREN_UNCERTAIN, "deleted");
    expect_service_to_work();
    close_service();
}

START_TEST(an_idempotent_call_is_sent_again_instead) {
    open_service(test_url(_i), test_url(_i));
    warren_future *call =
        start_kept_call(&(warren_call_options){HOUR_MS, .idempotent = true, .attempts = 2});
    delete_reply_queue();
    ck_assert(tally_reaches(&kept.count, 2, SOON_MS));
    warren_reply(kept.requests[1], NULL);
    kept.requests[1] = NULL;
    assert_ok(warren_future_wait(call, PATIENCE_MS, &error), &error);
    warren_future_release(call);
    close_service();
}

START_TEST(a_deletion_during_an_outage_ends_only_the_calls_that_were_sent) {
    struct faults *faults = faults_open(_i);
    open_service(test_url(_i), faults_url(faults));
    warren_future *sent = start_kept_call(&patient);
    expect_service_to_work(); /* Its request has been confirmed by now. */
    faults_refuse(faults, true);
    faults_cut(faults);
    await_state(caller, WARREN_NODE_DISCONNECTED);
    delete_reply_queue();
    warren_future *unsent = warren_call_future(client, "agree", NULL, &patient, &error);
    faults_refuse(faults, false);
    expect_failure(sent, WARREN_UNCERTAIN, "its reply queue was lost");
    assert_ok(warren_future_wait(unsent, PATIENCE_MS, &error), &error);
    warren_future_release(unsent);
    close_service();
    faults_close(faults);
}

START_TEST(a_pull_ends_when_its_queue_is_gone_for_good) {
    warren_node *node = eager_node(test_url(_i), NULL);
    warren_queue *queue = plain_queue(node, "jobs", NULL);
    assert_ok(warren_queue_declare(queue, &error), &error);
    const warren_subscriber_options options = {
        .queue = plain_queue(node, "jobs", &(warren_queue_options){.existing = true})};
    warren_subscriber *subscriber = subscribe_with(node, NULL, NULL, &options);
    warren_future *readable = warren_subscriber_readable(subscriber, &error);
    assert_ok(warren_queue_delete(queue, NULL, &error), &error);
    expect_failure(readable, WARREN_NOT_FOUND, "no queue");
    ck_assert(!warren_pull(subscriber, SOON_MS, &error));
    assert_error(&error, WARREN_NOT_FOUND, "no queue");
    warren_node_close(node);
}

/* ---- On a broker with policies, permissions and limits ---- */

static void start_broker(void) {
    broker = broker_open(&(struct broker_options){
        .vhosts = (const char *const[]){"expiring", "limited", NULL},
        .definitions =
            "{\"users\": [{\"name\": \"deaf\", \"password\": \"deaf\", \"tags\": \"\"}],"
            " \"permissions\": [{\"user\": \"deaf\", \"vhost\": \"/\", \"configure\": \".*\","
            "   \"write\": \".*\", \"read\": \"^(?!.*[.]reply[.])\"}],"
            " \"policies\": [{\"vhost\": \"expiring\", \"name\": \"tidy\", \"pattern\": \"reply\","
            "   \"apply-to\": \"queues\", \"definition\": {\"expires\": 1000}}]}",
    });
}

static void stop_broker(void) {
    broker_close(broker);
}

START_TEST(a_reply_queue_that_expires_during_an_outage_ends_the_call) {
    struct proxy *proxy = proxy_open(broker_vhost_url(broker, NULL, "expiring"));
    open_service(broker_vhost_url(broker, NULL, "expiring"), proxy_url(proxy));
    warren_future *call = start_kept_call(&patient);
    expect_service_to_work();
    outage_begin(proxy, caller);
    /* A passive declaration would count as a use of the queue. */
    assert_eventually(!strstr(broker_ctl(broker, 1, "list_queues", "-p", "expiring", "name", NULL),
                              name_of_reply_queue()));
    proxy_refuse(proxy, false);
    expect_failure(call, WARREN_UNCERTAIN, "expired");
    expect_service_to_work();
    close_service();
    proxy_close(proxy);
}

START_TEST(a_caller_that_may_not_read_its_replies_is_told_and_sends_nothing) {
    open_service(broker_url(broker, 1), broker_vhost_url(broker, "deaf:deaf", "/"));
    for (int i = 0; i < 3; i++)
        expect_failure(warren_call_future(client, "keep", NULL, &patient, &error), WARREN_DENIED,
                       ".reply.");
    ck_assert(!warren_discover(caller, &(warren_discovery_options){.timeout_ms = SOON_MS}, &error));
    assert_error(&error, WARREN_DENIED, ".reply.");
    ck_assert_int_eq(tally_count(&kept.count), 0);

    broker_ctl(broker, 1, "set_permissions", "deaf", ".*", ".*", ".*", NULL);
    expect_service_to_work();
    close_service();
}

START_TEST(a_queue_limit_is_the_cause_until_it_is_lifted) {
    const char *url = broker_vhost_url(broker, NULL, "limited");
    open_service(url, url);
    warren_future *sent = start_kept_call(&patient);
    broker_ctl(broker, 1, "set_vhost_limits", "-p", "limited", "{\"max-queues\": 1}", NULL);
    delete_reply_queue();
    expect_failure(sent, WARREN_UNCERTAIN, "its reply queue was lost");
    expect_failure(warren_call_future(client, "keep", NULL, &patient, &error), WARREN_FULL,
                   "limit");
    broker_ctl(broker, 1, "clear_vhost_limits", "-p", "limited", NULL);
    expect_service_to_work();
    close_service();
}

/* This is why a restart does not end the calls that are waiting. */
START_TEST(a_handler_that_runs_through_a_restart_still_answers) {
    open_service(broker_url(broker, 1), broker_url(broker, 1));
    warren_future *call = start_kept_call(&patient);
    expect_service_to_work();
    broker_ctl(broker, 1, "eval", "rabbit:stop(), rabbit:start().", NULL);
    await_state(worker, WARREN_NODE_CONNECTED);
    await_state(caller, WARREN_NODE_CONNECTED);
    warren_reply(kept.requests[0], NULL);
    kept.requests[0] = NULL;
    assert_ok(warren_future_wait(call, PATIENCE_MS, &error), &error);
    warren_future_release(call);
    close_service();
}

Suite *test_suite(void) {
    Suite *suite = suite_create("lost_outcome");
    TCase *tests = test_case(suite, "deleted");
    add_on_both_transports(tests, a_deleted_reply_queue_ends_each_kind_of_call);
    add_on_both_transports(tests, an_idempotent_call_is_sent_again_instead);
    add_on_both_transports(tests, a_deletion_during_an_outage_ends_only_the_calls_that_were_sent);
    add_on_both_transports(tests, a_pull_ends_when_its_queue_is_gone_for_good);
    tests = test_case(suite, "configured");
    tcase_add_unchecked_fixture(tests, start_broker, stop_broker);
    tcase_add_test(tests, a_reply_queue_that_expires_during_an_outage_ends_the_call);
    tcase_add_test(tests, a_caller_that_may_not_read_its_replies_is_told_and_sends_nothing);
    tcase_add_test(tests, a_queue_limit_is_the_cause_until_it_is_lifted);
    tcase_add_test(tests, a_handler_that_runs_through_a_restart_still_answers);
    return suite;
}
