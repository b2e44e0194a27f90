/* Deliveries that wait their turn, under a short consumer_timeout. */
#include "short_timeout.h"

/* ---- Deliveries that wait ---- */

struct waiting {
    const char *name;
    warren_queue_options queue;
    bool is_private, is_packed, is_ordered, is_pulled, is_pooled, has_rival, is_paused;
    bool may_reorder;
};

static const struct waiting waiting_cases[] = {
    {"classic"},
    {"quorum", .queue.quorum = true, .may_reorder = true},
    {"private", .is_private = true},
    {"retained", .queue.retained = true},
    {"single", .queue.single_active_consumer = true, .has_rival = true},
    {"pulled", .is_pulled = true},
    {"pooled", .is_pooled = true, .may_reorder = true},
    {"ordered", .is_ordered = true},
    {"packed", .is_packed = true},
    {"packed_ordered", .is_packed = true, .is_ordered = true},
    {"packed_private", .is_packed = true, .is_private = true},
    {"packed_retained", .is_packed = true, .queue.retained = true},
    {"packed_shared", .is_packed = true, .has_rival = true, .may_reorder = true},
    {"paused_quorum", .queue.quorum = true, .is_paused = true, .may_reorder = true},
};

static void never_called(warren_delivery *delivery, void *state) {
    ck_abort_msg("the standby was activated");
}

/* A strike may repeat a job, so counting the runs would stop too early. */
static void pull_and_work(struct scene *scene, warren_subscriber *subscriber) {
    while (first_missing(scene, JOBS)) {
        warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, NULL);
        ck_assert_ptr_nonnull(delivery);
        work(delivery, scene);
        warren_ack(delivery);
    }
}

static void wait_in_turn(const struct waiting *test, unsigned scale) {
    struct scene scene;
    open_scene(&scene, test->name);
    warren_process *workers[3] = {0};
    for (int i = 0; test->is_pooled && i < 2; i++)
        workers[i] = rig_process(scene.node, "worker");
    scene.job_ms *= test->is_pooled ? 2 * scale : scale;
    const warren_subscriber_options options = {
        .queue = test->is_private ? NULL : plain_queue(scene.node, test->name, &test->queue),
        .dispatch = {.ordered = test->is_ordered, .workers = test->is_pooled ? workers : NULL},
        .state = &scene,
    };
    warren_subscriber *subscriber =
        subscribe_with(scene.node, test->name, test->is_pulled ? NULL : work, &options);
    if (test->is_paused)
        warren_listener_pause(warren_subscriber_listener(subscriber));
    const warren_publisher_options publishing = {.packed = test->is_packed,
                                                 .ordered = test->is_ordered};
    numbers_publish(numbers_publisher(scene.node, test->name, &publishing), NULL, 1, JOBS);
    if (test->is_paused) {
        ck_assert(!tally_reaches(&scene.strikes, 3, scale * JOBS * JOB_MS));
        scene.job_ms = 0;
        warren_listener_resume(warren_subscriber_listener(subscriber));
    }
    if (test->has_rival) {
        /* Not before the timeout is known, since a strike lets any consumer take over. */
        await_jobs(&scene, scale == 1 ? JOBS / 2 : 1);
        subscribe_with(scene.node, test->name,
                       test->queue.single_active_consumer ? never_called : work, &options);
    }
    if (test->is_pulled)
        pull_and_work(&scene, subscriber);
    await_each(&scene, JOBS);
    /* A strike loses the acknowledgements that are on their way. And a rival that joins while a
     * pack is on its way back handles the done parts again; at a second, that is much of the time.
     */
    const bool may_repeat_pack = test->is_packed && test->has_rival && scale == 1;
    expect_repeats_at_most(&scene, may_repeat_pack ? JOBS - 1 : 2 * tally_count(&scene.strikes),
                           !test->may_reorder);
    expect_few_strikes(&scene);
    ck_assert_msg(scale == 1 || !tally_count(&scene.strikes), "%s timed out", scene.name);
    warren_node_close(scene.node);
}

static void run_waiting_case(int index, void *state) {
    wait_in_turn(&waiting_cases[index], 1);
}

START_TEST(deliveries_that_wait_their_turn_run_once_and_stop_timing_out) {
    run_side_by_side(LENGTH_OF(waiting_cases), run_waiting_case);
}

/* ---- Other timeouts. They hold for the channels that are opened later. ---- */

static void set_timeout(const char *milliseconds) {
    char code[WARREN_ERROR_MESSAGE_SIZE];
    text_format(code, sizeof code, "application:set_env(rabbit, consumer_timeout, %s).",
                milliseconds);
    broker_ctl(broker, 1, "eval", code, NULL);
}

