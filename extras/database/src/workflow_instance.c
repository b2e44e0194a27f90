/* Starts, signals, resumes and looks up instances, on the thread that is using the connection. None
 * of this needs to know the workflow's steps. */
#include <warren/workflow.h>

#include "clock.h"
#include "errors.h"
#include "sql.h"
#include "transaction.h"
#include "workflow_queue.h"

#include <stdlib.h>

static bool check_word(const char *text, const char *what, warren_error *error) {
    return text && *text ? sql_check_text(text, what, error)
                         : fail(error, INVALID_ARGUMENT, "the %s is NULL or empty", what);
}

static bool check_call(warren_database *database, const struct instance *instance,
                       warren_error *error) {
    return transaction_check(database, error) && workflow_check_name(instance->workflow, error) &&
           check_word(instance->id, "instance's id", error);
}

/* ---- Changing ---- */

bool warren_workflow_start(warren_database *database, const char *workflow, const char *id,
                           json_t *data, warren_error *error) {
    if (!database_is_usable(database, error)) {
        json_decref(data);
        return false;
    }
    struct instance instance = {.workflow = workflow,
                                .id = id,
                                .sequence = 1,
                                .finished = json_array(),
                                .started_at_ms = epoch_ms()};
    warren_error cause = {0};
    const bool is_started = instance_set_data(&instance, data, &cause) &&
                            check_call(database, &instance, &cause) &&
                            workflow_insert_and_send(database, &instance, &cause);
    instance_clear(&instance);
    return is_started || transaction_fail(database, &cause, error);
}

/* One of `result` and `failure` is set. */
struct signal {
    const char *step;
    json_t *result;
    const warren_error *failure;
    unsigned attempt; /* Or 0 for any. */
};

static bool record_signal(struct instance *instance, const struct signal *signal,
                          warren_error *error) {
    if (signal->failure) {
        instance->phase = PHASE_FAILED;
        instance->last_error = *signal->failure;
        instance->last_error.kind = WARREN_FAILED;
        return true;
    }
    instance->phase = PHASE_SUCCEEDED;
    json_t *data = instance_copy_data(instance, error);
    if (json_object_set(data, signal->step, signal->result) == 0)
        return instance_set_data(instance, data, error);
    json_decref(data);
    return fail_no_memory(error);
}

/* Returns NULL if the instance is waiting for this signal. */
static const char *reason_to_ignore(const struct instance *instance, const struct signal *signal) {
    if (instance->phase != PHASE_WAITING || strcmp(instance->step, signal->step) != 0)
        return "it is not waiting there";
    if (signal->attempt && signal->attempt != instance->failed_attempts + 1)
        return "another attempt is waiting";
    return NULL;
}

static bool apply_signal(warren_database *database, struct instance *instance,
                         const struct signal *signal, warren_error *error) {
    const bool exists = instance_lock(database->connection, instance, error);
    if (!exists && error->kind != WARREN_NOT_FOUND)
        return false;
    const char *reason = exists ? reason_to_ignore(instance, signal) : "there is no such instance";
    if (!reason)
        return record_signal(instance, signal, error) &&
               workflow_update_and_send(database, instance, error);
    warren_log(database->process, WARREN_LOG_WARNING,
               "workflow \"%s\", instance \"%s\": a signal for the step \"%s\" has no effect, "
               "since %s",
               instance->workflow, instance->id, signal->step, reason);
    return true;
}

static bool send_signal(warren_database *database, const char *workflow, const char *id,
                        const struct signal *signal, warren_error *error) {
    if (!database_is_usable(database, error))
        return false;
    struct instance instance = {.workflow = workflow, .id = id};
    warren_error cause = {0};
    const bool is_sent =
        check_call(database, &instance, &cause) &&
        check_word(signal->step, "step's name", &cause) &&
        (signal->result || signal->failure ||
         fail(&cause, INVALID_ARGUMENT,
              "the signal's result or failure is NULL; for no result, pass json_null()")) &&
        apply_signal(database, &instance, signal, &cause);
    instance_clear(&instance);
    return is_sent || transaction_fail(database, &cause, error);
}

bool warren_workflow_signal(warren_database *database, const char *workflow, const char *id,
                            const char *step, json_t *result, warren_error *error) {
    const bool is_sent = send_signal(database, workflow, id, &(struct signal){step, result}, error);
    json_decref(result);
    return is_sent;
}

bool warren_workflow_signal_failure(warren_database *database, const char *workflow, const char *id,
                                    const char *step, unsigned attempt, const warren_error *failure,
                                    warren_error *error) {
    return send_signal(database, workflow, id,
                       &(struct signal){step, .failure = failure, .attempt = attempt}, error);
}

static bool resume(warren_database *database, struct instance *instance, warren_error *error) {
    if (instance->state != WARREN_WORKFLOW_STUCK)
        return true;
    instance->state = WARREN_WORKFLOW_COMPENSATING;
    instance->failed_attempts = 0;
    instance->last_error = (warren_error){0};
    return workflow_update_and_send(database, instance, error);
}

bool warren_workflow_resume(warren_database *database, const char *workflow, const char *id,
                            warren_error *error) {
    if (!database_is_usable(database, error))
        return false;
    struct instance instance = {.workflow = workflow, .id = id};
    warren_error cause = {0};
    const bool is_resumed = check_call(database, &instance, &cause) &&
                            instance_lock(database->connection, &instance, &cause) &&
                            resume(database, &instance, &cause);
    instance_clear(&instance);
    return is_resumed || transaction_fail(database, &cause, error);
}

/* ---- Looking up ---- */

struct status {
    warren_workflow_status visible;
    struct instance instance;
};

static bool describe(struct status *status, warren_error *error) {
    const struct instance *instance = &status->instance;
    status->visible = (warren_workflow_status){
        .state = instance->state,
        .step = *instance->step ? instance->step : NULL,
        .is_waiting = instance->phase == PHASE_WAITING,
        .failed_attempts = (unsigned)instance->failed_attempts,
        .last_error = instance->last_error.kind ? &instance->last_error : NULL,
        .failed_step = *instance->failed_step ? instance->failed_step : NULL,
        .failure = instance->failure.kind ? &instance->failure : NULL,
        .data = instance_copy_data(instance, error),
        .started_at_ms = instance->started_at_ms,
        .updated_at_ms = instance->updated_at_ms,
    };
    return status->visible.data != NULL;
}

warren_workflow_status *warren_workflow_get_status(warren_database *database, const char *workflow,
                                                   const char *id, warren_error *error) {
    if (!database_is_usable(database, error))
        return NULL;
    struct status *status = malloc(sizeof *status);
    if (!status) {
        fail_no_memory(error);
        return NULL;
    }
    *status = (struct status){.instance = {.workflow = workflow, .id = id}};
    if (check_call(database, &status->instance, error) &&
        instance_read(database->connection, &status->instance, error) && describe(status, error))
        return &status->visible;
    warren_workflow_status_free(&status->visible);
    return NULL;
}

void warren_workflow_status_free(warren_workflow_status *status) {
    if (!status)
        return;
    json_decref(status->data);
    instance_clear(&((struct status *)status)->instance);
    free(status);
}
