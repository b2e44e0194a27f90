/* How the steps of an instance run, fail and are undone. */
#include "core/container.h"
#include "database/workflow_workers.h"

#include <string.h>

static warren_error error;

static bool add_one(const warren_step_context *context, void *state, warren_error *failure) {
    json_t *count = json_object_get(context->data, "count");
    json_integer_set(count, json_integer_value(count) + 1);
    return record_step(context, state, failure);
}

START_TEST(steps_run_in_order_and_pass_their_data_on) {
    static const char id[] = "ordre nr. 7/Åse's \"x\"; --";
    static const char data[] =
        "{\"count\":0,\"big\":123456789012345678901234567890,\"z\":\"\\u0000\"}";
    open_all(_i, (warren_step[]){{"a", add_one}, {"empty"}, {"b", add_one}, {0}});
    warren_message *message = warren_message_from_text(data);
    start_with(id, json_deep_copy(warren_message_json(message, NULL)));
    warren_message_release(message);
    await_end(id, WARREN_WORKFLOW_COMPLETED, "a b");
    assert_data("{\"count\":2,\"big\":123456789012345678901234567890,\"z\":\"\\u0000\"}");
    ck_assert(!status->step && !status->failed_step && !status->failure && !status->last_error);
    ck_assert(status->started_at_ms > 0 && status->updated_at_ms >= status->started_at_ms);
    ck_assert_str_eq(warren_workflow_state_name(status->state), "completed");
    close_all();
}
END_TEST

START_TEST(an_instance_starts_once_and_only_if_its_transaction_commits) {
    open_database(_i);
    begin();
    assert_ok(warren_workflow_start(database, "order", "1", json_object(), &error), &error);
    store_run(store, "ROLLBACK");
    ck_assert_ptr_null(warren_workflow_get_status(database, "order", "1", &error));
    assert_error(&error, WARREN_NOT_FOUND, "workflow \"order\" has no instance \"1\"");

    start_with("1", json_pack("{s:i}", "count", 1));
    start_with("1", json_pack("{s:i}", "count", 7));
    ck_assert_int_eq(store_integer(store, "SELECT count(*) FROM warren_outbox"), 1);
    ck_assert(look_up("1")->state == WARREN_WORKFLOW_RUNNING && !status->step);
    open_worker(workers, (warren_step[]){{"a", add_one}, {0}}, NULL);
    await_end("1", WARREN_WORKFLOW_COMPLETED, "a");
    start("1");
    await_end("1", WARREN_WORKFLOW_COMPLETED, "a");
    assert_data("{\"count\":2}");
    close_all();
}
END_TEST

static bool announce_and_decline(const warren_step_context *context, void *state,
                                 warren_error *failure) {
    tally_add(&calls);
    return warren_workflow_start(context->database, "other", "1", json_object(), failure) &&
           decline(context, state, failure);
}

START_TEST(a_failure_rolls_its_step_back_and_undoes_the_others_in_reverse) {
    open_all(_i, (warren_step[]){RECORDED_STEP("a"),
                                 {"b", record_step},
                                 RECORDED_STEP("c"),
                                 {"d", announce_and_decline, record_compensation},
                                 RECORDED_STEP("e"),
                                 {0}});
    start("1");
    await_end("1", WARREN_WORKFLOW_COMPENSATED, "a b c -c -a");
    ck_assert_int_eq(tally_count(&calls), 1);
    ck_assert_str_eq(status->failed_step, "d");
    ck_assert_int_eq(status->failure->code, 402);
    ck_assert_str_eq(status->failure->name, "declined");
    ck_assert_str_eq(status->failure->message, "the card was declined");
    assert_data("{}");
    ck_assert_int_eq(store_integer(store, "SELECT count(*) FROM warren_workflows"), 1);
    close_all();
    ck_assert_int_eq(rig_logged("instance \"1\", step \"d\": the finished steps will be undone"),
                     1);
}
END_TEST

/* The instance's id is the attempt that succeeds. */
static bool fail_at_first(const warren_step_context *context, void *state, warren_error *failure) {
    tally_add(&calls);
    record_step(context, state, failure);
    return context->attempt == strtoul(context->id, NULL, 10) ||
           warren_error_set(failure, 503, NULL, "attempt %u is \xff", context->attempt);
}