START_TEST(a_slow_handler_on_a_classic_queue_meets_no_timeout_of_a_few_seconds) {
    set_timeout("2500");
    struct scene scene;
    open_scene(&scene, "early");
    scene.job_ms = 3 * JOB_MS / 2;
    subscribe_with(scene.node, scene.name, work,
                   &(warren_subscriber_options){.queue_name = scene.name, .state = &scene});
    numbers_publish(numbers_publisher(scene.node, scene.name, NULL), NULL, 1, JOBS);
    expect_each_once(&scene, JOBS, true);
    ck_assert_int_eq(tally_count(&scene.strikes), 0);
    warren_node_close(scene.node);
}

static void run_minute_case(int index, void *state) {
    wait_in_turn(&waiting_cases[index], MINUTE_SCALE);
}

START_TEST(no_waiting_delivery_meets_a_timeout_of_a_minute) {
    set_timeout("60000");
    run_side_by_side(LENGTH_OF(waiting_cases), run_minute_case);
}

static void work_on_first_delivery(warren_delivery *delivery, void *scene) {
    ck_assert(!warren_delivery_is_redelivered(delivery));
    work(delivery, scene);
}

static void keep_order(int is_ordered, void *state) {
    struct scene scene;
    open_scene(&scene, is_ordered ? "in_order" : "in_single");
    scene.job_ms = TIMEOUT_MS;
    const warren_queue_options queue = {.quorum = true, .single_active_consumer = !is_ordered};
    subscribe_with(
        scene.node, scene.name, work_on_first_delivery,
        &(warren_subscriber_options){.queue = plain_queue(scene.node, scene.name, &queue),
                                     .dispatch.ordered = is_ordered,
                                     .state = &scene});
    const warren_publisher_options publishing = {.ordered = is_ordered};
    numbers_publish(numbers_publisher(scene.node, scene.name, &publishing), NULL, 1, JOBS);
    expect_each_once(&scene, JOBS, true);
    warren_node_close(scene.node);
}

/* A second hand-back would rotate the queue, and new messages would overtake the backlog. */
START_TEST(where_a_quorum_queue_must_keep_its_order_slow_jobs_are_not_handed_back) {
    set_timeout("1800000");
    run_on_threads(2, keep_order, NULL);
}

/* As RabbitMQ 4.3 does at the timeout: the frame is sent, but the channel keeps the consumer and
 * its delivery tags. */
static void cancel_consumers_of(const char *name) {
    char code[WARREN_ERROR_MESSAGE_SIZE];
    text_format(code, sizeof code,
                "[rabbit_channel:send_command(proplists:get_value(channel_pid, C), "
                "{'basic.cancel', proplists:get_value(consumer_tag, C), true}) || "
                "C <- rabbit_amqqueue:consumers_all(<<\"/\">>), "
                "element(4, proplists:get_value(queue_name, C)) == <<\"%s.q.%s\">>].",
                test_space(), name);
    broker_ctl(broker, 1, "eval", code, NULL);
}

START_TEST(a_cancel_for_a_timeout_is_told_from_a_deletion_and_the_job_runs_once) {
    set_timeout("1800000");
    struct scene scene = {.name = "cancelled", .node = rig_node_at(broker_url(broker, 1), NULL)};
    open_and_publish(&scene, keep, &(warren_retry_options){0});
    tally_await(&scene.runs, 1);
    cancel_consumers_of(scene.name);
    assert_eventually(rig_logged("(consumer_timeout)"));
    ck_assert_int_eq(rig_logged("deleted"), 0);
    warren_ack(scene.kept);
    numbers_publish(numbers_publisher(scene.node, scene.name, NULL), NULL, 2, 2);
    tally_await(&scene.runs, 2);
    ck_assert_int_eq(number_in(scene.kept), 2);

    warren_error error = {0};
    assert_ok(warren_queue_delete(plain_queue(scene.node, scene.name, NULL), NULL, &error), &error);
    assert_eventually(rig_logged("deleted"));
    ck_assert_int_eq(rig_logged("(consumer_timeout)"), 1);
    warren_ack(scene.kept);
    warren_node_close(scene.node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("consumer timeout");
    TCase *tests = test_case(suite, "short");
    tcase_add_unchecked_fixture(tests, open_broker, close_broker);
    tcase_add_test(tests, deliveries_that_wait_their_turn_run_once_and_stop_timing_out);
    tcase_add_test(tests, a_slow_handler_on_a_classic_queue_meets_no_timeout_of_a_few_seconds);
    tcase_add_test(tests, a_cancel_for_a_timeout_is_told_from_a_deletion_and_the_job_runs_once);
    if (getenv("WARREN_TEST_LONG")) {
        tcase_set_timeout(tests, LONG_TEST_SECONDS);
        tcase_add_test(tests, no_waiting_delivery_meets_a_timeout_of_a_minute);
        TCase *order = test_case(suite, "order");
        tcase_add_unchecked_fixture(order, open_broker, close_broker);
        tcase_set_timeout(order, LONG_TEST_SECONDS);
        tcase_add_test(order,
                       where_a_quorum_queue_must_keep_its_order_slow_jobs_are_not_handed_back);
    }
    return suite;
}
