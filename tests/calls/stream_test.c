/* Streaming replies, while nothing goes wrong. */
#include "core/clock.h"
#include "endpoints/rpc/client/call.h"
#include "tap.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <sys/resource.h>
#include <warren/security.h>

static const warren_call_stream_options defaults;
static warren_node *node;
static warren_process *worker, *caller;
static warren_rpc_client *client;

static void open_both(int transport, warren_request_handler *own) {
    node = rig_node(transport, NULL);
    worker = rig_process(node, "worker");
    caller = rig_process(node, "caller");
    open_tap(worker, own, false);
    client = rig_client(caller, "tap");
}

START_TEST(parts_come_in_order_whatever_the_window_and_side_by_side) {
    static const unsigned windows[] = {1, 2, 7, 0, 1000};
    enum { STREAMS = sizeof windows / sizeof *windows };
    open_both(_i, NULL);
    warren_answers *streams[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        streams[i] =
            start_stream(client, "count", 150, (warren_call_stream_options){.window = windows[i]});
    for (int i = STREAMS - 1; i >= 0; i--) {
        ck_assert_int_eq(read_to_end(streams[i], 1), 150);
        ck_assert_int_eq(error.kind, WARREN_OK);
    }
    client = rig_client(caller, warren_process_id(worker));
    ck_assert_int_eq(read_to_end(start_stream(client, "block", 100, defaults), 1), 100);
    ck_assert_int_eq(read_to_end(start_stream(client, "block", 0, defaults), 1), 0);
    ck_assert_int_eq(error.kind, WARREN_OK);
    warren_node_close(node);
}

START_TEST(the_handler_runs_no_further_ahead_than_the_window) {
    open_both(_i, NULL);
    warren_answers *answers =
        start_stream(client, "count", 100, (warren_call_stream_options){.window = 4});
    tally_await(&sent, 4);
    ck_assert(!tally_reaches(&sent, 5, GLANCE_MS));
    read_parts(answers, 1, 2);
    tally_await(&sent, 6);
    ck_assert(!tally_reaches(&sent, 7, GLANCE_MS));
    warren_answers_close(answers);
    tally_await(&stopped, 1);
    assert_error(&refusal, WARREN_CANCELLED, "request was cancelled");
    warren_node_close(node);
}

static struct tally heard;

static void add_part_to_tally(warren_message *part, void *tally) {
    tally_add(tally);
}

START_TEST(a_packed_client_streams_too) {
    enum { STREAMS = 20 };
    open_both(_i, NULL);
    client =
        warren_rpc_client_open(caller, "tap", &(warren_rpc_client_options){.packed = true}, &error);
    warren_answers *streams[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        streams[i] = start_stream(client, "count", 100, defaults);
    warren_future *ends[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        ends[i] = warren_answers_each(streams[i], add_part_to_tally, &heard, &error);
    assert_ok(warren_future_wait_all(ends, STREAMS, PATIENCE_MS, &error), &error);
    ck_assert_int_eq(tally_count(&heard), 100L * STREAMS);
    for (int i = 0; i < STREAMS; i++)
        warren_future_release(ends[i]);
    warren_node_close(node);
}

START_TEST(the_end_never_overtakes_the_parts_on_a_second_connection) {
    node = rig_node(_i, &(warren_node_options){.separate_publishing = true});
    open_tap(warren_basic(node), NULL, false);
    client = rig_client(warren_basic(node), "tap");
    for (int last = 1; last < 100; last += 7) {
        ck_assert_int_eq(read_to_end(start_stream(client, "count", last, defaults), 1), last);
        ck_assert_int_eq(error.kind, WARREN_OK);
    }
    warren_node_close(node);
}

static void end_by_choice(warren_request *request, void *state) {
    const bool has_sent =
        warren_reply_part(request, warren_message_from_json(json_integer(1)), 0, &refusal);
    tally_add(&began);
    if (warren_param_integer(request, "to") == 1)
        warren_reply_failure(request, 422, "dry", NULL, "the well is dry");
    else
        warren_reply_json(request, json_integer(has_sent ? 2 : 1));
}

START_TEST(a_result_or_a_failure_follows_the_parts) {
    open_both(_i, end_by_choice);
    ck_assert_int_eq(read_to_end(start_stream(client, "own", 2, defaults), 1), 2);
    ck_assert_int_eq(error.kind, WARREN_OK);
    warren_answers *answers = start_stream(client, "own", 1, defaults);
    ck_assert_int_eq(read_parts(answers, 1, 2), 1);
    error = (warren_error){0};
    read_to_end(answers, 2);
    assert_error(&error, WARREN_FAILED, "the well is dry");
    ck_assert_int_eq(error.code, 422);
    warren_node_close(node);
}

START_TEST(a_plain_operation_gives_one_answer_and_a_plain_call_gets_no_stream) {
    open_both(_i, end_by_choice);
    ck_assert_int_eq(read_to_end(start_stream(client, "plain", 2, defaults), 1), 1);
    assert_error(&refusal, WARREN_WRONG_STATE, "not declared with `streams`");
    ck_assert(!warren_call(client, "own", NULL, NULL, &error));
    assert_error(&error, WARREN_FAILED, "takes a streaming call");
    ck_assert_int_eq(error.code, 400);
    ck_assert_int_eq(tally_count(&began), 1);
    ck_assert(!warren_call_stream(client, "own", NULL,
                                  &(warren_call_stream_options){.window = 65536}, &error));
    assert_error(&error, WARREN_INVALID, "window is 65536");
    read_to_end(start_stream(rig_client(caller, "nobody"), "own", 1, defaults), 1);
    assert_error(&error, WARREN_NOT_FOUND, "no service");
    warren_node_close(node);
}

static void feed(warren_message *result, const warren_error *failure, void *request) {
    const int64_t last = warren_param_integer(request, "to");
    while (tally_count(&sent) < last && warren_request_has_room(request))
        ck_assert(warren_reply_part(
            request, warren_message_from_json(json_integer(tally_add(&sent))), 0, NULL));
    if (tally_count(&sent) == last) {
        warren_reply(request, NULL);
        return;
    }
    if (tally_count(&stopped) == 0) {
        ck_assert(!warren_reply_part(request, NULL, 0, &refusal));
        tally_add(&stopped);
    }
    warren_future *room = warren_request_room(request, NULL);
    ck_assert(warren_future_then(room, worker, feed, request, NULL));
    warren_future_release(room);
}

static void feed_from_callbacks(warren_request *request, void *state) {
    warren_request_defer(request);
    feed(NULL, NULL, request);
}

static void hear(warren_message *part, void *state) {
    ck_assert(warren_process_is_current(caller));
    ck_assert_int_eq(number_in(part), tally_add(&heard));
}

START_TEST(both_sides_can_work_from_callbacks_and_never_wait) {
    open_both(_i, feed_from_callbacks);
    warren_answers *answers = start_stream(client, "own", 500, defaults);
    tally_await(&stopped, 1);
    assert_error(&refusal, WARREN_FULL, "no room");
    warren_future *end = warren_answers_each(answers, hear, NULL, &error);
    assert_ok(warren_future_wait(end, PATIENCE_MS, &error), &error);
    ck_assert_int_eq(tally_count(&heard), 500);
    warren_future_release(end);
    warren_node_close(node);
}

static warren_future *reading;

static void hear_and_leave(warren_message *part, void *how) {
    if (tally_add(&heard) != 3)
        return;
    if (how == &reading)
        warren_future_cancel(reading);
    else if (how == &client)
        warren_rpc_client_close(client);
    else
        warren_process_close(caller);
}

static void read_and_leave(void *how) {
    reading = warren_answers_each(start_stream(client, "count", 100000, defaults), hear_and_leave,
                                  how, &error);
}

START_TEST(a_callback_may_cancel_its_stream_or_close_its_client_or_process) {
    void *const ways[] = {&reading, &client, &caller};
    open_both(_i, NULL);
    for (int i = 0; i < 3; i++) {
        heard = (struct tally){0};
        client = rig_client(caller, "tap");
        warren_process_post(caller, read_and_leave, ways[i], NULL);
        tally_await(&heard, 3);
        tally_await(&stopped, i + 1);
        ck_assert(!warren_future_wait(reading, PATIENCE_MS, &error));
        ck_assert_int_eq(error.kind, i == 0 ? WARREN_CANCELLED : WARREN_CLOSED);
        ck_assert(i > 0 || tally_count(&heard) == 3);
        warren_future_release(reading);
    }
    warren_node_close(node);
}

static bool refuse_part_3(const warren_envelope *envelope, void *state, warren_error *why) {
    return number_in(envelope->message) != 3 || warren_error_set(why, 401, NULL, "not three");
}

START_TEST(parts_are_signed_and_one_that_is_refused_ends_the_stream) {
    static const warren_signing_key keys[] = {{"k", "0123456789abcdef0123456789abcdef"}, {0}};
    open_both(_i, NULL);
    ck_assert(warren_sign_with(worker, keys, NULL, &error) &&
              warren_sign_with(caller, keys, NULL, &error));
    ck_assert_int_eq(read_to_end(start_stream(client, "count", 50, defaults), 1), 50);
    ck_assert_int_eq(error.kind, WARREN_OK);
    warren_intercept(caller, WARREN_INBOUND, refuse_part_3, NULL, &error);
    warren_answers *answers = start_stream(client, "count", 1000, defaults);
    ck_assert_int_eq(read_parts(answers, 1, 1000), 2);
    assert_error(&error, WARREN_FAILED, "not three");
    tally_await(&stopped, 1);
    warren_answers_close(answers);
    warren_node_close(node);
}

/* ---- Much data to a slow caller ---- */

enum { PART_SIZE = 256 << 10, WINDOW = 16, SMALL_PARTS = 48, GIB_PARTS = 4096 };

static EVP_MD_CTX *new_digest(void) {
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    ck_assert(EVP_DigestInit(digest, EVP_sha256()));
    return digest;
}

static unsigned char poured_sum[EVP_MAX_MD_SIZE];

static void pour(warren_request *request, void *state) {
    static uint32_t words[PART_SIZE / sizeof(uint32_t)];
    uint64_t seed = 1;
    EVP_MD_CTX *digest = new_digest();
    for (int64_t left = warren_param_integer(request, "to"); left; left--) {
        for (size_t i = 0; i < sizeof words / sizeof *words; i += 16)
            words[i] = test_random(&seed, UINT32_MAX);
        EVP_DigestUpdate(digest, words, sizeof words);
        ck_assert(warren_reply_part(request, warren_message_from_bytes(words, sizeof words, NULL),
                                    PATIENCE_MS, NULL));
        tally_add(&sent);
    }
    EVP_DigestFinal(digest, poured_sum, NULL);
    EVP_MD_CTX_free(digest);
    tally_add(&stopped);
    warren_reply(request, NULL);
}

static long peak_memory_mib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss >> 10;
}

/* Returns the deepest that it has seen the reply queue. */
static long drink(int transport, int parts) {
    open_both(transport, pour);
    const char *queue = reply_queue_declaration(client->replies)->queue + strlen(test_space()) + 1;
    warren_answers *answers =
        start_stream(client, "own", parts, (warren_call_stream_options){.window = WINDOW});
    EVP_MD_CTX *digest = new_digest();
    long read = 0;
    long deepest = 0;
    for (warren_message *part = NULL; (part = warren_answers_next(answers, &error));) {
        EVP_DigestUpdate(digest, warren_message_data(part), warren_message_size(part));
        warren_message_release(part);
        warren_sleep(4, NULL);
        ck_assert_int_le(tally_count(&sent), ++read + WINDOW);
        const long depth = read % 8 ? 0 : rig_queue_length(node, queue);
        deepest = depth > deepest ? depth : deepest;
    }
    ck_assert_msg(error.kind == WARREN_OK && read == parts, "%ld parts: %s", read, error.message);
    ck_assert_int_le(deepest, WINDOW);
    unsigned char sum[EVP_MAX_MD_SIZE] = {0};
    EVP_DigestFinal(digest, sum, NULL);
    EVP_MD_CTX_free(digest);
    tally_await(&stopped, 1);
    ck_assert_mem_eq(sum, poured_sum, sizeof sum);
    warren_answers_close(answers);
    warren_node_close(node);
    return deepest;
}

START_TEST(a_slow_caller_gets_every_byte_with_little_on_its_way) {
    drink(_i, SMALL_PARTS);
}

START_TEST(a_gibibyte_reaches_a_slow_caller_in_bounded_memory) {
    const instant start = clock_now();
    const long deepest = drink(ON_RABBITMQ, GIB_PARTS);
    printf("1 GiB in %.1f s; peak memory %ld MiB; deepest queue %ld\n",
           (double)(clock_now() - start) / NS_PER_SECOND, peak_memory_mib(), deepest);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* They keep what is freed. */
    ck_assert_int_lt(peak_memory_mib(), 128);
#endif
}

Suite *test_suite(void) {
    Suite *suite = suite_create("streaming");
    TCase *tests = test_case(suite, "streaming");
    add_on_both_transports(tests, parts_come_in_order_whatever_the_window_and_side_by_side);
    add_on_both_transports(tests, the_handler_runs_no_further_ahead_than_the_window);
    add_on_both_transports(tests, a_packed_client_streams_too);
    add_on_both_transports(tests, the_end_never_overtakes_the_parts_on_a_second_connection);
    add_on_both_transports(tests, a_result_or_a_failure_follows_the_parts);
    add_on_both_transports(tests,
                           a_plain_operation_gives_one_answer_and_a_plain_call_gets_no_stream);
    add_on_both_transports(tests, both_sides_can_work_from_callbacks_and_never_wait);
    add_on_both_transports(tests, a_callback_may_cancel_its_stream_or_close_its_client_or_process);
    add_on_both_transports(tests, parts_are_signed_and_one_that_is_refused_ends_the_stream);
    add_on_both_transports(tests, a_slow_caller_gets_every_byte_with_little_on_its_way);
    if (getenv("WARREN_TEST_LONG")) {
        TCase *long_tests = test_case(suite, "gibibyte");
        tcase_set_timeout(long_tests, 280);
        tcase_add_test(long_tests, a_gibibyte_reaches_a_slow_caller_in_bounded_memory);
    }
    return suite;
}
