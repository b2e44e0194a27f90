/* Sending an idempotent call again. */
#include "../endpoints/desk.h"
#include "core/clock.h"
#include "core/text.h"

enum { MOST_ATTEMPTS = 8, SILENCE = -1 };

/* What each attempt is answered with: a failure's code, silence, or for 0 a result. */
static int script[MOST_ATTEMPTS];
static struct attempt {
    char id[NAME_SIZE];
    int64_t deadline;
    instant at;
    warren_request *request; /* If it met silence. */
} attempts[MOST_ATTEMPTS];
static struct tally attempted;

static void follow_script(warren_request *request, void *state) {
    const long index = tally_count(&attempted);
    const warren_message *message = warren_request_message(request);
    struct attempt *attempt = &attempts[index];
    text_format(attempt->id, NAME_SIZE, "%s",
                warren_message_id(message) ? warren_message_id(message) : "");
    warren_message_header_integer(message, "reply-by", &attempt->deadline);
    attempt->at = clock_now();
    attempt->request = request;
    if (script[index] == SILENCE)
        warren_request_defer(request);
    tally_add(&attempted);
    if (script[index] > 0)
        warren_reply_failure(request, script[index], NULL, NULL, "attempt %ld", index + 1);
    else if (script[index] == 0)
        warren_reply(request, NULL);
}

static bool succeeds(warren_call_options options) {
    warren_message *result = warren_call(client, "own", NULL, &options, &error);
    warren_message_release(result);
    return result != NULL;
}

START_TEST(retryable_failures_are_tried_again_with_one_id_one_deadline_and_growing_pauses) {
    memcpy(script, (int[]){503, 429}, 2 * sizeof(int));
    open_desk(rig_node(_i, NULL), follow_script);
    assert_ok(succeeds((warren_call_options){.idempotent = true, .retry_delay_ms = 40}), &error);
    ck_assert_int_eq(tally_count(&attempted), 3);
    ck_assert_str_ne(attempts[0].id, "");
    for (int i = 1; i < 3; i++) {
        ck_assert_str_eq(attempts[i].id, attempts[0].id);
        ck_assert_int_eq(attempts[i].deadline, attempts[0].deadline);
        ck_assert_int_ge((attempts[i].at - attempts[i - 1].at) / NS_PER_MS, 20L * i);
    }
    assert_ok(succeeds((warren_call_options){.idempotent = true}), &error);
    ck_assert_str_ne(attempts[3].id, attempts[0].id);
    warren_node_close(node);
}

START_TEST(the_caller_gets_the_failure_that_ends_the_attempts) {
    static const struct {
        warren_call_options options;
        const char *last;
    } cases[] = {
        {{0}, "attempt 1"},
        {{.idempotent = true, .attempts = 2, .retry_delay_ms = 1}, "attempt 3"},
        {{.idempotent = true, .retry_delay_ms = 4 * PATIENCE_MS},
         "attempt 4"}, /* No time is left. */
        {{.idempotent = true, .retry_delay_ms = 1}, "attempt 6"},
    };
    memcpy(script, (int[]){503, 503, 503, 503, 503, 500}, 6 * sizeof(int));
    open_desk(rig_node(_i, NULL), follow_script);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ck_assert(!succeeds(cases[i].options));
        assert_error(&error, WARREN_FAILED, cases[i].last);
    }
    ck_assert_str_eq(attempts[0].id, "");
    warren_node_close(node);
}

START_TEST(silence_is_tried_again_and_a_late_reply_to_any_attempt_counts) {
    memcpy(script, (int[]){SILENCE, SILENCE}, 2 * sizeof(int));
    open_desk(rig_node(_i, NULL), follow_script);
    warren_message *arguments = warren_message_from_text("");
    warren_message_set_id(arguments, "order-7");
    struct outcome outcome = {0};
    const warren_call_options options = {
        .idempotent = true, .attempts = 2, .attempt_timeout_ms = 10, .retry_delay_ms = 1};
    warren_call_async(client, "own", arguments, &options, record_outcome, &outcome, &error);
    tally_await(&attempted, 2);
    ck_assert(!tally_reaches(&attempted, 3, GLANCE_MS));
    ck_assert_str_eq(attempts[1].id, "order-7");
    warren_reply(attempts[0].request, warren_message_from_text("first"));
    warren_reply(attempts[1].request, warren_message_from_text("second"));
    tally_await(&outcome.done, 1);
    ck_assert_str_eq(outcome.body, "first");
    warren_node_close(node);
}

START_TEST(endless_silence_ends_at_the_one_deadline) {
    open_desk(rig_node(_i, NULL), NULL);
    warren_rpc_server_close(server);
    ck_assert(!succeeds((warren_call_options){
        .timeout_ms = 200, .idempotent = true, .attempts = 1000, .attempt_timeout_ms = 20}));
    ck_assert(error.kind == WARREN_TIMEOUT);
    warren_node_close(node);
}

START_TEST(closing_during_a_pause_ends_the_call) {
    script[0] = 503;
    open_desk(rig_node(_i, NULL), follow_script);
    const warren_call_options options = {
        .timeout_ms = 10 * PATIENCE_MS, .idempotent = true, .retry_delay_ms = 4 * PATIENCE_MS};
    warren_future *future = warren_call_future(client, "own", NULL, &options, &error);
    ask("echo", ""); /* Its reply comes after the failure. */
    warren_node_close(node);
    ck_assert(!warren_future_wait(future, 0, &error));
    assert_error(&error, WARREN_CLOSED, "closed");
    warren_future_release(future);
}

START_TEST(only_an_idempotent_call_to_a_known_service_is_retried) {
    open_desk(rig_node(_i, NULL), NULL);
    ck_assert(!succeeds((warren_call_options){.attempts = 2}));
    assert_error(&error, WARREN_INVALID, "idempotent");
    client = rig_client(caller, "nobody");
    ck_assert(!succeeds((warren_call_options){.idempotent = true, .attempts = 1000}));
    assert_error(&error, WARREN_NOT_FOUND, "no service \"nobody\"");
    warren_node_close(node);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("retrying calls");
    TCase *tests = test_case(suite, "retrying calls");
    add_on_both_transports(
        tests, retryable_failures_are_tried_again_with_one_id_one_deadline_and_growing_pauses);
    add_on_both_transports(tests, the_caller_gets_the_failure_that_ends_the_attempts);
    add_on_both_transports(tests, silence_is_tried_again_and_a_late_reply_to_any_attempt_counts);
    add_on_both_transports(tests, endless_silence_ends_at_the_one_deadline);
    add_on_both_transports(tests, closing_during_a_pause_ends_the_call);
    add_on_both_transports(tests, only_an_idempotent_call_to_a_known_service_is_retried);
    return suite;
}
