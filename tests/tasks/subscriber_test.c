/* Subscribers whose handlers run as tasks. */
#include "receive/jobs.h"

enum { FOREVER_MS = 10 * PATIENCE_MS, SHORT_CLOSE_MS = 500, LARGE_STACK = 2 << 20 };

static warren_future *signal_to_go;
static struct tally entered;
static struct tally returned;

static void open_test(int on) {
    open_jobs(on, NULL);
    signal_to_go = warren_future_new(NULL);
}

static void close_test(void) {
    close_jobs();
    warren_future_release(signal_to_go);
}

static bool await_signal(warren_delivery *delivery) {
    tally_add(&entered);
    const bool has_signal = warren_future_wait(signal_to_go, FOREVER_MS, NULL);
    ck_assert_ptr_eq(warren_conversation_current(), warren_delivery_conversation(delivery));
    return has_signal;
}

static void wait_and_return(warren_delivery *delivery, void *state) {
    await_signal(delivery);
    tally_add(&returned);
}

START_TEST(as_many_handlers_as_the_prefetch_wait_while_their_thread_stays_free) {
    worker_close_timeout_ms = PATIENCE_MS;
    const bool is_ordered = _i >= TRANSPORT_COUNT;
    open_test(_i % TRANSPORT_COUNT);
    struct test_worker *worker = open_worker(
        wait_and_return, (warren_subscriber_options){
                             .as_task = true, .prefetch = 3, .dispatch.ordered = is_ordered});
    publish_script("1 2 3 4 5");
    tally_await(&entered, 3);
    rig_catch_up(worker->process);
    ck_assert(!tally_reaches(&entered, 4, GLANCE_MS));
    warren_future_resolve(signal_to_go, NULL);
    tally_await(&returned, 5);
    close_worker(worker); /* That returns whatever was not acknowledged. */
    ck_assert_int_eq(rig_queue_length(node, "q.jobs"), 0);
}

START_TEST(handlers_of_a_lost_connection_count_against_the_prefetch) {
    open_test(_i);
    const struct test_worker *worker =
        open_worker(wait_and_return, (warren_subscriber_options){.as_task = true, .prefetch = 2});
    publish_script("1 2");
    tally_await(&entered, 2);
    cut(worker);
    await_length("q.jobs", 0);
    ck_assert(!tally_reaches(&entered, 3, GLANCE_MS));
    warren_future_resolve(signal_to_go, NULL);
    tally_await(&returned, 4);
}

static void acknowledge_and_wait(warren_delivery *delivery, void *state) {
    warren_ack(delivery);
    wait_and_return(delivery, state);
}

START_TEST(a_handler_that_has_acknowledged_still_counts_against_the_prefetch) {
    open_test(ON_MEMORY);
    open_worker(acknowledge_and_wait, (warren_subscriber_options){.as_task = true, .prefetch = 2});
    publish_script("1 2 3 4 5");
    tally_await(&entered, 2);
    ck_assert(!tally_reaches(&entered, 3, GLANCE_MS));
    warren_future_resolve(signal_to_go, NULL);
    tally_await(&returned, 5);
}

START_TEST(a_retained_streams_packet_is_rejected_if_its_pool_worker_closes) {
    open_test(ON_MEMORY);
    warren_node *own =
        rig_node(ON_MEMORY, &(warren_node_options){.close_timeout_ms = SHORT_CLOSE_MS});
    warren_process *const pool[] = {rig_process(own, "first"), rig_process(own, "second"), NULL};
    const warren_stream_subscriber_options options = {
        .from = WARREN_FROM_FIRST, .subscriber = {.as_task = true, .dispatch.workers = pool}};
    assert_ok(warren_stream_subscriber_open(rig_process(own, "reader"), "ticks", wait_and_return,
                                            &options, &error),
              &error);
    warren_publisher *ticks =
        warren_stream_publisher_open(warren_basic(node), "ticks", NULL, &error);
    assert_ok(warren_stream_send(ticks, NULL, NULL, &error) &&
                  warren_stream_send(ticks, NULL, NULL, &error),
              &error);
    tally_await(&entered, 2);
    warren_process_close(pool[0]);
    assert_eventually(rig_logged("read it again from offset") == 1);
    warren_future_resolve(signal_to_go, NULL);
    warren_node_close(own);
}

static void note_around_a_wait(warren_delivery *delivery, void *state) {
    note_delivery(delivery, state);
    warren_sleep(1, NULL);
    note_delivery(delivery, state);
}

