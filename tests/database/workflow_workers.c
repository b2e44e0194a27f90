/* Workers of one workflow, and the calls that start, signal and look up its instances. */
#include "database/workflow_workers.h"

#include "core/container.h"

#include <stdlib.h>
#include <string.h>

enum { MIB = 1 << 20 };

static warren_error error;
static int engine;

const warren_workflow_options quick = {.retry = {.attempts = 3, .delay_ms = DELAY_MS}};
bool needs_broker;
warren_node *node;
struct store store;
warren_database *database;
struct worker workers[2];
warren_workflow_status *status;
struct tally calls;
atomic_bool is_mended;

void open_database(int on) {
    engine = on;
    node = rig_node(needs_broker ? ON_RABBITMQ : ON_MEMORY, NULL);
    store = store_open(engine);
    database = store_attach(store, rig_process(node, "front"),
                            &(warren_database_options){.without_relay = true});
    effects_create(store);
}

void prepare_worker(struct worker *worker) {
    worker->store = store_open(engine);
    worker->process = rig_process(node, "worker");
    worker->database = store_attach(worker->store, worker->process, NULL);
}

void open_worker(struct worker *worker, const warren_step *steps,
                 const warren_workflow_options *options) {
    if (!worker->process)
        prepare_worker(worker);
    worker->workflow = warren_workflow_open(worker->database, "order", steps, options, &error);
    assert_ok(worker->workflow, &error);
}

void open_all(int on, const warren_step *steps) {
    open_database(on);
    open_worker(workers, steps, &quick);
}

void close_all(void) {
    warren_workflow_status_free(status);
    warren_node_close(node);
    store_close(store);
    for (size_t i = 0; i < LENGTH_OF(workers); i++)
        store_close(workers[i].store);
}

void begin(void) {
    store_run(store, engine == ON_SQLITE ? "BEGIN IMMEDIATE" : "BEGIN");
}

void start_with(const char *id, json_t *data) {
    begin();
    assert_ok(warren_workflow_start(database, "order", id, data, &error), &error);
    store_run(store, "COMMIT");
}

void start(const char *id) {
    start_with(id, json_object());
}

void signal_result(const char *id, const char *step, json_t *result) {
    begin();
    assert_ok(warren_workflow_signal(database, "order", id, step, result, &error), &error);
    store_run(store, "COMMIT");
}

void fail_attempt(const char *id, const char *step, unsigned attempt, int code) {
    warren_error failure;
    warren_error_set(&failure, code, NULL, "the bank says no");
    begin();
    assert_ok(
        warren_workflow_signal_failure(database, "order", id, step, attempt, &failure, &error),
        &error);
    store_run(store, "COMMIT");
}

void signal_failure(const char *id, const char *step, int code) {
    fail_attempt(id, step, 0, code);
}

const warren_workflow_status *look_up(const char *id) {
    warren_workflow_status_free(status);
    status = warren_workflow_get_status(database, "order", id, &error);
    assert_ok(status, &error);
    return status;
}

void await_end(const char *id, warren_workflow_state state, const char *effects) {
    assert_eventually(look_up(id)->state == state);
    const char *found = effects_of(store, id);
    ck_assert_str_eq(found, effects);
}

void await_waiting(const char *id, unsigned failed_attempts) {
    assert_eventually(look_up(id)->is_waiting && status->failed_attempts == failed_attempts);
}

void assert_data(const char *expected) {
    warren_message *printed = warren_message_from_json(json_incref(status->data));
    ck_assert_str_eq(warren_message_data(printed), expected);
    warren_message_release(printed);
}

bool misbehave(const warren_step_context *context, void *state, warren_error *failure) {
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

bool undo_if_mended(const warren_step_context *context, void *state, warren_error *failure) {
    tally_add(&calls);
    record_compensation(context, state, failure);
    return is_mended || warren_error_set(failure, 409, NULL, "the shelf is locked");
}
