/* A listener that puts off a delivery. */
#include "core/clock.h"
#include "core/text.h"
#include "endpoints/pubsub/subscriber.h"
#include "endpoints/receive/settlement.h"
#include "endpoints/rpc/server/request.h"
#include "support/faults.h"
#include "support/numbers.h"
#include "support/shortcuts.h"

enum { SOON_MS = 300, MINUTE_MS = 60000 };

static warren_error error;

struct job {
    _Atomic int64_t due;
    struct tally runs;
    struct tally done;
};

static bool puts_off(struct job *job, struct delivery *delivery) {
    const bool is_first = !job->due;
    if (is_first) {
        job->due = clock_epoch_ms() + SOON_MS;
        ck_assert(settle_later(delivery, job->due));
    } else {
        ck_assert_int_ge(clock_epoch_ms(), job->due);
    }
    add_to_tally(&job->runs);
    return is_first;
}

static void answer_later(warren_request *request, void *job) {
    if (!puts_off(job, delivery_of(request)))
        warren_reply_json(request, json_true());
}

static const warren_operation operations[] = {{.name = "ask", .handler = answer_later}, {0}};

START_TEST(a_request_that_is_put_off_is_answered_later) {
    static const warren_signing_key keys[] = {{"k", "a secret that is long enough to sign"}, {0}};
    struct job job = {0};
    warren_node *node = rig_node(_i, NULL);
    warren_process *worker = rig_process(node, "worker");
    warren_process *caller = rig_process(node, "caller");
    assert_ok(warren_sign_with(worker, keys, NULL, &error) &&
                  warren_sign_with(caller, keys, NULL, &error),
              &error);
    const warren_rpc_server_options options = {.state = &job, .dispatch.remembered_ids = 10};
    assert_ok(warren_rpc_server_open(worker, "oracle", operations, &options, &error), &error);
    assert_ok(warren_call_json(rig_client(caller, "oracle"), "ask", json_object(), NULL, &error) ==
                  json_true(),
              &error);
    warren_node_close(node);
    tally_await(&job.runs, 2);
}
END_TEST

static void handle_later(warren_delivery *delivery, void *state) {
    struct job *job = state;
    ck_assert_uint_eq(warren_delivery_attempt(delivery), 1);
    ck_assert_str_eq(warren_delivery_topic(delivery), "a");
    if (number_in(delivery) != 1 || !puts_off(job, inner_delivery(delivery)))
        add_to_tally(&job->done);
}

/* `_i` picks the transport, and a named or a private queue. */
START_TEST(it_is_no_attempt_no_duplicate_and_no_gap) {
    struct job job = {0};
    warren_node *node = rig_node(_i / 2, NULL);
    subscribe_with(
        node, "a", handle_later,
        &(warren_subscriber_options){.state = &job,
                                     .queue_name = _i % 2 ? "jobs" : NULL,
                                     .dispatch = {.ordered = true, .remembered_ids = 10}});
    const warren_publisher_options options = {.ordered = true, .with_ids = true, .packed = true};
    numbers_publish(numbers_publisher(node, "a", &options), NULL, 1, 5);
    tally_await(&job.done, 5);
    tally_await(&job.runs, 2);
    warren_node_close(node);
}
END_TEST

static void put_off_a_minute(warren_delivery *delivery, void *tally) {
    settle_later(inner_delivery(delivery), clock_epoch_ms() + MINUTE_MS);
    add_to_tally(tally);
}

START_TEST(a_close_waits_for_the_copy) {
    struct tally runs = {0};
    warren_node *node = rig_node(_i, NULL);
    warren_subscriber *subscriber =
        subscribe_with(node, "a", put_off_a_minute,
                       &(warren_subscriber_options){.state = &runs, .queue_name = "jobs"});
    warren_publish_json(numbers_publisher(node, "a", NULL), NULL, json_integer(1), NULL, &error);
    tally_await(&runs, 1);
    warren_subscriber_close(subscriber);
    ck_assert_int_eq(rig_queue_length(node, "q.jobs"), 0);
    assert_eventually(rig_queue_length(node, "delay.32s") == 1);
    warren_node_close(node);
}
END_TEST

START_TEST(after_a_lost_channel_only_the_original_comes_again) {
    struct faults *faults = faults_open(_i);
    warren_node *node = eager_node(faults_url(faults), NULL);
    warren_subscriber *subscriber =
        numbers_puller(node, "a", &(warren_subscriber_options){.queue_name = "jobs"});
    numbers_publish(numbers_publisher(node, "a", NULL), NULL, 1, 1);
    warren_delivery *delivery = numbers_pull(subscriber, 1);
    faults_refuse(faults, true);
    faults_cut(faults);
    await_state(node, WARREN_NODE_DISCONNECTED);
    settle_later(inner_delivery(delivery), 1);
    faults_refuse(faults, false);
    numbers_expect(subscriber, 1, 1);
    ck_assert_int_eq(rig_queue_length(node, "delay.undeliverable"), -1);
    warren_node_close(node);
    faults_close(faults);
}
END_TEST

START_TEST(a_request_that_cannot_be_put_off_fails_and_is_kept) {
    struct job job = {0};
    warren_node *node = rig_node(_i, NULL);
    char name[NAME_SIZE];
    text_format(name, sizeof name, "%s.delay.0s", test_space());
    assert_ok(warren_exchange_declare(warren_exchange_open(node, WARREN_TOPIC_SPACE, name, &error),
                                      &error),
              &error);
    rig_server(rig_process(node, "worker"), "oracle", operations, &job);
    ck_assert(!warren_call_json(rig_client(warren_basic(node), "oracle"), "ask", json_object(),
                                NULL, &error));
    assert_error(&error, WARREN_FAILED, "cannot be put off");
    assert_eventually(rig_queue_length(node, "dead.oracle") == 1);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("postponement");
    TCase *tests = test_case(suite, "postponement");
    add_on_both_transports(tests, a_request_that_is_put_off_is_answered_later);
    tcase_add_loop_test(tests, it_is_no_attempt_no_duplicate_and_no_gap, 0, 2 * TRANSPORT_COUNT);
    add_on_both_transports(tests, a_close_waits_for_the_copy);
    add_on_both_transports(tests, after_a_lost_channel_only_the_original_comes_again);
    add_on_both_transports(tests, a_request_that_cannot_be_put_off_fails_and_is_kept);
    return suite;
}