START_TEST(an_ordered_subscriber_with_a_prefetch_of_one_finishes_each_message_first) {
    open_test(_i);
    open_worker(note_around_a_wait, (warren_subscriber_options){
                                        .as_task = true, .prefetch = 1, .dispatch.ordered = true});
    publish_script("3 2 1");
    assert_journal("1 1 2 2 3 3");
}

static void settle_after_a_wait(warren_delivery *delivery, void *state) {
    warren_sleep(1, NULL);
    const long number = number_of(warren_delivery_message(delivery));
    if (number == 1)
        keep(delivery, state);
    else if (number == 2)
        warren_reject(delivery, "no good");
    else if (warren_delivery_attempt(delivery) == 1)
        warren_retry(delivery, "not yet");
    else
        note_delivery(delivery, state);
}

START_TEST(a_handler_may_defer_reject_or_retry_after_a_wait) {
    open_test(_i);
    open_worker(settle_after_a_wait,
                (warren_subscriber_options){.as_task = true, .retry.delay_ms = 1});
    publish_script("1 2 3");
    assert_journal("3");
    expect_dead_letters("2", "no good");
    ck_assert(warren_ack(kept[0]));
}

static atomic_bool was_ack_accepted; /* In the latest round. */

static void settle_when_cancelled(warren_delivery *delivery, void *state) {
    ck_assert(!await_signal(delivery));
    const long number = number_of(warren_delivery_message(delivery));
    if (number == 2)
        ck_assert(!warren_retry(delivery, "cancelled"));
    else if (number == 3)
        ck_assert(!warren_reject(delivery, "cancelled"));
    else if (number == 4)
        was_ack_accepted = warren_ack(delivery);
    tally_add(&returned);
}

enum closed { THE_SUBSCRIBER, ITS_NODE, ITS_POOL_WORKER, CLOSED_COUNT };

/* Returns how many of four messages went back. Each round has a queue of its own. */
static long close_under_handlers(enum closed closed, long round) {
    char queue[NAME_SIZE];
    text_format(queue, sizeof queue, "q.jobs%ld", round);
    warren_node *closing =
        rig_node(transport, &(warren_node_options){.close_timeout_ms = (unsigned)SHORT_CLOSE_MS
                                                                       << (round - 1)});
    warren_process *const pool[] = {rig_process(closing, "pool"), NULL};
    const warren_subscriber_options options = {
        .queue_name = queue + strlen("q."),
        .as_task = true,
        .retry = {.attempts = 1, .dead_letters = "jobs"},
        .dispatch.workers = closed == ITS_POOL_WORKER ? pool : NULL,
    };
    warren_subscriber *subscriber = warren_subscriber_open(rig_process(closing, "worker"), "job",
                                                           settle_when_cancelled, &options, &error);
    assert_ok(subscriber, &error);
    publish_script("1 2 3 4");
    tally_await(&entered, 4 * round);
    if (closed == THE_SUBSCRIBER)
        warren_subscriber_close(subscriber);
    else if (closed == ITS_POOL_WORKER)
        warren_process_close(pool[0]);
    warren_node_close(closing);
    tally_await(&returned, 4 * round);
    assert_eventually(rig_queue_length(node, queue) >= 3);
    return rig_queue_length(node, queue);
}

/* Cancelled handlers get a small share of the close timeout. On a busy machine the acknowledgement
 * may miss that, so the timeout is doubled until it does not. */
START_TEST(a_close_requeues_what_cancelled_handlers_do_not_acknowledge) {
    const enum closed closed = (enum closed)_i;
    open_test(closed == THE_SUBSCRIBER ? ON_MEMORY : ON_RABBITMQ);
    for (long round = 1; close_under_handlers(closed, round) != 3; round++)
        ck_assert_int_lt(round, MOST_ROUNDS);
    ck_assert(was_ack_accepted);
    ck_assert_int_eq(rig_queue_length(node, "dead.jobs"), -1);
}

static void acknowledge_and_go_on(warren_delivery *delivery, void *state) {
    warren_ack(delivery);
    tally_add(&entered);
    ck_assert(warren_sleep(GLANCE_MS, NULL));
    tally_add(&returned);
}

