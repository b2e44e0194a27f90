/* A listener that remembers ids handles each once. */
#include "retry/jobs.h"

static struct tally runs;
static warren_rpc_client *client;
static warren_request *deferred;

static warren_message *with_id(const char *id, long number) {
    warren_message *message = warren_message_from_json(json_integer(number));
    warren_message_set_id(message, id);
    return message;
}

static warren_subscriber *pull_once(unsigned remembered_ids) {
    return numbers_puller(node, "job.*",
                          &(warren_subscriber_options){.queue_name = "jobs",
                                                       .retry.delay_ms = SHORT_DELAY_MS,
                                                       .dispatch.remembered_ids = remembered_ids});
}

START_TEST(a_copy_is_dropped_until_its_id_is_forgotten) {
    open_jobs(_i);
    warren_subscriber *subscriber = pull_once(2);
    static const struct {
        const char *id;
        long number; /* 0 for one that must not arrive. */
    } jobs[] = {{"a", 1}, {"b", 2}, {"a", 0}, {"c", 3}, {"b", 0}, {"a", 4}, {NULL, 5}, {NULL, 6}};
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        send_job(NULL, with_id(jobs[i].id, jobs[i].number));
    numbers_expect(subscriber, 1, 6);
    warren_subscriber_close(subscriber);
    ck_assert_int_eq(rig_queue_length(node, "q.jobs"), 0);
}
END_TEST

START_TEST(the_same_id_on_another_topic_is_another_message) {
    open_jobs(_i);
    warren_subscriber *subscriber = pull_once(10);
    send_job("job.placed", with_id("order-1", 1));
    send_job("job.shipped", with_id("order-1", 2));
    numbers_expect(subscriber, 1, 2);
}
END_TEST

START_TEST(a_publisher_gives_each_message_an_id_of_its_own) {
    node = rig_node(_i, NULL);
    publisher = numbers_publisher(node, "job.run", &(warren_publisher_options){.with_ids = true});
    warren_subscriber *subscriber = pull_once(10);
    numbers_publish(publisher, NULL, 1, 2);
    warren_delivery *first = numbers_pull(subscriber, 1);
    send_job(NULL, warren_message_ref(warren_delivery_message(first)));
    warren_ack(first);
    numbers_publish(publisher, NULL, 3, 3);
    numbers_expect(subscriber, 2, 3);
}
END_TEST

START_TEST(a_copy_waits_for_the_first_and_is_dropped_if_that_succeeds) {
    open_jobs(_i);
    warren_subscriber *subscriber = pull_once(10);
    send_job(NULL, with_id("a", 1));
    send_job(NULL, with_id("a", 0));
    send_job(NULL, with_id("b", 2));
    warren_delivery *first = numbers_pull(subscriber, 1);
    numbers_expect(subscriber, 2, 2);
    warren_ack(first);
    warren_subscriber_close(subscriber);
    ck_assert_int_eq(rig_queue_length(node, "q.jobs"), 0);
}
END_TEST

START_TEST(a_copy_is_handled_if_the_first_is_given_up) {
    open_jobs(_i);
    warren_subscriber *subscriber = pull_once(10);
    send_job(NULL, with_id("a", 1));
    send_job(NULL, with_id("a", 3));
    send_job(NULL, with_id("b", 2));
    warren_delivery *first = numbers_pull(subscriber, 1);
    numbers_expect(subscriber, 2, 2);
    warren_reject(first, "no");
    numbers_expect(subscriber, 3, 3);
}
END_TEST

START_TEST(a_retry_and_a_replay_are_no_copies) {
    open_jobs(_i);
    warren_subscriber *subscriber = pull_once(10);
    send_job(NULL, with_id("a", 1));
    warren_retry(numbers_pull(subscriber, 1), "later");
    warren_reject(numbers_pull(subscriber, 1), "no");
    await_dead(1);
    replay_dead(NULL);
    numbers_expect(subscriber, 1, 1);
}
END_TEST

/* ---- Requests ---- */

static void count(warren_request *request, void *state) {
    warren_reply_json(request, json_integer(tally_add(&runs)));
}

static void fail_with(warren_request *request, void *state) {
    warren_reply_failure(request, (int)json_integer_value(warren_request_json(request)), NULL, NULL,
                         "run %ld", tally_add(&runs));
}

static void defer(warren_request *request, void *state) {
    warren_request_defer(request);
    deferred = request;
    tally_add(&runs);
}

