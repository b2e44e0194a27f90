/* A worker that is stuck, slow or stopped holds no more than its share of a queue's packs. */
#include "endpoints/receive/listener.h"
#include "packed/packs.h"

enum { PACK = 40, PACKS = 12, JOBS = PACK * PACKS, LEAST_PREFETCH = 2, PREFETCH = 32 };

static struct tally started, released, handled, deferred;
static atomic_int runs[2 * PREFETCH * PACK];
static warren_delivery *kept[JOBS];

static void run(warren_delivery *delivery, void *state) {
    runs[number_in(delivery)]++;
    warren_ack(delivery);
    tally_add(&handled);
}

static void run_when_released(warren_delivery *delivery, void *state) {
    tally_add(&started);
    tally_reaches(&released, 1, 2 * PATIENCE_MS);
    run(delivery, state);
}

static void run_slowly(warren_delivery *delivery, void *state) {
    tally_add(&started);
    tally_reaches(&released, 1, GLANCE_MS);
    run(delivery, state);
}

static void keep(warren_delivery *delivery, void *state) {
    warren_delivery_defer(delivery);
    kept[tally_count(&deferred)] = delivery;
    tally_add(&deferred);
}

/* On its I/O thread, this keeps a node from reading, as SIGSTOP would. */
static void stay_stopped(struct work *work) {
    tally_add(&started);
    tally_reaches(&released, 1, 2 * PATIENCE_MS);
}

/* Odd runs use a quorum queue. */
enum { RUNS = 2 * TRANSPORT_COUNT };
static warren_queue_options queue_options;

static warren_queue *jobs_at(warren_node *opened) {
    warren_queue *queue =
        warren_queue_open(opened, WARREN_PLAIN_QUEUE, "jobs", &queue_options, &error);
    assert_ok(queue, &error);
    return queue;
}

static void open_queue(int transport, warren_queue_options options) {
    queue_options = options;
    node = rig_node(transport, NULL);
    warren_subscriber_close(numbers_puller(node, "job", SUBSCRIBING(.queue = jobs_at(node))));
    publisher = numbers_publisher(node, "job", &(warren_publisher_options){.packed = true});
}

static void open_run(int run_number) {
    open_queue(run_number / 2, (warren_queue_options){.quorum = run_number % 2});
}

static warren_subscriber *subscribe(warren_node *opened, warren_delivery_handler *handler) {
    warren_subscriber *subscriber =
        warren_subscriber_open(rig_process(opened, "worker"), "job", handler,
                               SUBSCRIBING(.queue = jobs_at(opened)), &error);
    assert_ok(subscriber, &error);
    return subscriber;
}

static void publish_packs(long first, long count) {
    for (long pack = 0; pack < count; pack++)
        publish_together(first + pack * PACK, first + (pack + 1) * PACK - 1);
}

static void expect_each_once(long count) {
    tally_await(&handled, count);
    warren_node_close(node);
    for (long number = 0; number < count; number++)
        ck_assert_msg(runs[number] == 1, "%ld ran %d times", number, runs[number]);
}

struct prefetch_question {
    struct work work;
    const struct consumer *consumer;
    uint16_t answer;
    struct tally done;
};

static void read_prefetch(struct work *work) {
    struct prefetch_question *question = (struct prefetch_question *)work;
    const struct consumer *consumer = question->consumer;
    question->answer =
        consumer->is_consuming && consumer->has_prefetch ? consumer->cancel_timing.prefetch : 0;
    tally_add(&question->done);
}

/* What the broker has agreed to, or 0 during a change. */
static uint16_t prefetch_of(warren_subscriber *subscriber) {
    static struct prefetch_question question;
    warren_listener *listener = warren_subscriber_listener(subscriber);
    const long asked = tally_count(&question.done) + 1;
    question.work = (struct work){.run = read_prefetch};
    question.consumer = &listener->consumer;
    ck_assert(loop_post(&listener->node->loop, &question.work));
    tally_await(&question.done, asked);
    return question.answer;
}

/* The worker handles the first pack while the queue has another consumer, which then leaves. */
static void await_lowering(warren_subscriber *subscriber) {
    warren_subscriber *peer = numbers_puller(
        node, "job", SUBSCRIBING(.queue = jobs_at(node), .dispatch.consumer_priority = -1));
    publish_packs(0, 1);
    tally_await(&handled, PACK);
    assert_eventually(prefetch_of(subscriber) == LEAST_PREFETCH);
    warren_subscriber_close(peer);
}

START_TEST(a_stuck_worker_keeps_only_the_part_that_it_runs_and_recovers) {
    open_run(_i);
    publish_packs(0, PACKS);
    warren_subscriber *stuck = subscribe(node, run_when_released);
    tally_await(&started, 1);
    subscribe(node, run);
    tally_await(&handled, JOBS - 1);
    ck_assert_int_eq(tally_count(&started), 1);
    tally_add(&released);
    if (_i == 0)
        assert_eventually(prefetch_of(stuck) == LEAST_PREFETCH);
    expect_each_once(JOBS);
}
END_TEST

