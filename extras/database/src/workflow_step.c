/* The state machine of an instance. The transaction that has locked the row owns it.
 *
 *   state         phase      a message for it
 *   running       ready      runs the step, unless it is retired or its timeout has passed
 *   running       waiting    fails the step, if its timeout has passed
 *   running       succeeded  goes to the next step
 *   running       failed     counts a failed attempt
 *   compensating  ready      runs the compensation of the last finished step
 *   any other                does nothing
 */
#include "workflow_step.h"

#include "clock.h"
#include "errors.h"
#include "sql.h"
#include "transaction.h"
#include "workflow_queue.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

enum { CODE_TIMEOUT = 408, CODE_INTERNAL = 500 };

/* The handling of one message. */
struct transition {
    warren_database *database;
    const struct definition *definition;
    struct instance *instance;
    const struct step *step;
    const warren_error *given_failure;
    warren_error *error;
};

const struct step *definition_find_step(const struct definition *definition, const char *name) {
    for (size_t i = 0; i < definition->step_count; i++)
        if (strcmp(definition->steps[i].name, name) == 0)
            return &definition->steps[i];
    return NULL;
}

WARREN_PRINTF(3, 4)
static void report(const struct transition *transition, warren_log_level level, const char *format,
                   ...) {
    char text[2 * WARREN_ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const struct instance *instance = transition->instance;
    warren_log(transition->database->process, level,
               "workflow \"%s\", instance \"%s\", step \"%s\": %s", instance->workflow,
               instance->id, instance->step, text);
}

/* ---- Writing the row ---- */

/* With a time of 0, only a signal or a resume moves it on. */
static bool pause_until(const struct transition *transition, int64_t due_at_ms) {
    transition->instance->due_at_ms = due_at_ms;
    transition->instance->sent_at_ms = 0;
    return instance_update(transition->database->connection, transition->instance,
                           transition->error);
}

static void enter_step(struct instance *instance, const char *name) {
    sql_copy_text(instance->step, sizeof instance->step, name);
    instance->phase = PHASE_READY;
    instance->failed_attempts = 0;
    instance->last_error = (warren_error){0};
    instance->deadline_at_ms = 0;
}

static bool go_to(const struct transition *transition, const char *name) {
    enter_step(transition->instance, name);
    return workflow_update_and_send(transition->database, transition->instance, transition->error);
}

static bool end_as(const struct transition *transition, warren_workflow_state state) {
    enter_step(transition->instance, "");
    transition->instance->state = state;
    return pause_until(transition, epoch_ms() + transition->definition->keep_ms);
}

static bool has_attempts_left(const struct transition *transition) {
    return transition->instance->failed_attempts < transition->definition->retry.attempts;
}

static bool retry_later(const struct transition *transition) {
    struct instance *instance = transition->instance;
    const warren_retry_options *retry = &transition->definition->retry;
    int64_t delay_ms = retry->delay_ms;
    for (int64_t i = 1; i < instance->failed_attempts && delay_ms < retry->max_delay_ms; i++)
        delay_ms *= 2;
    const int64_t retry_at_ms = epoch_ms() + MIN(delay_ms, retry->max_delay_ms);
    report(transition, WARREN_LOG_INFO, "attempt %" PRId64 " of %u%s failed: %s",
           instance->failed_attempts, retry->attempts,
           instance->state == WARREN_WORKFLOW_RUNNING ? "" : " to compensate",
           instance->last_error.message);
    instance->phase = PHASE_READY;
    return pause_until(transition, instance->deadline_at_ms
                                       ? MIN(retry_at_ms, instance->deadline_at_ms)
                                       : retry_at_ms);
}

/* ---- The application's functions ---- */

static bool call(const struct transition *transition, warren_step_function *function,
                 warren_error *failure) {
    struct instance *instance = transition->instance;
    const warren_step_context context = {
        .database = transition->database,
        .id = instance->id,
        .step = instance->step,
        .data = instance_copy_data(instance, failure),
        .attempt = (unsigned)instance->failed_attempts + 1,
    };
    if (!context.data)
        return transaction_fail(transition->database, failure, NULL);
    const bool is_done = function(&context, transition->definition->state, failure) &&
                         transaction_check(transition->database, failure) &&
                         instance_set_data(instance, json_incref(context.data), failure);
    json_decref(context.data);
    if (!is_done && failure->kind == WARREN_OK && transaction_check(transition->database, failure))
        warren_error_set(failure, CODE_INTERNAL, NULL, "its function failed and gave no cause");
    return is_done;
}

enum outcome {
    SUCCEEDED,
    FAILED,   /* The cause is in `last_error`, and the function's changes are gone. */
    NOT_MADE, /* The transaction cannot go on, so the attempt does not count. */
};

static enum outcome attempt(const struct transition *transition, warren_step_function *function) {
    warren_error failure = {0};
    if (transition->given_failure) {
        transition->instance->last_error = *transition->given_failure;
        return FAILED;
    }
    if (!function)
        return SUCCEEDED;
    if (!transaction_set_savepoint(transition->database, transition->error))
        return NOT_MADE;
    if (call(transition, function, &failure))
        return SUCCEEDED;
    /* A worker that is stopping must not undo an instance that another can finish. */
    failure.retryable |= failure.kind == WARREN_CLOSED;
    transition->instance->last_error = failure;
    return transaction_roll_back_to_savepoint(transition->database, transition->error) ? FAILED
                                                                                       : NOT_MADE;
}

/* ---- Compensating ---- */

static bool go_back(const struct transition *transition) {
    json_t *finished = transition->instance->finished;
    for (size_t count = json_array_size(finished); count; count--) {
        const char *name = json_string_value(json_array_get(finished, count - 1));
        const struct step *step = definition_find_step(transition->definition, name);
        if (!step || step->compensate)
            return go_to(transition, name);
        json_array_remove(finished, count - 1);
    }
    return end_as(transition, WARREN_WORKFLOW_COMPENSATED);
}

static bool compensate(const struct transition *transition) {
    struct instance *instance = transition->instance;
    const enum outcome outcome = attempt(transition, transition->step->compensate);
    if (outcome == NOT_MADE)
        return false;
    if (outcome == SUCCEEDED) {
        json_array_remove(instance->finished, json_array_size(instance->finished) - 1);
        return go_back(transition);
    }
    instance->failed_attempts++;
    /* A crash has had attempts of its own. */
    const bool has_crashed = transition->given_failure && !transition->given_failure->retryable;
    if (has_attempts_left(transition) && !has_crashed)
        return retry_later(transition);
    report(transition, WARREN_LOG_ERROR,
           "the instance is stuck until it is resumed, because its compensation keeps failing: %s",
           instance->last_error.message);
    instance->state = WARREN_WORKFLOW_STUCK;
    return pause_until(transition, 0);
}

static bool fail_for_good(const struct transition *transition, const warren_error *failure) {
    struct instance *instance = transition->instance;
    report(transition, WARREN_LOG_WARNING,
           "the finished steps will be undone, because it failed: %s", failure->message);
    instance->state = WARREN_WORKFLOW_COMPENSATING;
    instance->failure = *failure;
    memcpy(instance->failed_step, instance->step, sizeof instance->step);
    return go_back(transition);
}

/* ---- Running ---- */

static bool add_to_finished(const struct transition *transition) {
    const struct instance *instance = transition->instance;
    return json_array_append_new(instance->finished, json_string(instance->step)) == 0 ||
           fail_no_memory(transition->error);
}

static bool has_finished(const struct instance *instance, const struct step *step) {
    for (size_t i = 0; i < json_array_size(instance->finished); i++)
        if (strcmp(json_string_value(json_array_get(instance->finished, i)), step->name) == 0)
            return true;
    return false;
}

/* It searches from the start, so that a release that moves a step neither skips nor repeats it. */
static bool go_forward(const struct transition *transition) {
    const struct definition *definition = transition->definition;
    for (size_t i = 0; i < definition->step_count; i++) {
        const struct step *step = &definition->steps[i];
        if (!step->is_retired && !has_finished(transition->instance, step))
            return go_to(transition, step->name);
    }
    return end_as(transition, WARREN_WORKFLOW_COMPLETED);
}

static bool finish_step(const struct transition *transition) {
    return add_to_finished(transition) && go_forward(transition);
}

static bool count_failure(const struct transition *transition) {
    struct instance *instance = transition->instance;
    instance->failed_attempts++;
    return instance->last_error.retryable && has_attempts_left(transition)
               ? retry_later(transition)
               : fail_for_good(transition, &instance->last_error);
}

static bool is_overdue(const struct instance *instance) {
    return instance->deadline_at_ms && epoch_ms() >= instance->deadline_at_ms;
}

/* A request that has no answer may have had its effect. */
static bool time_out(const struct transition *transition) {
    const struct instance *instance = transition->instance;
    const bool is_waiting = instance->phase == PHASE_WAITING;
    warren_error failure;
    warren_error_set(&failure, CODE_TIMEOUT, NULL, "the step timed out%s%s",
                     is_waiting ? " while it waited for a signal" : " after this failure: ",
                     is_waiting ? "" : instance->last_error.message);
    return (!is_waiting || add_to_finished(transition)) && fail_for_good(transition, &failure);
}

static bool run(const struct transition *transition) {
    struct instance *instance = transition->instance;
    const struct step *step = transition->step;
    if (!instance->deadline_at_ms && step->timeout_ms)
        instance->deadline_at_ms = epoch_ms() + step->timeout_ms;
    const enum outcome outcome = attempt(transition, step->run);
    if (outcome != SUCCEEDED)
        return outcome == FAILED && count_failure(transition);
    if (!step->waits)
        return finish_step(transition);
    instance->phase = PHASE_WAITING;
    return pause_until(transition, instance->deadline_at_ms);
}

/* A retired step has no first attempt. Without its function, it has no later one either. */
static bool must_skip(const struct instance *instance, const struct step *step) {
    return step->is_retired && instance->phase == PHASE_READY &&
           (!instance->failed_attempts || !step->run);
}

static bool continue_step(const struct transition *transition) {
    const struct instance *instance = transition->instance;
    if (instance->phase == PHASE_SUCCEEDED)
        return finish_step(transition);
    if (instance->phase == PHASE_FAILED)
        return count_failure(transition);
    if (must_skip(instance, transition->step))
        return go_forward(transition);
    if (is_overdue(instance))
        return time_out(transition);
    /* The clock of the worker that found it due may be ahead of this one's. */
    return instance->phase == PHASE_WAITING ? pause_until(transition, instance->deadline_at_ms)
                                            : run(transition);
}

/* During a deploy, the queue gives the next message to a worker of either release. */
static bool leave_to_another_worker(const struct transition *transition) {
    report(transition, WARREN_LOG_WARNING,
           "this worker has no such step, so the instance waits for one that has");
    return pause_until(transition, epoch_ms() + transition->definition->retry.delay_ms);
}

bool workflow_advance(warren_database *database, const struct definition *definition,
                      struct instance *instance, const warren_error *failure, warren_error *error) {
    const bool is_running = instance->state == WARREN_WORKFLOW_RUNNING;
    if (!is_running && instance->state != WARREN_WORKFLOW_COMPENSATING)
        return true;
    if (is_running && !*instance->step)
        enter_step(instance, definition->steps[0].name);
    const struct step *step = definition_find_step(definition, instance->step);
    const struct transition transition = {database, definition, instance, step, failure, error};
    if (!step)
        return leave_to_another_worker(&transition);
    return is_running ? continue_step(&transition) : compensate(&transition);
}