static void open_service(int transport) {
    static const warren_operation operations[] = {
        {.name = "count", .handler = count},
        {.name = "fail", .handler = fail_with},
        {.name = "defer", .handler = defer},
        {0},
    };
    node = rig_node(transport, NULL);
    assert_ok(warren_rpc_server_open(rig_process(node, "worker"), "jobs", operations,
                                     &(warren_rpc_server_options){.dispatch.remembered_ids = 10},
                                     &error),
              &error);
    client = rig_client(rig_process(node, "caller"), "jobs");
}

/* The number in the reply, or 0 with `error` set. Takes `arguments`. */
static long ask(const char *operation, warren_message *arguments) {
    warren_message *reply = warren_call(client, operation, arguments, NULL, &error);
    const long number = reply ? (long)json_integer_value(warren_message_json(reply, NULL)) : 0;
    warren_message_release(reply);
    return number;
}

START_TEST(a_repeated_request_gets_the_stored_reply) {
    open_service(_i);
    ck_assert_int_eq(ask("count", with_id("a", 0)), 1);
    ck_assert_int_eq(ask("count", with_id("b", 0)), 2);
    ck_assert_int_eq(ask("count", with_id("a", 0)), 1);
    ck_assert_int_eq(ask("count", NULL), 3);
    ck_assert_int_eq(ask("count", NULL), 4);
}
END_TEST

/* No signature covers these two headers on a request. */
START_TEST(a_request_that_claims_another_route_is_still_a_copy) {
    open_service(_i);
    ck_assert_int_eq(ask("count", with_id("a", 0)), 1);
    warren_message *disguised = with_id("a", 0);
    warren_message_set_header(disguised, "original-exchange", "");
    warren_message_set_header(disguised, "original-key", "elsewhere");
    ck_assert_int_eq(ask("count", disguised), 1);
}
END_TEST

START_TEST(one_actor_s_id_does_not_fetch_another_s_reply) {
    open_service(_i);
    static const char *const actors[] = {"ann", "bob", "ann"};
    for (long i = 0; i < 3; i++) {
        warren_message *arguments = with_id("a", 0);
        warren_message_set_header(arguments, "actor", actors[i]);
        ck_assert_int_eq(ask("count", arguments), i % 2 + 1);
    }
}
END_TEST

START_TEST(a_failure_is_repeated_unless_another_try_could_help) {
    open_service(_i);
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(ask("fail", with_id("a", 404)), 0);
        assert_error(&error, WARREN_FAILED, "run 1");
        ck_assert_int_eq(error.code, 404);
    }
    ask("fail", with_id("b", 503));
    assert_error(&error, WARREN_FAILED, "run 2");
    ask("fail", with_id("b", 503));
    assert_error(&error, WARREN_FAILED, "run 3");
}
END_TEST

START_TEST(a_request_that_is_repeated_while_it_runs_is_answered_with_it) {
    open_service(_i);
    struct outcome outcomes[2] = {0};
    for (int i = 0; i < 2; i++)
        assert_ok(warren_call_async(client, "defer", with_id("a", 0), NULL, record_outcome,
                                    &outcomes[i], &error),
                  &error);
    ck_assert_int_eq(ask("count", NULL), 2);
    warren_reply_json(deferred, json_integer(42));
    for (int i = 0; i < 2; i++) {
        tally_await(&outcomes[i].done, 1);
        ck_assert_str_eq(outcomes[i].body, "42");
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("dedup");
    TCase *tests = test_case(suite, "dedup");
    tcase_add_checked_fixture(tests, NULL, close_jobs);
    add_on_both_transports(tests, a_copy_is_dropped_until_its_id_is_forgotten);
    add_on_both_transports(tests, the_same_id_on_another_topic_is_another_message);
    add_on_both_transports(tests, a_publisher_gives_each_message_an_id_of_its_own);
    add_on_both_transports(tests, a_copy_waits_for_the_first_and_is_dropped_if_that_succeeds);
    add_on_both_transports(tests, a_copy_is_handled_if_the_first_is_given_up);
    add_on_both_transports(tests, a_retry_and_a_replay_are_no_copies);
    add_on_both_transports(tests, a_repeated_request_gets_the_stored_reply);
    add_on_both_transports(tests, a_request_that_claims_another_route_is_still_a_copy);
    add_on_both_transports(tests, one_actor_s_id_does_not_fetch_another_s_reply);
    add_on_both_transports(tests, a_failure_is_repeated_unless_another_try_could_help);
    add_on_both_transports(tests, a_request_that_is_repeated_while_it_runs_is_answered_with_it);
    return suite;
}
