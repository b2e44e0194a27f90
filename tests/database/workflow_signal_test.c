/* Steps that wait for a signal. */
#include "database/workflow_workers.h"

#include <string.h>

static warren_error error;

START_TEST(a_signal_ends_only_the_step_that_waits_for_it) {
    open_all(_i, (warren_step[]){WAITING_STEP("a", HOUR_MS), WAITING_STEP("b", 0), {0}});
    start("1");
    await_waiting("1", 0);
    signal_result("1", "b", json_string("early"));
    signal_result("nobody", "a", json_null());
    signal_result("1", "a", json_pack("{s:i}", "receipt", 7));
    signal_result("1", "a", json_string("repeated"));
    signal_failure("1", "a", 402);
    await_waiting("1", 0);
    ck_assert_str_eq(status->step, "b");
    signal_result("1", "b", json_true());
    await_end("1", WARREN_WORKFLOW_COMPLETED, "a b");
    assert_data("{\"a\":{\"receipt\":7},\"b\":true}");
    assert_eventually(rig_logged("has no effect, since it is not waiting there") == 3);
    assert_eventually(rig_logged("has no effect, since there is no such instance") == 1);
    close_all();
}
END_TEST

START_TEST(a_signalled_failure_is_retried_if_it_may_be_and_is_not_compensated) {
    open_all(_i, (warren_step[]){RECORDED_STEP("a"), WAITING_STEP("b", HOUR_MS), {0}});
    start("1");
    await_waiting("1", 0);
    signal_failure("1", "b", 503);
    await_waiting("1", 1);
    ck_assert_int_eq(status->last_error->code, 503);
    signal_failure("1", "b", 402);
    await_end("1", WARREN_WORKFLOW_COMPENSATED, "a b b -a");
    ck_assert_str_eq(status->failure->message, "the bank says no");
    close_all();
}
END_TEST

START_TEST(a_repeated_failure_does_not_fail_the_next_attempt) {
    open_all(_i, (warren_step[]){WAITING_STEP("a", 0), {0}});
    start("1");
    await_waiting("1", 0);
    fail_attempt("1", "a", 1, 503);
    await_waiting("1", 1);
    fail_attempt("1", "a", 1, 503);
    fail_attempt("1", "a", 3, 503);
    signal_result("1", "a", json_true());
    await_end("1", WARREN_WORKFLOW_COMPLETED, "a a");
    assert_eventually(rig_logged("has no effect, since another attempt is waiting") == 2);
    close_all();
}
END_TEST

START_TEST(a_step_that_times_out_while_it_waits_is_compensated_too) {
    open_all(_i, (warren_step[]){RECORDED_STEP("a"), WAITING_STEP("b", GLANCE_MS), {0}});
    start("1");
    await_end("1", WARREN_WORKFLOW_COMPENSATED, "a b -b -a");
    ck_assert_int_eq(status->failure->code, 408);
    ck_assert_int_ge(status->updated_at_ms - status->started_at_ms, GLANCE_MS);
    signal_result("1", "b", json_string("late"));
    ck_assert_int_eq(look_up("1")->state, WARREN_WORKFLOW_COMPENSATED);
    assert_data("{}");
    close_all();
}
END_TEST

static const char trace[] = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

static bool note_conversation(const warren_step_context *context, void *state,
                              warren_error *failure) {
    const warren_conversation *conversation = warren_conversation_current();
    json_object_set_new(context->data, context->step,
                        json_pack("[s,s?,b,s?]", warren_conversation_id(conversation),
                                  warren_conversation_actor(conversation),
                                  warren_conversation_has_role(conversation, "clerk"),
                                  warren_conversation_traceparent(conversation)));
    return context->attempt > 1 || warren_error_set(failure, 503, NULL, "not yet");
}

static void start_or_approve(warren_delivery *delivery, void *state) {
    const char *id = warren_message_data(warren_delivery_message(delivery));
    warren_database *own = warren_database_current();
    if (strcmp(warren_delivery_topic(delivery), "order.placed") == 0)
        ck_assert(warren_workflow_start(own, "order", id, json_object(), NULL));
    else
        ck_assert(warren_workflow_signal(own, "order", id, "approval", json_null(), NULL));
}

static void publish_as(const warren_conversation_options *who, const char *topic, const char *id) {
    warren_conversation *conversation = warren_conversation_new(who, &error);
    assert_ok(warren_outbox_publish(database, topic, warren_message_from_text(id),
                                    &(warren_outbox_options){.conversation = conversation}, &error),
              &error);
    warren_conversation_release(conversation);
}

START_TEST(every_step_runs_in_the_conversation_of_the_start) {
    const char *const roles[] = {"clerk", NULL};
    const warren_conversation_options boss = {.actor = "boss", .roles = roles};
    needs_broker = true;
    open_all(_i, (warren_step[]){{"a", note_conversation},
                                 {"approval", .waits = true},
                                 {"b", note_conversation},
                                 {0}});
    assert_ok(warren_subscriber_open(
                  workers->process, "order.*", start_or_approve,
                  &(warren_subscriber_options){.queue_name = "orders", .transactional = true},
                  &error),
              &error);
    publish_as(&(warren_conversation_options){"c7", "Åse", roles, trace}, "order.placed", "1");
    assert_eventually(store_integer(store, "SELECT count(*) FROM warren_workflows") == 1);
    start("2");
    for (const char *const *id = (const char *[]){"1", "2", NULL}; *id; id++) {
        await_waiting(*id, 0);
        publish_as(&boss, "order.approved", *id);
        await_end(*id, WARREN_WORKFLOW_COMPLETED, "");
        ck_assert(
            json_equal(json_object_get(status->data, "a"), json_object_get(status->data, "b")));
    }
    ck_assert(json_is_null(json_array_get(json_object_get(status->data, "b"), 1)));
    json_t *expected = json_pack("[s,s,b,s]", "c7", "Åse", true, trace);
    ck_assert(json_equal(json_object_get(look_up("1")->data, "b"), expected));
    json_decref(expected);
    close_all();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("workflow signal");
    TCase *tests = test_case(suite, "workflow signal");
    add_on_both_databases(tests, a_signal_ends_only_the_step_that_waits_for_it);
    tcase_add_test(tests, a_signalled_failure_is_retried_if_it_may_be_and_is_not_compensated);
    tcase_add_test(tests, a_repeated_failure_does_not_fail_the_next_attempt);
    add_on_both_databases(tests, a_step_that_times_out_while_it_waits_is_compensated_too);
    tcase_add_test(tests, every_step_runs_in_the_conversation_of_the_start);
    return suite;
}
