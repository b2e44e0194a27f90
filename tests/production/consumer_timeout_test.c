/* A broker whose consumer_timeout is a second. The cases mostly wait, so they run side by side. */
#include "channel/node.h"
#include "core/clock.h"
#include "core/container.h"
#include "core/text.h"
#include "support/broker.h"
#include "support/numbers.h"
#include "support/shortcuts.h"

#include <stdlib.h>
#include <string.h>

enum { TIMEOUT_MS = 1000, JOB_MS = 100, JOBS = 30, LONG_JOB_MS = 5 * TIMEOUT_MS / 2 };

enum { MINUTE_SCALE = 25, LONG_TEST_SECONDS = 240 }; /* Jobs then take 75 s in all. */

static struct broker *broker;

static void open_broker(void) {
    broker = broker_open(
        &(struct broker_options){.config = (const char *const[]){"consumer_timeout = 1000", NULL}});
    broker_ctl(broker, 1, "eval", "application:set_env(rabbit, channel_tick_interval, 100).", NULL);
}

static void close_broker(void) {
    broker_close(broker);
}

/* One case's own node, and what has happened there. */
struct scene {
    const char *name; /* Of its queue and its topic. */
    warren_node *node;
    struct tally strikes;
    struct tally runs;
    struct tally done;
    _Atomic long numbers[2 * JOBS]; /* In the order that they ran. */
    _Atomic unsigned job_ms;
    warren_delivery *kept;
    char reason[WARREN_ERROR_MESSAGE_SIZE];
};

static void count_strikes(const warren_log_record *record, void *state) {
    struct scene *scene = state;
    if (strstr(record->message, "timed out"))
        tally_add(&scene->strikes);
}

static void open_scene(struct scene *scene, const char *name) {
    *scene = (struct scene){.name = name, .job_ms = JOB_MS};
    scene->node = rig_node_at(broker_url(broker, 1),
                              &(warren_node_options){.log = count_strikes, .log_state = scene});
}

static void run_side_by_side(int count, void (*run)(int index, void *state)) {
    test_space(); /* The first call makes it, which threads must not do at once. */
    run_on_threads(count, run, NULL);
}

static void note_run(struct scene *scene, long number) {
    const long run = tally_add(&scene->runs);
    ck_assert_msg(run <= (long)LENGTH_OF(scene->numbers), "%s: too many runs", scene->name);
    scene->numbers[run - 1] = number;
}

static void work(warren_delivery *delivery, void *state) {
    struct scene *scene = state;
    note_run(scene, number_in(delivery));
    warren_sleep(scene->job_ms, NULL);
    tally_add(&scene->done);
}

static long dead_letters_of(const struct scene *scene) {
    char name[NAME_SIZE];
    text_format(name, sizeof name, "dead.%s", scene->name);
    const long count = rig_queue_length(scene->node, name);
    return count < 0 ? 0 : count;
}

static bool note_reason(const warren_dead_letter *letter, void *state) {
    struct scene *scene = state;
    return text_format(scene->reason, sizeof scene->reason, "%s", letter->reason);
}

static void expect_dead_letter(struct scene *scene, const char *words) {
    assert_eventually(dead_letters_of(scene) == 1);
    warren_error error = {0};
    assert_ok(warren_dead_letters_list(scene->node, scene->name, note_reason,
                                       &(warren_dead_letter_options){.state = scene}, &error),
              &error);
    ck_assert_msg(strstr(scene->reason, words), "%s: %s", scene->name, scene->reason);
}

static void await_jobs(const struct scene *scene, long count) {
    for (long done = 1; done <= count; done++)
        ck_assert_msg(tally_reaches(&scene->done, done, PATIENCE_MS), "%s: job %ld is not done",
                      scene->name, done);
}

static bool has_run(const struct scene *scene, long number) {
    bool is_found = false;
    for (size_t i = 0; i < LENGTH_OF(scene->numbers); i++)
        is_found |= scene->numbers[i] == number;
    return is_found;
}

/* Returns the first number up to `count` that has not run, or 0. */
static long first_missing(const struct scene *scene, long count) {
    for (long number = 1; number <= count; number++)
        if (!has_run(scene, number))
            return number;
    return 0;
}

static void await_each(const struct scene *scene, long count) {
    await_jobs(scene, count);
    for (long done = count + 1, missing = 0; (missing = first_missing(scene, count)); done++)
        ck_assert_msg(tally_reaches(&scene->done, done, PATIENCE_MS), "%s: %ld has not run",
                      scene->name, missing);
    ck_assert_int_eq(dead_letters_of(scene), 0);
}

static void expect_repeats_at_most(const struct scene *scene, long most, bool is_in_order) {
    bool is_seen[LENGTH_OF(scene->numbers) + 1] = {0};
    long repeats = 0;
    for (long i = 0; i < tally_count(&scene->runs); i++) {
        const long number = scene->numbers[i];
        repeats += is_seen[number];
        ck_assert_msg(repeats <= most && (!is_in_order || number == 1 || is_seen[number - 1]),
                      "%s: run %ld was of %ld", scene->name, i + 1, number);
        is_seen[number] = true;
    }
}

static void expect_each_once(const struct scene *scene, long count, bool is_in_order) {
    await_each(scene, count);
    expect_repeats_at_most(scene, 0, is_in_order);
}

/* The first strike teaches the timeout, and a loaded machine may cause one more. */
static void expect_few_strikes(const struct scene *scene) {
    ck_assert_msg(tally_count(&scene->strikes) <= 2, "%s: %ld strikes", scene->name,
                  tally_count(&scene->strikes));
}

/* The last message shows that nothing else was still to come. */
static void expect_nothing_before_next(struct scene *scene, long next) {
    scene->job_ms = 0;
    numbers_publish(numbers_publisher(scene->node, scene->name, NULL), NULL, next, next);
    expect_each_once(scene, next, false);
}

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

/* ---- Jobs that are too long ---- */

static void open_and_publish(struct scene *scene, warren_delivery_handler *handler,
                             const warren_retry_options *retry) {
    subscribe_with(
        scene->node, scene->name, handler,
        &(warren_subscriber_options){.queue_name = scene->name, .retry = *retry, .state = scene});
    numbers_publish(numbers_publisher(scene->node, scene->name, NULL), NULL, 1, 1);
}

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

static void keep(warren_delivery *delivery, void *state) {
    struct scene *scene = state;
    warren_delivery_defer(delivery);
    scene->kept = delivery;
    tally_add(&scene->runs);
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
    tcase_add_test(tests, work_that_outlasts_the_timeout_counts_or_is_given_up);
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