START_TEST(a_slow_worker_leaves_what_it_has_not_started_to_an_idle_one) {
    open_queue(_i, (warren_queue_options){0});
    publish_packs(0, PACKS);
    subscribe(node, run_slowly);
    tally_await(&started, 1);
    subscribe(node, run);
    expect_each_once(JOBS);
    ck_assert_int_lt(tally_count(&started), JOBS / 2);
}
END_TEST

START_TEST(a_slow_worker_returns_its_excess_while_the_queue_has_a_backlog) {
    enum { BACKLOG = PREFETCH + 4 };
    open_queue(_i, (warren_queue_options){0});
    publish_packs(0, BACKLOG);
    subscribe(node, run_slowly);
    tally_await(&started, 1);
    /* It takes one pack and stays full, so what comes back stays in the queue. */
    warren_subscriber *peer =
        numbers_puller(node, "job", SUBSCRIBING(.queue = jobs_at(node), .prefetch = 1));
    assert_eventually(rig_queue_length(node, "q.jobs") >= PREFETCH - LEAST_PREFETCH);
    ck_assert_int_lt(tally_count(&started), JOBS / 2);
    warren_subscriber_close(peer);
    tally_add(&released);
    expect_each_once((long)BACKLOG * PACK);
}
END_TEST

START_TEST(a_stopped_worker_gets_only_the_packs_that_it_needed) {
    open_run(_i);
    warren_node *stopping = rig_node(_i / 2, NULL);
    await_lowering(subscribe(stopping, run));
    static struct work stop;
    stop = (struct work){.run = stay_stopped};
    ck_assert(loop_post(&stopping->loop, &stop));
    tally_await(&started, 1);
    publish_packs(PACK, PACKS);
    await_length("q.jobs", PACKS - LEAST_PREFETCH);
    tally_add(&released);
    tally_await(&handled, PACK + JOBS);
    warren_node_close(stopping);
    expect_each_once(PACK + JOBS);
}
END_TEST

static void keep_after_first_pack(warren_delivery *delivery, void *state) {
    (number_in(delivery) < PACK ? run : keep)(delivery, state);
}

START_TEST(a_lowered_prefetch_rises_for_plain_messages_and_still_bounds_them) {
    open_queue(_i, (warren_queue_options){0});
    await_lowering(subscribe(node, keep_after_first_pack));
    numbers_publish(numbers_publisher(node, "job", NULL), NULL, PACK, 2 * PACK - 1);
    tally_await(&deferred, PREFETCH);
    ck_assert(!tally_reaches(&deferred, PREFETCH + 1, GLANCE_MS));
    for (long i = 0; i < PACK; i++) {
        tally_await(&deferred, i + 1);
        run(kept[i], NULL);
    }
    expect_each_once(2L * PACK);
}
END_TEST

static void run_batch(warren_delivery *const *deliveries, size_t count, void *state) {
    for (size_t i = 0; i < count; i++)
        run(deliveries[i], state);
}

START_TEST(a_batch_still_fills_when_the_packs_get_smaller) {
    enum { BATCH = PACK / 2 };
    open_queue(_i, (warren_queue_options){0});
    warren_subscriber *subscriber = warren_subscriber_open(
        rig_process(node, "worker"), "job", NULL,
        SUBSCRIBING(.queue = jobs_at(node), .prefetch = PREFETCH, .batch_handler = run_batch,
                    .batch_size = BATCH, .batch_wait_ms = 2 * PATIENCE_MS),
        &error);
    assert_ok(subscriber, &error);
    await_lowering(subscriber);
    for (long number = PACK; number < PACK + BATCH; number += 2)
        publish_together(number, number + 1);
    expect_each_once(PACK + BATCH);
}
END_TEST

START_TEST(nothing_goes_back_to_a_queue_whose_length_limit_would_drop_it) {
    enum { SEVERAL_REVIEWS_MS = 350 };
    open_queue(_i, (warren_queue_options){.max_messages = 2});
    subscribe(node, run_when_released);
    for (long pack = 0; pack < PACKS; pack++) {
        publish_packs(pack * PACK, 1);
        await_length("q.jobs", 0);
    }
    subscribe(node, run);
    ck_assert(!tally_reaches(&handled, 1, SEVERAL_REVIEWS_MS));
    tally_add(&released);
    expect_each_once(JOBS);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("packed share");
    TCase *tests = test_case(suite, "share");
    tcase_add_loop_test(tests, a_stuck_worker_keeps_only_the_part_that_it_runs_and_recovers, 0,
                        RUNS);
    add_on_both_transports(tests, a_slow_worker_leaves_what_it_has_not_started_to_an_idle_one);
    add_on_both_transports(tests, a_slow_worker_returns_its_excess_while_the_queue_has_a_backlog);
    tcase_add_loop_test(tests, a_stopped_worker_gets_only_the_packs_that_it_needed, 0, RUNS);
    add_on_both_transports(tests,
                           a_lowered_prefetch_rises_for_plain_messages_and_still_bounds_them);
    add_on_both_transports(tests, a_batch_still_fills_when_the_packs_get_smaller);
    add_on_both_transports(tests, nothing_goes_back_to_a_queue_whose_length_limit_would_drop_it);
    return suite;
}