START_TEST(a_retryable_failure_is_tried_again_until_the_attempts_run_out) {
    open_all(_i, (warren_step[]){RECORDED_STEP("a"), {"b", fail_at_first}, {0}});
    start("3");
    start("4");
    await_end("3", WARREN_WORKFLOW_COMPLETED, "a b");
    await_end("4", WARREN_WORKFLOW_COMPENSATED, "a -a");
    ck_assert_str_eq(status->failure->message, "attempt 3 is ?");
    ck_assert_int_eq(tally_count(&calls), 6);
    close_all();
}
END_TEST

START_TEST(a_retry_waits_for_its_delay_but_not_past_the_timeout) {
    open_database(_i);
    open_worker(workers,
                (warren_step[]){{"a", fail_at_first, record_compensation, .timeout_ms = GLANCE_MS},
                                {"b", decline},
                                {0}},
                &(warren_workflow_options){.retry.delay_ms = HOUR_MS});
    start("2");
    await_end("2", WARREN_WORKFLOW_COMPENSATED, "");
    ck_assert_int_eq(tally_count(&calls), 1);
    ck_assert_str_eq(status->failure->name, "timeout");
    ck_assert_ptr_nonnull(strstr(status->failure->message, "attempt 1"));
    close_all();
}
END_TEST

START_TEST(a_copy_of_an_earlier_message_does_not_cut_a_delay_short) {
    open_database(_i);
    open_worker(workers, (warren_step[]){{"a", fail_at_first}, {0}},
                &(warren_workflow_options){.retry.delay_ms = HOUR_MS});
    start("2");
    assert_eventually(look_up("2")->failed_attempts == 1);
    ck_assert(
        warren_outbox_publish_json(database, NULL, json_pack("{s:s,s:i}", "id", "2", "sequence", 1),
                                   &(warren_outbox_options){.queue_name = "workflow.order"}, NULL));
    start("1");
    await_end("1", WARREN_WORKFLOW_COMPLETED, "a");
    await_end("2", WARREN_WORKFLOW_RUNNING, "");
    ck_assert_int_eq(tally_count(&calls), 2);
    close_all();
}
END_TEST

static bool meet_a_close(const warren_step_context *context, void *state, warren_error *failure) {
    *failure = (warren_error){.kind = WARREN_CLOSED, .message = "the node is closing"};
    return context->attempt > 1 && record_step(context, state, failure);
}

START_TEST(a_step_that_fails_because_of_a_close_is_tried_again) {
    open_all(_i, (warren_step[]){{"a", meet_a_close}, {0}});
    start("1");
    await_end("1", WARREN_WORKFLOW_COMPLETED, "a");
    close_all();
}
END_TEST

START_TEST(a_step_that_cannot_be_committed_has_failed) {
    const char *const cases[][2] = {
        {"statement", _i == ON_SQLITE ? "gave no cause" : "\"missing\" does not exist"},
        {"outbox", "the topic is NULL"},
        {"commit", "the transaction was not committed"},
        {"rollback", "has ended Warren's transaction"},
        {"data", "the limit is 1048576"},
    };
    needs_broker = true;
    open_database(_i);
    store_run(store,
              "CREATE TABLE lines (id TEXT REFERENCES effects DEFERRABLE INITIALLY DEFERRED)");
    prepare_worker(workers);
    if (_i == ON_SQLITE)
        store_run(workers->store, "PRAGMA foreign_keys = ON");
    open_worker(workers, (warren_step[]){RECORDED_STEP("a"), {"b", misbehave}, {0}}, &quick);
    for (size_t i = 0; i < LENGTH_OF(cases); i++)
        start(cases[i][0]);
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        await_end(cases[i][0], WARREN_WORKFLOW_COMPENSATED, "a -a");
        assert_error(status->failure, WARREN_FAILED, cases[i][1]);
    }
    close_all();
}
END_TEST

static bool fill_database(const warren_step_context *context, void *state, warren_error *failure) {
    const struct store own = store_current();
    ck_assert_uint_eq(context->attempt, 1);
    record_step(context, state, failure);
    if (is_mended)
        return true;
    if (own.sqlite)
        ck_assert(!store_try(own, "INSERT INTO effects VALUES ('big', zeroblob(9999999))"));
    else
        ck_assert(!store_try(own, "DO $$BEGIN RAISE disk_full; END$$"));
    return warren_error_set(failure, 500, NULL, "%s", store_error(own));
}

