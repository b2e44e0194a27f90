/* Jobs that outlast the consumer_timeout. */
#include "short_timeout.h"

static void a_long_job_runs_once(struct scene *scene) {
    scene->job_ms = LONG_JOB_MS;
    open_and_publish(scene, work, &(warren_retry_options){.crashes = 16});
    expect_each_once(scene, 1, true);
    ck_assert_int_ge(tally_count(&scene->strikes), 1);
    expect_nothing_before_next(scene, 2);
}

static void a_long_job_on_a_quorum_queue_runs_once(struct scene *scene) {
    scene->job_ms = LONG_JOB_MS;
    warren_queue *queue =
        plain_queue(scene->node, scene->name, &(warren_queue_options){.quorum = true});
    subscribe_with(
        scene->node, scene->name, work,
        &(warren_subscriber_options){.queue = queue, .retry.crashes = 16, .state = scene});
    numbers_publish(numbers_publisher(scene->node, scene->name, NULL), NULL, 1, 1);
    expect_each_once(scene, 1, true);
    expect_nothing_before_next(scene, 2);
}

static void a_long_job_runs_at_most_once_on_each_worker(struct scene *scene) {
    scene->job_ms = LONG_JOB_MS;
    const warren_subscriber_options options = {
        .queue_name = scene->name, .retry.crashes = 16, .state = scene};
    subscribe_with(scene->node, scene->name, work, &options);
    open_and_publish(scene, work, &options.retry);
    await_each(scene, 1);
    ck_assert(!tally_reaches(&scene->runs, 3, LONG_JOB_MS));
    const long strikes = tally_count(&scene->strikes);
    ck_assert(!tally_reaches(&scene->strikes, strikes + 1, 3 * TIMEOUT_MS / 2));
}

static void work_and_reject(warren_delivery *delivery, void *scene) {
    work(delivery, scene);
    warren_reject(delivery, "its own reason");
}

static void a_long_job_keeps_its_rejection(struct scene *scene) {
    scene->job_ms = LONG_JOB_MS;
    open_and_publish(scene, work_and_reject, &(warren_retry_options){.crashes = 16});
    expect_dead_letter(scene, "its own reason");
    ck_assert_int_eq(tally_count(&scene->runs), 1);
}

static void an_endless_job_is_given_up(struct scene *scene) {
    open_and_publish(scene, keep, &(warren_retry_options){.crashes = 2});
    expect_dead_letter(scene, "from its handler 3 times: PRECONDITION_FAILED - delivery ack");
    ck_assert_int_eq(tally_count(&scene->runs), 1);
    warren_ack(scene->kept);
}

static void answer_slowly(warren_request *request, void *state) {
    struct scene *scene = state;
    tally_add(&scene->runs);
    warren_sleep(LONG_JOB_MS, NULL);
    warren_reply_json(request, json_true());
}

static void a_long_call_is_answered(struct scene *scene) {
    static const warren_operation operations[] = {
        {.name = "slow", .handler = answer_slowly}, {.name = "quick", .handler = agree}, {0}};
    rig_server(warren_basic(scene->node), scene->name, operations, scene);
    warren_rpc_client *client = rig_client(warren_basic(scene->node), scene->name);
    struct outcome slow = {0};
    struct outcome quick = {0};
    call_into(client, "slow", &slow);
    expect_result(&slow, "true");
    call_into(client, "quick", &quick);
    expect_result(&quick, "true");
    ck_assert_int_eq(tally_count(&scene->runs), 1);
}

static void an_endless_call_fails(struct scene *scene) {
    static const warren_operation operations[] = {{.name = "ask", .handler = keep_request}, {0}};
    struct kept_requests kept = {0};
    rig_server(warren_basic(scene->node), scene->name, operations, &kept);
    struct outcome outcome = {0};
    call_into(rig_client(warren_basic(scene->node), scene->name), "ask", &outcome);
    tally_await(&outcome.done, 1);
    assert_error(&outcome.error, WARREN_FAILED, "timed out");
    expect_dead_letter(scene, "timed out");
    ck_assert_int_eq(tally_count(&kept.count), 1);
    warren_reply(kept.requests[0], NULL);
}

