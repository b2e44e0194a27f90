/* What the workers of a workflow do among them: share it, change its steps, send lost messages
 * again, delete ended instances and close. */
#include "core/container.h"
#include "core/text.h"
#include "database/workflow_workers.h"

static warren_error error;

START_TEST(two_workers_run_each_step_of_many_instances_once) {
    enum { COUNT = 20 };
    const warren_step steps[] = {RECORDED_STEP("a"), RECORDED_STEP("b"), {"c", decline}, {0}};
    needs_broker = true;
    open_all(_i, steps);
    open_worker(&workers[1], steps, &quick);
    char id[NAME_SIZE];
    for (int i = 0; i < COUNT; i++) {
        text_format(id, sizeof id, "%d", i);
        start(id);
        /* Each message is sent a second time. */
        store_run(store, "UPDATE warren_workflows SET due_at = 0 WHERE id = '%d' AND sequence < 4",
                  i);
    }
    for (int i = 0; i < COUNT; i++) {
        text_format(id, sizeof id, "%d", i);
        await_end(id, WARREN_WORKFLOW_COMPENSATED, "a b -b -a");
    }
    close_all();
}
END_TEST

START_TEST(a_release_may_add_and_move_steps) {
    open_all(
        _i,
        (warren_step[]){
            RECORDED_STEP("a"), WAITING_STEP("b", 0), RECORDED_STEP("moved"), {"c", decline}, {0}});
    start("1");
    await_waiting("1", 0);
    warren_workflow_close(workers->workflow);
    signal_result("1", "b", json_null());
    open_worker(workers,
                (warren_step[]){RECORDED_STEP("before"),
                                RECORDED_STEP("moved"),
                                WAITING_STEP("b", 0),
                                RECORDED_STEP("a"),
                                RECORDED_STEP("after"),
                                {"c", decline},
                                {0}},
                &quick);
    await_end("1", WARREN_WORKFLOW_COMPENSATED,
              "a b before moved after -after -moved -before -b -a");
    close_all();
}
END_TEST

START_TEST(a_retired_step_is_not_begun_but_can_be_ended_and_undone) {
    warren_step steps[] = {RECORDED_STEP("a"), WAITING_STEP("b", 0), {"c", decline}, {0}};
    open_all(_i, steps);
    for (const char *const *id = (const char *[]){"waits", "retries", NULL}; *id; id++) {
        start(*id);
        await_waiting(*id, 0);
    }
    warren_workflow_close(workers->workflow);
    signal_failure("retries", "b", 503);
    start("new");
    start("about to begin");
    store_run(store, "UPDATE warren_workflows SET step = 'b' WHERE id = 'about to begin'");
    steps[0].retired = true;
    steps[1].retired = true;
    open_worker(workers, steps, &quick);
    await_end("new", WARREN_WORKFLOW_COMPENSATED, "");
    await_end("about to begin", WARREN_WORKFLOW_COMPENSATED, "");
    await_waiting("retries", 1);
    signal_result("waits", "b", json_null());
    await_end("waits", WARREN_WORKFLOW_COMPENSATED, "a b -b -a");
    close_all();
}
END_TEST

START_TEST(a_worker_leaves_a_step_that_it_does_not_know_to_another) {
    const warren_step steps[] = {RECORDED_STEP("a"), WAITING_STEP("b", 0), {0}};
    open_all(_i, steps);
    start("1");
    await_waiting("1", 0);
    warren_workflow_close(workers->workflow);
    open_worker(workers, steps + 1, &quick);
    signal_failure("1", "b", 402);
    assert_eventually(rig_logged("step \"a\": this worker has no such step") > 3);
    await_end("1", WARREN_WORKFLOW_COMPENSATING, "a b");
    warren_workflow_close(workers->workflow);
    open_worker(&workers[1], steps, &quick);
    await_end("1", WARREN_WORKFLOW_COMPENSATED, "a b -a");
    close_all();
}
END_TEST

START_TEST(a_lost_message_is_sent_again_and_a_foreign_one_does_no_harm) {
    const warren_outbox_options to_queue = {.queue_name = "workflow.order"};
    needs_broker = true;
    open_database(_i);
    start("1");
    store_run(store, "DELETE FROM warren_outbox");
    ck_assert_int_gt(store_integer(store, "SELECT due_at FROM warren_workflows"), 0);
    store_run(store, "UPDATE warren_workflows SET due_at = 0");
    ck_assert(warren_outbox_publish_json(database, NULL, json_true(), &to_queue, NULL));
    ck_assert(warren_outbox_publish_json(
        database, NULL, json_pack("{s:s,s:i}", "id", "2", "sequence", 1), &to_queue, NULL));
    open_worker(workers, (warren_step[]){RECORDED_STEP("a"), {0}}, &quick);
    await_end("1", WARREN_WORKFLOW_COMPLETED, "a");
    assert_eventually(rig_logged("a message is dropped: workflow \"order\" has no instance") == 1);
    assert_eventually(rig_queue_length(node, "dead.workflow-rejected.order") == 1);
    close_all();
}
END_TEST