START_TEST(a_step_waits_for_a_full_database_and_loses_no_attempt) {
    open_database(_i);
    prepare_worker(workers);
    if (_i == ON_SQLITE)
        store_run(workers->store, "PRAGMA max_page_count = 500");
    open_worker(workers, (warren_step[]){{"a", fill_database}, {0}}, &quick);
    start("1");
    assert_eventually(rig_logged("workflow.order\" wait: the database is full") > 3);
    is_mended = true;
    await_end("1", WARREN_WORKFLOW_COMPLETED, "a");
    close_all();
}
END_TEST

START_TEST(an_instance_waits_for_a_busy_database_and_loses_no_attempt) {
    open_database(_i);
    prepare_worker(workers);
    store_run(workers->store, _i == ON_SQLITE ? "PRAGMA busy_timeout = 1" : "SET lock_timeout = 1");
    open_worker(workers, (warren_step[]){{"a", fail_at_first}, {0}}, &quick);
    warren_workflow_close(workers->workflow);
    start("1");
    assert_eventually(rig_queue_length(node, "q.workflow.order") == 1);
    store_run(store, _i == ON_SQLITE ? "BEGIN IMMEDIATE" : "BEGIN; LOCK warren_workflows");
    open_worker(workers, (warren_step[]){{"a", fail_at_first}, {0}}, &quick);
    assert_eventually(rig_logged("workflow.order\" wait: the database is busy") > 3);
    store_run(store, "COMMIT");
    await_end("1", WARREN_WORKFLOW_COMPLETED, "a");
    close_all();
}
END_TEST

START_TEST(a_compensation_that_keeps_failing_is_stuck_until_it_is_resumed) {
    open_all(_i, (warren_step[]){
                     RECORDED_STEP("a"), {"b", record_step, undo_if_mended}, {"c", decline}, {0}});
    start("1");
    start("2");
    await_end("2", WARREN_WORKFLOW_STUCK, "a b");
    await_end("1", WARREN_WORKFLOW_STUCK, "a b");
    ck_assert_int_eq(tally_count(&calls), 6);
    ck_assert_str_eq(status->step, "b");
    ck_assert_uint_eq(status->failed_attempts, 3);
    ck_assert_str_eq(status->last_error->message, "the shelf is locked");
    ck_assert_str_eq(status->failure->name, "declined");
    assert_eventually(rig_logged("keeps failing: the shelf is locked") == 2);

    is_mended = true;
    begin();
    assert_ok(warren_workflow_resume(database, "order", "1", &error), &error);
    assert_ok(warren_workflow_resume(database, "order", "1", &error), &error);
    store_run(store, "COMMIT");
    await_end("1", WARREN_WORKFLOW_COMPENSATED, "a b -b -a");
    store_run(store, "UPDATE warren_workflows SET state = 'compensating', failed_attempts = 0, "
                     "due_at = 0 WHERE state = 'stuck'");
    await_end("2", WARREN_WORKFLOW_COMPENSATED, "a b -b -a");
    close_all();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("workflow");
    TCase *tests = test_case(suite, "workflow");
    add_on_both_databases(tests, steps_run_in_order_and_pass_their_data_on);
    add_on_both_databases(tests, an_instance_starts_once_and_only_if_its_transaction_commits);
    add_on_both_databases(tests, a_failure_rolls_its_step_back_and_undoes_the_others_in_reverse);
    add_on_both_databases(tests, a_retryable_failure_is_tried_again_until_the_attempts_run_out);
    tcase_add_test(tests, a_retry_waits_for_its_delay_but_not_past_the_timeout);
    tcase_add_test(tests, a_copy_of_an_earlier_message_does_not_cut_a_delay_short);
    tcase_add_test(tests, a_step_that_fails_because_of_a_close_is_tried_again);
    add_on_both_databases(tests, a_step_that_cannot_be_committed_has_failed);
    add_on_both_databases(tests, a_step_waits_for_a_full_database_and_loses_no_attempt);
    add_on_both_databases(tests, an_instance_waits_for_a_busy_database_and_loses_no_attempt);
    add_on_both_databases(tests, a_compensation_that_keeps_failing_is_stuck_until_it_is_resumed);
    return suite;
}