static void note_gap(const warren_gap *gap, void *scene) {
    ck_assert_int_eq(gap->first, 1);
    ck_assert_int_eq(gap->last, 1);
}

static void a_gap_times_out_although_what_it_holds_is_handed_back(struct scene *scene) {
    const warren_ordering_options ordering = {.gap_timeout_ms = 3 * TIMEOUT_MS, .on_gap = note_gap};
    subscribe_with(scene->node, scene->name, work,
                   &(warren_subscriber_options){
                       .queue_name = scene->name, .dispatch.ordering = &ordering, .state = scene});
    warren_message *second = warren_message_from_json(json_integer(1));
    warren_message_set_header_integer(second, "seq", 2);
    warren_publish(numbers_publisher(scene->node, scene->name, NULL), NULL, second, NULL, NULL);
    expect_each_once(scene, 1, true);
    expect_few_strikes(scene);
}

static void pull_slowly_and_count_once(struct scene *scene) {
    warren_subscriber *subscriber = numbers_puller(
        scene->node, scene->name, &(warren_subscriber_options){.queue_name = scene->name});
    warren_publisher *publisher = numbers_publisher(scene->node, scene->name, NULL);
    numbers_publish(publisher, NULL, 1, 1);
    warren_delivery *delivery = numbers_pull(subscriber, 1);
    tally_await(&scene->strikes, 1);
    warren_ack(delivery);
    numbers_publish(publisher, NULL, 2, 2);
    numbers_expect(subscriber, 2, 2);
}

/* A lowered prefetch must not keep a batch from filling. */
static void a_batch_fills_after_a_slow_spell(struct scene *scene) {
    warren_subscriber *subscriber = numbers_puller(
        scene->node, scene->name, &(warren_subscriber_options){.queue_name = scene->name});
    numbers_publish(numbers_publisher(scene->node, scene->name, NULL), NULL, 1, JOBS);
    numbers_expect(subscriber, 1, 1);
    tally_await(&scene->strikes, 1);
    ck_assert(!tally_reaches(&scene->strikes, 3, TIMEOUT_MS));
    warren_delivery *batch[4];
    const size_t size = LENGTH_OF(batch);
    ck_assert_uint_eq(warren_pull_many(subscriber, batch, size, size, PATIENCE_MS, NULL), size);
    for (size_t i = 0; i < size; i++)
        warren_ack(batch[i]);
}

/* Without a consumer the queue would expire, with its messages. */
static void a_paused_subscriber_keeps_its_queue_from_expiring(struct scene *scene) {
    enum { EXPIRY_CHECK_MS = 5000 }; /* How often RabbitMQ looks for unused quorum queues. */
    const warren_queue_options options = {.quorum = true, .expires_ms = 2UL * TIMEOUT_MS};
    scene->job_ms = 0;
    warren_listener *listener = warren_subscriber_listener(subscribe_with(
        scene->node, scene->name, work,
        &(warren_subscriber_options){.queue = plain_queue(scene->node, scene->name, &options),
                                     .state = scene}));
    warren_listener_pause(listener);
    numbers_publish(numbers_publisher(scene->node, scene->name, NULL), NULL, 1, 3);
    tally_await(&scene->strikes, 1);
    ck_assert(!tally_reaches(&scene->runs, 1, EXPIRY_CHECK_MS + 4 * TIMEOUT_MS));
    warren_listener_resume(listener);
    await_each(scene, 3);
}

/* ---- Messages that look like one that timed out ---- */

static warren_subscriber *open_puller(const struct scene *scene) {
    char pattern[NAME_SIZE];
    text_format(pattern, sizeof pattern, "%s.*", scene->name);
    return numbers_puller(scene->node, pattern,
                          &(warren_subscriber_options){.queue_name = scene->name});
}

