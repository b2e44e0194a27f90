/* Streaming replies when time runs out, or one side goes. */
#include "core/headers.h"
#include "core/message.h"
#include "support/proxy.h"
#include "tap.h"

#include <stdio.h>

enum { ENDLESS = 1000000 };

static const warren_call_stream_options narrow = {.window = 4};
static warren_request *held;

/* Sends one part, and leaves the rest to the test. */
static void stall(warren_request *request, void *state) {
    warren_request_defer(request);
    warren_reply_part(request, warren_message_from_json(json_integer(1)), 0, NULL);
    held = request;
    tally_add(&began);
}

/* A short timeout may pass before the first part, so this gives it longer until that has come. */
static warren_answers *start_hasty(warren_rpc_client *client, const char *operation, bool in_all,
                                   unsigned *timeout_ms) {
    for (*timeout_ms = 250;; *timeout_ms *= 2) {
        ck_assert_uint_lt(*timeout_ms, PATIENCE_MS);
        warren_conversation *conversation = warren_conversation_new(
            &(warren_conversation_options){.timeout_ms = in_all ? *timeout_ms : 0}, &error);
        warren_answers *answers =
            start_stream(client, operation, ENDLESS,
                         (warren_call_stream_options){in_all ? 0 : *timeout_ms, 1, conversation});
        warren_conversation_release(conversation);
        if (read_parts(answers, 1, 1) == 1)
            return answers;
        warren_answers_close(answers);
    }
}

static void await_cancellation(warren_request *request, void *state) {
    warren_reply_part(request, warren_message_from_json(json_integer(1)), 0, NULL);
    ck_assert_int_eq(warren_conversation_remaining_ms(warren_request_conversation(request)), -1);
    warren_future *cancellation = warren_request_cancellation(request, NULL);
    ck_assert(warren_future_wait(cancellation, PATIENCE_MS, NULL));
    warren_future_release(cancellation);
    tally_add(&stopped);
}

START_TEST(a_silent_worker_times_out_and_is_told) {
    warren_node *node = rig_node(_i, NULL);
    open_tap(warren_basic(node), await_cancellation, false);
    unsigned timeout_ms = 0;
    read_to_end(start_hasty(rig_client(warren_basic(node), "tap"), "own", false, &timeout_ms), 2);
    assert_error(&error, WARREN_TIMEOUT, "tap.own, after part 1: no other came");
    tally_await(&stopped, 1);
    warren_node_close(node);
}

START_TEST(a_slow_reader_outlasts_the_timeout_but_not_its_conversation) {
    warren_node *node = rig_node(_i, NULL);
    warren_rpc_client *client = rig_client(warren_basic(node), "tap");
    open_tap(warren_basic(node), NULL, true);
    /* With one part and a window of one, all has arrived or is held back by credit. */
    warren_answers *answers = NULL;
    for (unsigned timeout_ms = 200; !answers; timeout_ms *= 2) {
        ck_assert_uint_lt(timeout_ms, PATIENCE_MS);
        answers = start_stream(client, "count", 2, (warren_call_stream_options){timeout_ms, 1});
        warren_sleep(2 * timeout_ms, NULL);
        if (read_to_end(answers, 1) != 2 || error.kind != WARREN_OK)
            answers = NULL;
    }
    unsigned timeout_ms = 0;
    answers = start_hasty(client, "count", true, &timeout_ms);
    read_to_end(answers, 2);
    assert_error(&error, WARREN_TIMEOUT, "the conversation's deadline has passed");
    warren_node_close(node);
}

START_TEST(the_caller_learns_that_the_only_worker_is_gone) {
    warren_node *node = rig_node(_i, NULL);
    warren_node *doomed = rig_node(_i, &(warren_node_options){.close_timeout_ms = 100});
    open_tap(warren_basic(doomed), stall, false);
    warren_answers *answers =
        start_stream(rig_client(warren_basic(node), "tap"), "own", 0,
                     (warren_call_stream_options){.timeout_ms = 10 * PATIENCE_MS});
    ck_assert_int_eq(read_parts(answers, 1, 1), 1);
    tally_await(&began, 1);
    warren_node_close(doomed);
    ck_assert_int_eq(read_to_end(answers, 2), 1);
    assert_error(&error, WARREN_FAILED, "after part 1: the worker is gone");
    ck_assert(error.retryable);
    ck_assert(!warren_reply_part(held, NULL, PATIENCE_MS, &error));
    assert_error(&error, WARREN_CANCELLED, "");
    ck_assert(!warren_reply(held, NULL));
    warren_node_close(node);
}

START_TEST(a_worker_that_ends_its_stream_and_leaves_is_not_taken_for_dead) {
    warren_node *node = rig_node(_i, NULL);
    warren_node *brief = rig_node(_i, NULL);
    open_tap(warren_basic(brief), NULL, false);
    warren_answers *answers =
        start_stream(rig_client(warren_basic(node), "tap"), "count", 4, narrow);
    tally_await(&sent, 4);
    warren_node_close(brief);
    ck_assert_int_eq(read_to_end(answers, 1), 4);
    ck_assert_int_eq(error.kind, WARREN_OK);
    warren_node_close(node);
}

START_TEST(a_second_run_of_the_request_is_never_mixed_in) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *node = rig_node(ON_RABBITMQ, NULL);
    warren_node *doomed = rig_node_at(proxy_url(proxy), NULL);
    open_tap(warren_basic(doomed), NULL, false);
    warren_answers *answers = start_stream(rig_client(warren_basic(node), "tap"),
                                           _i ? "block" : "count", ENDLESS, narrow);
    read_parts(answers, 1, 10);
    open_tap(warren_basic(node), NULL, true);
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
    tally_await(&began, 2);
    ck_assert_int_le(read_to_end(answers, 11), 14);
    assert_error(&error, WARREN_FAILED, "the worker is gone");
    tally_await(&stopped, 2);
    assert_error(&refusal, WARREN_CANCELLED, "channel to the broker was lost");
    warren_node_close(doomed);
    warren_node_close(node);
    proxy_close(proxy);
}

