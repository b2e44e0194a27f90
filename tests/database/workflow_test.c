/* How instances run, fail, wait and are undone, while their workers stay alive. The test's own
 * connection belongs to a program that is no worker. */
#include "core/container.h"
#include "core/text.h"
#include "database/workflow_rig.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { DELAY_MS = 10, HOUR_MS = 3600000, MIB = 1 << 20 };

static const warren_workflow_options quick = {.retry = {.attempts = 3, .delay_ms = DELAY_MS}};

struct worker {
    struct store store;
    warren_process *process;
    warren_database *database;
    warren_workflow *workflow;
};

static warren_error error;
static int engine;
static bool needs_broker; /* For a test of queues, dead letters or headers. Memory is cheaper. */
static warren_node *node;
static struct store store;
static warren_database *database;
static struct worker workers[2];
static warren_workflow_status *status;
static struct tally calls;

static void open_database(int on) {
    engine = on;
    node = rig_node(needs_broker ? ON_RABBITMQ : ON_MEMORY, NULL);
    store = store_open(engine);
    database = store_attach(store, rig_process(node, "front"),
                            &(warren_database_options){.without_relay = true});
    effects_create(store);
}

static void prepare_worker(struct worker *worker) {
    worker->store = store_open(engine);
    worker->process = rig_process(node, "worker");
    worker->database = store_attach(worker->store, worker->process, NULL);
}

static void open_worker(struct worker *worker, const warren_step *steps,
                        const warren_workflow_options *options) {
    if (!worker->process)
        prepare_worker(worker);
    worker->workflow = warren_workflow_open(worker->database, "order", steps, options, &error);
    assert_ok(worker->workflow, &error);
}

static void open_all(int on, const warren_step *steps) {
    open_database(on);
    open_worker(workers, steps, &quick);
}

static void close_all(void) {
    warren_workflow_status_free(status);
    warren_node_close(node);
    store_close(store);
    for (size_t i = 0; i < LENGTH_OF(workers); i++)
        store_close(workers[i].store);
}

static void begin(void) {
    store_run(store, engine == ON_SQLITE ? "BEGIN IMMEDIATE" : "BEGIN");
}

static void start_with(const char *id, json_t *data) {
    begin();
    assert_ok(warren_workflow_start(database, "order", id, data, &error), &error);
    store_run(store, "COMMIT");
}

static void start(const char *id) {
    start_with(id, json_object());
}

static void signal_result(const char *id, const char *step, json_t *result) {
    begin();
    assert_ok(warren_workflow_signal(database, "order", id, step, result, &error), &error);
    store_run(store, "COMMIT");
}

static void fail_attempt(const char *id, const char *step, unsigned attempt, int code) {
    warren_error failure;
    warren_error_set(&failure, code, NULL, "the bank says no");
    begin();
    assert_ok(
        warren_workflow_signal_failure(database, "order", id, step, attempt, &failure, &error),
        &error);
    store_run(store, "COMMIT");
}

static void signal_failure(const char *id, const char *step, int code) {
    fail_attempt(id, step, 0, code);
}

static const warren_workflow_status *look_up(const char *id) {
    warren_workflow_status_free(status);
    status = warren_workflow_get_status(database, "order", id, &error);
    assert_ok(status, &error);
    return status;
}

static void await_end(const char *id, warren_workflow_state state, const char *effects) {
    assert_eventually(look_up(id)->state == state);
    const char *found = effects_of(store, id);
    ck_assert_str_eq(found, effects);
}

static void await_waiting(const char *id, unsigned failed_attempts) {
    assert_eventually(look_up(id)->is_waiting && status->failed_attempts == failed_attempts);
}

static void assert_data(const char *expected) {
    warren_message *printed = warren_message_from_json(json_incref(status->data));
    ck_assert_str_eq(warren_message_data(printed), expected);
    warren_message_release(printed);
}

/* ---- Steps that do not wait ---- */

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
    ck_assert_int_eq(rig_logged("instance \"1\", step \"d\": the finished steps will be undone"),
                     1);
    close_all();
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

/* Each is a way to fail without filling in the error. */
static bool misbehave(const warren_step_context *context, void *state, warren_error *failure) {
    record_step(context, state, failure);
    if (strcmp(context->id, "statement") == 0)
        return store_try(store_current(), "SELECT * FROM missing") || engine == ON_POSTGRES;
    if (strcmp(context->id, "outbox") == 0)
        return !warren_outbox_publish(context->database, NULL, NULL, NULL, NULL);
    if (strcmp(context->id, "commit") == 0)
        return store_try(store_current(), "INSERT INTO lines VALUES ('no such order')");
    if (strcmp(context->id, "rollback") == 0)
        return store_try(store_current(), "ROLLBACK");
    char *text = calloc(1, MIB + 1);
    json_object_set_new(context->data, "text", json_string(memset(text, 'a', MIB)));
    free(text);
    return true;
}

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

static atomic_bool is_mended;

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

static bool undo_if_mended(const warren_step_context *context, void *state, warren_error *failure) {
    tally_add(&calls);
    record_compensation(context, state, failure);
    return is_mended || warren_error_set(failure, 409, NULL, "the shelf is locked");
}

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

/* ---- Steps that wait ---- */

#define WAITING_STEP(name, timeout)                                                                \
    { name, record_step, record_compensation, .waits = true, .timeout_ms = (timeout) }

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

/* ---- Workers ---- */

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

