/* Requests that have nobody to answer, or nobody any more. */
#include "core/message.h"
#include "retry/jobs.h"

static struct tally runs;
static atomic_bool is_mended;

static void run_job(warren_request *request, void *state) {
    if (is_mended)
        warren_reply(request, NULL);
    else
        warren_reply_failure(request, 503, NULL, NULL, "the database is away");
    tally_add(&runs);
}

static void open_service(int transport) {
    static const warren_operation operations[] = {{"run", "size:integer", run_job}, {0}};
    node = rig_node(transport, NULL);
    rig_server(warren_basic(node), "jobs", operations, NULL);
    publisher = numbers_publisher(
        node, NULL, &(warren_publisher_options){.queue = jobs_queue(WARREN_SERVICE_QUEUE, NULL)});
}

static void send_request(const char *operation, json_t *arguments) {
    warren_message *request = warren_message_from_json(arguments);
    message_set_text(request, PROPERTY_TYPE, operation);
    send_job(NULL, request);
}

static void expect_last_reason(long count, const char *words) {
    await_dead(count);
    const char *reason = list_dead(0)->reason;
    ck_assert_msg(strstr(reason, words), "the reason is: %s", reason);
}

START_TEST(one_that_is_refused_before_its_handler_is_kept) {
    open_service(_i);
    send_request("walk", json_object());
    expect_last_reason(1, "no operation \"walk\"");
    send_request("run", json_object());
    expect_last_reason(2, "size");
    ck_assert_int_eq(tally_count(&runs), 0);
}

START_TEST(one_that_fails_is_kept_through_replays_until_it_succeeds) {
    open_service(_i);
    send_request("run", json_pack("{s:i}", "size", 1));
    expect_last_reason(1, "the database is away");
    ck_assert_uint_eq(replay_dead(NULL), 1);
    tally_await(&runs, 2);
    await_dead(1);
    is_mended = true;
    ck_assert_uint_eq(replay_dead(NULL), 1);
    tally_await(&runs, 3);
    await_dead(0);
}

START_TEST(a_failure_that_a_caller_gets_is_not_kept) {
    open_service(_i);
    warren_rpc_client *client = rig_client(warren_basic(node), "jobs");
    ck_assert(!warren_call_json(client, "run", json_pack("{s:i}", "size", 1), NULL, &error));
    send_request("walk", json_object());
    expect_last_reason(1, "walk");
}

/* As a foreign caller's would be after its crashes: it has an address, and no deadline. */
static void bury_request(const char *queue, const char *reply_to) {
    warren_queue *dead = jobs_queue(WARREN_DEAD_QUEUE, NULL);
    assert_ok(warren_queue_declare(dead, &error), &error);
    publisher = numbers_publisher(node, NULL, &(warren_publisher_options){.queue = dead});
    warren_message *letter = warren_message_from_json(json_pack("{s:i}", "size", 1));
    message_set_text(letter, PROPERTY_TYPE, "run");
    message_set_text(letter, PROPERTY_REPLY_TO, reply_to);
    warren_message_set_header(letter, "dead-queue", queue);
    send_job(NULL, letter);
}

START_TEST(a_replay_does_not_answer_a_direct_address_that_has_gone_stale) {
    open_service(_i);
    bury_request(warren_queue_name(jobs_queue(WARREN_SERVICE_QUEUE, NULL)), STALE_DIRECT_ADDRESS);
    ck_assert_uint_eq(replay_dead(NULL), 1);
    tally_await(&runs, 1);
    expect_last_reason(1, "the database is away");
    is_mended = true;
    ck_assert_uint_eq(replay_dead(NULL), 1);
    tally_await(&runs, 2);
    /* RabbitMQ 3.10 would have closed the connection over a reply. */
    warren_rpc_client *client = rig_client(warren_basic(node), "jobs");
    assert_ok(warren_call_json(client, "run", json_pack("{s:i}", "size", 1), NULL, &error), &error);
    ck_assert_uint_eq(warren_node_get_stats(node).connections, 1);
    ck_assert_int_eq(list_dead(0)->count, 0);
}

START_TEST(a_replayed_message_that_is_no_request_keeps_its_address) {
    open_jobs(_i);
    warren_subscriber *subscriber = pull_jobs(1);
    bury_request(warren_queue_name(jobs_queue(WARREN_PLAIN_QUEUE, NULL)), "inbox");
    ck_assert_uint_eq(replay_dead(NULL), 1);
    warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
    assert_ok(delivery, &error);
    ck_assert_pstr_eq(message_text(warren_delivery_message(delivery), PROPERTY_REPLY_TO), "inbox");
    warren_ack(delivery);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("one-way requests");
    TCase *tests = test_case(suite, "one-way requests");
    tcase_add_checked_fixture(tests, NULL, close_jobs);
    add_on_both_transports(tests, one_that_is_refused_before_its_handler_is_kept);
    add_on_both_transports(tests, one_that_fails_is_kept_through_replays_until_it_succeeds);
    add_on_both_transports(tests, a_failure_that_a_caller_gets_is_not_kept);
    add_on_both_transports(tests, a_replay_does_not_answer_a_direct_address_that_has_gone_stale);
    add_on_both_transports(tests, a_replayed_message_that_is_no_request_keeps_its_address);
    return suite;
}