START_TEST(a_stream_outlasts_the_callers_connection_without_gaps_or_duplicates) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    warren_node *node = rig_node(ON_RABBITMQ, NULL);
    warren_node *shaky = rig_node_at(proxy_url(proxy), NULL);
    open_tap(warren_basic(node), NULL, false);
    warren_answers *answers =
        start_stream(rig_client(warren_basic(shaky), "tap"), "count", 200, narrow);
    /* Credit has been confirmed by now, so the request has too, and will not be sent again. */
    read_parts(answers, 1, 50);
    proxy_cut(proxy);
    ck_assert_int_eq(read_to_end(answers, 51), 200);
    ck_assert_int_eq(error.kind, WARREN_OK);
    warren_node_close(shaky);
    warren_node_close(node);
    proxy_close(proxy);
}

START_TEST(closing_the_server_frees_a_handler_that_waits_for_credit) {
    warren_node *node = rig_node(_i / 2, NULL);
    warren_node *doomed = rig_node(_i / 2, &(warren_node_options){.close_timeout_ms = 200});
    warren_rpc_server *server = open_tap(rig_process(doomed, "worker"), NULL, false);
    warren_answers *answers = start_stream(rig_client(warren_basic(node), "tap"),
                                           _i % 2 ? "block" : "count", ENDLESS, narrow);
    tally_await(&sent, 4);
    warren_rpc_server_close(server);
    tally_await(&stopped, 1);
    ck_assert_int_eq(refusal.kind, WARREN_CANCELLED);
    ck_assert_int_le(read_to_end(answers, 1), 4);
    assert_error(&error, WARREN_FAILED, "the worker is gone");
    warren_node_close(doomed);
    warren_node_close(node);
}

/* An exchange of another type in its place keeps the worker off SPACE.control. */
START_TEST(no_part_leaves_before_the_worker_can_hear_of_credit) {
    warren_node *node = rig_node(_i, NULL);
    char name[WARREN_NAME_MAX];
    snprintf(name, sizeof name, "%s.control", test_space());
    warren_exchange *usurper = warren_exchange_open(node, WARREN_TOPIC_SPACE, name, &error);
    assert_ok(warren_exchange_declare(usurper, &error), &error);
    open_tap(warren_basic(node), NULL, false);
    warren_answers *answers =
        start_stream(rig_client(warren_basic(node), "tap"), "count", 20, narrow);
    tally_await(&began, 1);
    warren_sleep(GLANCE_MS, NULL);
    ck_assert_int_eq(tally_count(&sent), 0);
    assert_ok(warren_exchange_delete(usurper, &error), &error);
    ck_assert_int_eq(read_to_end(answers, 1), 20);
    ck_assert_int_eq(error.kind, WARREN_OK);
    warren_node_close(node);
}

/* Only a reply that closed the connection is a reason to refuse such a request. */
START_TEST(a_request_with_a_direct_address_is_streamed_after_a_hand_back) {
    warren_node *node = rig_node(ON_MEMORY, NULL);
    warren_process *worker = rig_idle_process(node, "worker");
    warren_listener *listener = warren_rpc_server_listener(open_tap(worker, NULL, true));
    warren_message *request = warren_message_from_json(json_pack("{s:i}", "to", 1));
    message_set_text(request, PROPERTY_TYPE, "count");
    message_set_text(request, PROPERTY_REPLY_TO,
                     "amq.rabbitmq.reply-to.g1hkAAtyZXBseUAxMjM0NQAAAGQAAAAAAAAAAQ==.a2V5");
    warren_message_set_header_integer(request, HEADER_PART_CREDIT, 1);
    const warren_publisher_options options = {
        .queue = warren_queue_open(node, WARREN_SERVICE_QUEUE, "tap", NULL, &error)};
    warren_publisher *publisher = warren_publisher_open(warren_basic(node), NULL, &options, &error);
    warren_publish(publisher, NULL, request, NULL, &error);
    assert_ok(warren_publisher_flush(publisher, &error), &error);
    warren_listener_pause(listener);
    assert_eventually(rig_queue_length(node, "rpc.tap") == 1);
    warren_listener_resume(listener);
    assert_ok(warren_process_start(worker, &error), &error);
    tally_await(&sent, 1);
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("broken streams");
    TCase *tests = test_case(suite, "broken streams");
    add_on_both_transports(tests, a_silent_worker_times_out_and_is_told);
    add_on_both_transports(tests, a_slow_reader_outlasts_the_timeout_but_not_its_conversation);
    add_on_both_transports(tests, the_caller_learns_that_the_only_worker_is_gone);
    add_on_both_transports(tests, a_worker_that_ends_its_stream_and_leaves_is_not_taken_for_dead);
    add_on_both_transports(tests, no_part_leaves_before_the_worker_can_hear_of_credit);
    tcase_add_loop_test(tests, a_second_run_of_the_request_is_never_mixed_in, 0, 2);
    tcase_add_test(tests, a_stream_outlasts_the_callers_connection_without_gaps_or_duplicates);
    tcase_add_loop_test(tests, closing_the_server_frees_a_handler_that_waits_for_credit, 0,
                        2 * TRANSPORT_COUNT);
    tcase_add_test(tests, a_request_with_a_direct_address_is_streamed_after_a_hand_back);
    return suite;
}
