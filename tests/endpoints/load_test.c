/* Many calls, many workers and many threads on one node. */
#include "desk.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    WORKERS = 3,
    SHARED_CALLS = 10000,
    MANY_CALLS = 100000,
    WINDOW = 1000,
    THREADS = 8,
    CALLS_EACH = 100,
    HANDFUL = 6
};

static atomic_int runs[MANY_CALLS], faults, inside;
static struct tally answered;
static pthread_t first_thread;
static long callbacks;

static void note_callback(void *unused) {
    faults += inside++ != 0;
    if (callbacks++ == 0)
        first_thread = pthread_self();
    faults += !pthread_equal(first_thread, pthread_self());
    inside--;
}

static void count_run(warren_request *request, void *share) {
    if (warren_process_is_current(caller))
        note_callback(NULL);
    runs[json_integer_value(warren_request_json(request))]++;
    ++*(long *)share;
    echo(request, NULL);
}

static void check_answer(warren_message *result, const warren_error *failure, void *number) {
    note_callback(NULL);
    faults += failure || json_integer_value(warren_message_json(result, NULL)) != (intptr_t)number;
    tally_add(&answered);
}

/* The first worker shares its process with the client and a timer. */
static warren_node_stats call_workers(int transport, int workers, intptr_t count) {
    static const warren_operation operations[] = {{.name = "count", .handler = count_run}, {0}};
    long shares[WORKERS] = {0};
    node = rig_node(transport, NULL);
    caller = rig_process(node, "caller");
    for (int i = 0; i < workers; i++)
        rig_server(i ? rig_process(node, "worker") : caller, "counter", operations, &shares[i]);
    client = rig_client(caller, "counter");
    assert_ok(warren_timer_open(caller, 0, 1, note_callback, NULL, &error), &error);
    for (intptr_t i = 0; i < count; i++) {
        if (i % WINDOW == 0)
            tally_await(&answered, i - WINDOW);
        faults += !warren_call_async(client, "count", warren_message_from_json(json_integer(i)),
                                     NULL, check_answer, (void *)i, NULL);
    }
    tally_await(&answered, count);
    const warren_node_stats stats = warren_node_get_stats(node);
    warren_node_close(node);
    for (intptr_t i = 0; i < count; i++)
        faults += runs[i] != 1;
    ck_assert_int_eq(faults, 0);
    ck_assert_int_eq(tally_count(&answered), count);
    for (int i = 0; i < workers; i++)
        ck_assert_int_gt(shares[i], 0);
    return stats;
}

START_TEST(three_workers_share_calls_and_callbacks_keep_to_one_thread) {
    call_workers(_i, WORKERS, SHARED_CALLS);
}

START_TEST(many_calls_use_one_connection_and_a_handful_of_channels) {
    const warren_node_stats stats = call_workers(_i, 1, MANY_CALLS);
    ck_assert_uint_eq(stats.connections, 1);
    /* Finding out that a queue is a quorum queue closes a channel. */
    ck_assert_uint_le(stats.channels_opened, HANDFUL + test_defaults_to_quorum(_i));
}

static void call_own_numbers(int index, void *unused) {
    for (int number = index * CALLS_EACH; number < (index + 1) * CALLS_EACH; number++) {
        json_t *result = warren_call_json(client, "echo", json_integer(number), NULL, NULL);
        faults += !result || json_integer_value(result) != number;
        json_decref(result);
    }
}

START_TEST(eight_threads_get_their_own_replies) {
    open_desk(rig_node(_i, NULL), NULL);
    run_on_threads(THREADS, call_own_numbers, NULL);
    ck_assert_int_eq(faults, 0);
    warren_node_close(node);
}

static void block(warren_request *request, void *state) {
    nanosleep(&(struct timespec){.tv_sec = 3, .tv_nsec = 500000000}, NULL);
    echo(request, state);
}

START_TEST(a_handler_that_blocks_for_three_heartbeat_timeouts_keeps_its_connection) {
    const char *own = test_url(ON_RABBITMQ);
    char url[WARREN_ERROR_MESSAGE_SIZE];
    snprintf(url, sizeof url, "%s%cheartbeat=1", own, strchr(own, '?') ? '&' : '?');
    open_desk(rig_node_at(url, NULL), block);
    ck_assert_str_eq(ask("own", "slow"), "slow");
    ck_assert_uint_eq(warren_node_get_stats(node).connections, 1);
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("load");
    TCase *tests = test_case(suite, "load");
    add_on_both_transports(tests, three_workers_share_calls_and_callbacks_keep_to_one_thread);
    add_on_both_transports(tests, many_calls_use_one_connection_and_a_handful_of_channels);
    add_on_both_transports(tests, eight_threads_get_their_own_replies);
    tcase_add_test(tests, a_handler_that_blocks_for_three_heartbeat_timeouts_keeps_its_connection);
    return suite;
}