static void publish_three(void *publisher) {
    for (int number = 1; number <= 3; number++)
        warren_publish(publisher, NULL, warren_message_from_json(json_integer(number)), NULL, NULL);
}

/* On the I/O thread, so that they leave together. */
static void publish_pack(const struct scene *scene, const char *last_word) {
    char topic[NAME_SIZE];
    text_format(topic, sizeof topic, "%s.%s", scene->name, last_word);
    warren_publisher *publisher =
        numbers_publisher(scene->node, topic, &(warren_publisher_options){.packed = true});
    loop_call(&scene->node->loop, publish_three, publisher);
    ck_assert(warren_publisher_flush(publisher, NULL));
}

static void an_equal_pack_with_another_topic_is_handled_whole(struct scene *scene) {
    warren_subscriber *subscriber = open_puller(scene);
    publish_pack(scene, "first");
    numbers_expect(subscriber, 1, 1);
    warren_listener_pause(warren_subscriber_listener(subscriber));
    tally_await(&scene->strikes, 1);

    warren_subscriber *rival = open_puller(scene);
    numbers_expect(rival, 1, 3);
    publish_pack(scene, "second");
    warren_delivery *unsettled = numbers_pull(rival, 1);
    warren_subscriber_close(rival);
    warren_requeue(unsettled); /* It has gone back already, so this only frees it. */
    warren_listener_resume(warren_subscriber_listener(subscriber));
    numbers_expect(subscriber, 1, 3);
}

static void an_equal_message_that_is_requeued_comes_again(struct scene *scene) {
    warren_subscriber *subscriber = open_puller(scene);
    warren_publisher *publisher = numbers_publisher(scene->node, "equal.job", NULL);
    numbers_publish(publisher, NULL, 1, 1);
    warren_delivery *slow = numbers_pull(subscriber, 1);
    warren_listener_pause(warren_subscriber_listener(subscriber));
    tally_await(&scene->strikes, 1);
    warren_ack(slow);

    warren_subscriber *rival = open_puller(scene);
    numbers_expect(rival, 1, 1);
    warren_subscriber_close(rival);
    warren_listener_resume(warren_subscriber_listener(subscriber));
    numbers_publish(publisher, NULL, 1, 1);
    warren_requeue(numbers_pull(subscriber, 1));
    numbers_expect(subscriber, 1, 1);
}

static const struct {
    const char *name;
    void (*run)(struct scene *scene);
} long_cases[] = {
    {"long", a_long_job_runs_once},
    {"long_quorum", a_long_job_on_a_quorum_queue_runs_once},
    {"long_shared", a_long_job_runs_at_most_once_on_each_worker},
    {"rejected", a_long_job_keeps_its_rejection},
    {"endless", an_endless_job_is_given_up},
    {"long_call", a_long_call_is_answered},
    {"endless_call", an_endless_call_fails},
    {"gap", a_gap_times_out_although_what_it_holds_is_handed_back},
    {"long_pull", pull_slowly_and_count_once},
    {"batch", a_batch_fills_after_a_slow_spell},
    {"expiring", a_paused_subscriber_keeps_its_queue_from_expiring},
    {"equal_pack", an_equal_pack_with_another_topic_is_handled_whole},
    {"equal", an_equal_message_that_is_requeued_comes_again},
};

static void run_long_case(int index, void *state) {
    struct scene scene;
    open_scene(&scene, long_cases[index].name);
    long_cases[index].run(&scene);
    warren_node_close(scene.node);
}

START_TEST(work_that_outlasts_the_timeout_counts_or_is_given_up) {
    run_side_by_side(LENGTH_OF(long_cases), run_long_case);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("long_job");
    TCase *tests = test_case(suite, "long_job");
    tcase_add_unchecked_fixture(tests, open_broker, close_broker);
    tcase_add_test(tests, work_that_outlasts_the_timeout_counts_or_is_given_up);
    return suite;
}