START_TEST(a_close_waits_for_a_handler_that_goes_on_after_its_verdict) {
    worker_close_timeout_ms = PATIENCE_MS;
    open_test(ON_MEMORY);
    const struct test_worker *worker =
        open_worker(acknowledge_and_go_on, (warren_subscriber_options){.as_task = true});
    publish_script("1");
    tally_await(&entered, 1);
    warren_subscriber_close(worker->subscriber);
    ck_assert_int_eq(tally_count(&returned), 1);
}

static void close_on_the_second(warren_delivery *delivery, void *state) {
    const struct test_worker *worker = state;
    if (number_of(warren_delivery_message(delivery)) == 1) {
        wait_and_return(delivery, state);
        return;
    }
    warren_subscriber_close(worker->subscriber);
    ck_assert_int_eq(tally_count(&returned), 1);
    ck_assert(warren_ack(delivery));
    tally_add(&returned);
}

START_TEST(a_handler_may_close_its_subscriber_and_the_others_have_ended_by_then) {
    open_test(_i);
    open_worker(close_on_the_second, (warren_subscriber_options){.as_task = true});
    publish_script("1 2");
    tally_await(&returned, 2);
    open_worker(note_delivery, (warren_subscriber_options){0});
    assert_journal("1");
}

static void use_a_large_stack(warren_delivery *delivery, void *state) {
    volatile unsigned char block[LARGE_STACK / 2];
    for (size_t i = sizeof block; i > 0; i--)
        block[i - 1] = 1;
    ck_assert(warren_sleep(block[0], NULL));
    note(warren_event_type(delivery));
}

START_TEST(an_event_handler_gets_the_stack_that_it_asks_for) {
    open_test(ON_MEMORY);
    const warren_subscriber_options options = {.as_task = true, .stack_size = LARGE_STACK};
    warren_process *basic = warren_basic(node);
    assert_ok(warren_event_subscriber_open(basic, NULL, use_a_large_stack, &options, &error),
              &error);
    warren_publisher *events = warren_event_publisher_open(basic, NULL, &error);
    assert_ok(warren_emit_json(events, "deep", json_null(), NULL, &error), &error);
    assert_journal("deep");
}

START_TEST(options_that_cannot_work_are_refused) {
    static const struct {
        warren_subscriber_options options;
        warren_delivery_handler *handler;
        const char *words;
    } cases[] = {
        {{.as_task = true}, NULL, "as_task needs a handler"},
        {{.stack_size = LARGE_STACK}, keep, "stack_size needs as_task"},
        {{.as_task = true, .stack_size = 1}, keep, "stack_size is 1 bytes"},
        {{.as_task = true, .prefetch = 30000}, keep, "with as_task, prefetch"},
        {{.as_task = true, .transactional = true}, keep, "transactional cannot go with as_task"},
    };
    open_test(ON_MEMORY);
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        ck_assert_ptr_null(warren_subscriber_open(warren_basic(node), "job", cases[i].handler,
                                                  &cases[i].options, &error));
        assert_error(&error, WARREN_INVALID, cases[i].words);
    }
}

Suite *test_suite(void) {
    Suite *suite = suite_create("subscriber");
    TCase *tests = test_case(suite, "subscriber");
    tcase_add_checked_fixture(tests, NULL, close_test);
    tcase_add_loop_test(tests, as_many_handlers_as_the_prefetch_wait_while_their_thread_stays_free,
                        0, 2 * TRANSPORT_COUNT);
    add_on_both_transports(tests, handlers_of_a_lost_connection_count_against_the_prefetch);
    add_on_both_transports(
        tests, an_ordered_subscriber_with_a_prefetch_of_one_finishes_each_message_first);
    add_on_both_transports(tests, a_handler_may_defer_reject_or_retry_after_a_wait);
    tcase_add_loop_test(tests, a_close_requeues_what_cancelled_handlers_do_not_acknowledge, 0,
                        CLOSED_COUNT);
    tcase_add_test(tests, a_close_waits_for_a_handler_that_goes_on_after_its_verdict);
    add_on_both_transports(tests,
                           a_handler_may_close_its_subscriber_and_the_others_have_ended_by_then);
    tcase_add_test(tests, a_handler_that_has_acknowledged_still_counts_against_the_prefetch);
    tcase_add_test(tests, a_retained_streams_packet_is_rejected_if_its_pool_worker_closes);
    tcase_add_test(tests, an_event_handler_gets_the_stack_that_it_asks_for);
    tcase_add_test(tests, options_that_cannot_work_are_refused);
    return suite;
}