START_TEST(an_older_message_is_sent_again_less_often_with_one_warning_for_all) {
    enum { MINUTE_MS = 60000 };
    static const struct {
        const char *id;
        int age_minutes, wait_minutes;
    } cases[] = {{"new", 1, 10}, {"old", 60, 60}, {"oldest", 9999, 1440}, {"retry", 0, 10}};
    open_database(_i);
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        start(cases[i].id);
        store_run(store,
                  "UPDATE warren_workflows SET due_at = 0, "
                  "sent_at = sent_at - nullif(%d, 0) WHERE id = '%s'",
                  cases[i].age_minutes * MINUTE_MS, cases[i].id);
    }
    /* It has no relay, so no message arrives. */
    assert_ok(warren_workflow_open(database, "order", (warren_step[]){{"a"}, {0}}, &quick, &error),
              &error);
    assert_eventually(rig_logged("no worker has handled the messages of 3 instances"));
    warren_node_close(node);
    node = NULL;
    ck_assert_int_eq(rig_logged("no worker has handled"), 1);
    for (size_t i = 0; i < LENGTH_OF(cases); i++)
        ck_assert_int_eq(
            store_integer(store,
                          "SELECT (due_at - started_at) / %d FROM warren_workflows WHERE id = '%s'",
                          MINUTE_MS, cases[i].id),
            cases[i].wait_minutes);
    close_all();
}
END_TEST

START_TEST(only_an_instance_that_has_ended_is_deleted_after_its_time) {
    open_database(_i);
    open_worker(workers,
                (warren_step[]){{"a", record_step, undo_if_mended}, WAITING_STEP("b", 0), {0}},
                &(warren_workflow_options){.retry = quick.retry, .keep_ms = 1});
    for (const char *const *id = (const char *[]){"stuck", "waits", "ends", NULL}; *id; id++) {
        start(*id);
        await_waiting(*id, 0);
    }
    signal_failure("stuck", "b", 402);
    await_end("stuck", WARREN_WORKFLOW_STUCK, "a b");
    signal_result("ends", "b", json_null());
    assert_eventually(
        !store_integer(store, "SELECT count(*) FROM warren_workflows WHERE id = 'ends'"));
    ck_assert_int_eq(store_integer(store, "SELECT count(*) FROM warren_workflows"), 2);
    close_all();
}
END_TEST

START_TEST(a_process_that_requires_signatures_accepts_its_own_messages_and_dead_letters) {
    const warren_signing_key keys[] = {{"one", "0123456789abcdef0123456789abcdef"}, {0}};
    needs_broker = true;
    open_database(_i);
    prepare_worker(workers);
    assert_ok(warren_sign_with(workers->process, keys, NULL, &error), &error);
    open_worker(workers, (warren_step[]){RECORDED_STEP("a"), {"b", misbehave}, {0}}, &quick);
    start("rollback");
    await_end("rollback", WARREN_WORKFLOW_COMPENSATED, "a -a");
    ck_assert_str_eq(status->failure->name, "not_committed");
    close_all();
}
END_TEST

static bool close_worker(const warren_step_context *context, void *state, warren_error *failure) {
    tally_await(&calls, 1);
    warren_workflow_close(workers->workflow);
    return record_step(context, state, failure);
}

START_TEST(a_worker_may_be_closed_by_its_step_or_after_its_database) {
    needs_broker = true;
    open_all(_i, (warren_step[]){{"a", close_worker}, RECORDED_STEP("b"), {0}});
    tally_add(&calls);
    start("1");
    assert_eventually(look_up("1")->step);
    open_worker(&workers[1], (warren_step[]){{"a"}, RECORDED_STEP("b"), {0}}, &quick);
    await_end("1", WARREN_WORKFLOW_COMPLETED, "a b");
    warren_database_close(workers[1].database);
    warren_workflow_close(workers[1].workflow);
    warren_workflow_close(NULL);
    close_all();
}
END_TEST

START_TEST(a_worker_goes_on_with_the_next_database_of_its_process) {
    needs_broker = true;
    open_all(_i, (warren_step[]){RECORDED_STEP("a"), WAITING_STEP("b", DELAY_MS), {0}});
    warren_database_close(workers->database);
    start("1");
    assert_eventually(rig_logged("\"workflow.order\" waits: the database is away"));
    store_attach(workers->store, workers->process, NULL);
    await_end("1", WARREN_WORKFLOW_COMPENSATED, "a b -b -a");
    close_all();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("workflow worker");
    TCase *tests = test_case(suite, "workflow worker");
    add_on_both_databases(tests, two_workers_run_each_step_of_many_instances_once);
    tcase_add_test(tests, a_release_may_add_and_move_steps);
    tcase_add_test(tests, a_retired_step_is_not_begun_but_can_be_ended_and_undone);
    tcase_add_test(tests, a_worker_leaves_a_step_that_it_does_not_know_to_another);
    tcase_add_test(tests, a_lost_message_is_sent_again_and_a_foreign_one_does_no_harm);
    add_on_both_databases(tests,
                          an_older_message_is_sent_again_less_often_with_one_warning_for_all);
    add_on_both_databases(tests, only_an_instance_that_has_ended_is_deleted_after_its_time);
    tcase_add_test(tests,
                   a_process_that_requires_signatures_accepts_its_own_messages_and_dead_letters);
    tcase_add_test(tests, a_worker_may_be_closed_by_its_step_or_after_its_database);
    add_on_both_databases(tests, a_worker_goes_on_with_the_next_database_of_its_process);
    return suite;
}