START_TEST(a_wrong_definition_is_refused) {
    static char long_name[WARREN_NAME_MAX + 2];
    memset(long_name, 'a', sizeof long_name - 1);
    const struct {
        const char *name;
        warren_step steps[3];
        warren_workflow_options options;
        warren_error_kind kind;
        const char *words;
    } cases[] = {
        {NULL, {{"a"}}, {0}, WARREN_INVALID, "name is NULL or empty"},
        {long_name, {{"a"}}, {0}, WARREN_TOO_LARGE, "the limit is 100"},
        {"a\n", {{"a"}}, {0}, WARREN_INVALID, "line break"},
        {"w", {{0}}, {0}, WARREN_INVALID, "\"w\" has 0"},
        {"w", {{"a"}, {.waits = true}}, {0}, WARREN_INVALID, "step 2 of \"w\" has no name"},
        {"w", {{""}}, {0}, WARREN_INVALID, "name is empty"},
        {"w", {{long_name}}, {0}, WARREN_TOO_LARGE, "step's name has 256 bytes"},
        {"w", {{"a"}, {"a"}}, {0}, WARREN_INVALID, "two steps are named \"a\""},
        {"w", {{"a", .reserved = {1}}}, {0}, WARREN_INVALID, "does not know"},
        {"w", {{"a"}}, {.retry.dead_letters = "d"}, WARREN_INVALID, "dead_letters"},
        {"w", {{"a"}}, {.retry = {.delay_ms = 2, .max_delay_ms = 1}}, WARREN_INVALID, "less than"},
        {"w", {{"a"}}, {.retry.crashes = 17}, WARREN_INVALID, "crashes is 17"},
    };
    open_database(_i);
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        ck_assert_ptr_null(warren_workflow_open(database, cases[i].name, cases[i].steps,
                                                &cases[i].options, &error));
        ck_assert_msg(test_error_is(&error, cases[i].kind, cases[i].words), "%s", error.message);
    }
    ck_assert_ptr_null(warren_workflow_open(NULL, "w", cases->steps, NULL, &error));
    assert_error(&error, WARREN_INVALID, "crashes is 17");
    close_all();
}
END_TEST

START_TEST(a_wrong_call_or_a_damaged_row_is_reported) {
    open_database(_i);
    ck_assert(!warren_workflow_start(database, "order", "", json_object(), &error));
    assert_error(&error, WARREN_INVALID, "id is NULL or empty");
    ck_assert(!warren_workflow_start(database, "order", "\xff", json_object(), &error));
    assert_error(&error, WARREN_INVALID, "id is not UTF-8");
    ck_assert(!warren_workflow_start(database, "order", "1", json_array(), &error));
    assert_error(&error, WARREN_INVALID, "must be a JSON object");
    ck_assert(!warren_workflow_start(NULL, "order", "1", json_object(), &error));
    assert_error(&error, WARREN_INVALID, "must be a JSON object");
    ck_assert(!warren_workflow_start(database, "order", "1", NULL, &error));
    assert_error(&error, WARREN_INVALID, "NULL");
    ck_assert(!warren_workflow_signal(database, "order", "1", "a", NULL, &error));
    assert_error(&error, WARREN_INVALID, "result or failure is NULL");
    ck_assert(!warren_workflow_resume(database, "order", "1", &error));
    assert_error(&error, WARREN_NOT_FOUND, "no instance");
    start("1");
    store_run(store, "UPDATE warren_workflows SET finished = '[1]'");
    ck_assert_ptr_null(warren_workflow_get_status(database, "order", "1", &error));
    assert_error(&error, WARREN_CONFLICT, "not in Warren's format");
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
    add_on_both_databases(tests, a_step_that_cannot_be_committed_has_failed);
    add_on_both_databases(tests, a_step_waits_for_a_full_database_and_loses_no_attempt);
    add_on_both_databases(tests, a_compensation_that_keeps_failing_is_stuck_until_it_is_resumed);
    add_on_both_databases(tests, a_signal_ends_only_the_step_that_waits_for_it);
    add_on_both_databases(tests, a_step_that_times_out_while_it_waits_is_compensated_too);
    add_on_both_databases(tests, two_workers_run_each_step_of_many_instances_once);
    add_on_both_databases(tests, only_an_instance_that_has_ended_is_deleted_after_its_time);
    add_on_both_databases(tests, a_wrong_call_or_a_damaged_row_is_reported);
    tcase_add_test(tests, a_retry_waits_for_its_delay_but_not_past_the_timeout);
    tcase_add_test(tests, a_signalled_failure_is_retried_if_it_may_be_and_is_not_compensated);
    tcase_add_test(tests, every_step_runs_in_the_conversation_of_the_start);
    tcase_add_test(tests, a_copy_of_an_earlier_message_does_not_cut_a_delay_short);
    tcase_add_test(tests, a_step_that_fails_because_of_a_close_is_tried_again);
    tcase_add_test(tests, a_release_may_add_and_move_steps);
    tcase_add_test(tests, a_worker_leaves_a_step_that_it_does_not_know_to_another);
    tcase_add_test(tests, a_lost_message_is_sent_again_and_a_foreign_one_does_no_harm);
    tcase_add_test(tests,
                   a_process_that_requires_signatures_accepts_its_own_messages_and_dead_letters);
    tcase_add_test(tests, a_worker_may_be_closed_by_its_step_or_after_its_database);
    tcase_add_test(tests, a_wrong_definition_is_refused);
    tcase_add_test(tests, a_retired_step_is_not_begun_but_can_be_ended_and_undone);
    tcase_add_test(tests, a_repeated_failure_does_not_fail_the_next_attempt);
    add_on_both_databases(tests, a_worker_goes_on_with_the_next_database_of_its_process);
    add_on_both_databases(tests,
                          an_older_message_is_sent_again_less_often_with_one_warning_for_all);
    add_on_both_databases(tests, an_instance_waits_for_a_busy_database_and_loses_no_attempt);
    return suite;
}
