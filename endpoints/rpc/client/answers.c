/* The answers of one call. The I/O thread adds them, and one reader takes them. */
#include "endpoints/rpc/client/answers.h"

#include "core/container.h"
#include "core/error.h"
#include "endpoints/control/control_bus.h"

struct unread_answer {
    warren_message *message;
    STAILQ_ENTRY(unread_answer) link;
};

static void on_end(struct watcher *watcher) {
    condition_broadcast(&CONTAINER_OF(watcher, warren_answers, on_end)->change, NULL);
}

warren_answers *answers_new(warren_rpc_client *client, const struct call_type *type,
                            answer_reader *read, const struct call_spec *spec,
                            warren_error *error) {
    if (dialect_is_set(&client->dialect)) {
        warren_message_release(spec->arguments);
        dialect_refuse(&client->dialect,
                       type->is_to_all ? "a call to every worker" : "a streamed reply", error);
        return NULL;
    }
    warren_answers *answers = answers_of(call_new(client, type, spec, error));
    if (!answers)
        return NULL;
    answers->read = read;
    answers->on_end.notify = on_end;
    condition_init(&answers->change);
    pthread_mutex_init(&answers->lock, NULL);
    STAILQ_INIT(&answers->unread);
    future_watch(call_future(&answers->call), &answers->on_end);
    return answers;
}

warren_answers *answers_submit(warren_answers *answers, const struct call_spec *spec,
                               warren_error *error) {
    if (control_bus_describe_exchange(&answers->control, answers->call.client->sender.node, error))
        return call_submit(&answers->call, spec, error) ? answers : NULL;
    warren_future_release(call_future(&answers->call));
    return NULL;
}

static warren_message *take_oldest(warren_answers *answers) {
    pthread_mutex_lock(&answers->lock);
    struct unread_answer *oldest = STAILQ_FIRST(&answers->unread);
    if (oldest)
        STAILQ_REMOVE_HEAD(&answers->unread, link);
    pthread_mutex_unlock(&answers->lock);
    warren_message *message = oldest ? oldest->message : NULL;
    free(oldest);
    return message;
}

void answers_destroy(struct call *call) {
    warren_answers *answers = answers_of(call);
    for (warren_message *message = NULL; (message = take_oldest(answers));)
        warren_message_release(message);
    warren_message_release(answers->failure_message);
    error_free(answers->failure);
    condition_destroy(&answers->change);
    pthread_mutex_destroy(&answers->lock);
}

bool answers_add(warren_answers *answers, warren_message *answer) {
    warren_error error;
    struct unread_answer *unread = allocate(sizeof *unread, &error);
    if (!unread) {
        call_abandon(&answers->call, &error);
        return false;
    }
    unread->message = warren_message_ref(answer);
    pthread_mutex_lock(&answers->lock);
    STAILQ_INSERT_TAIL(&answers->unread, unread, link);
    pthread_mutex_unlock(&answers->lock);
    condition_broadcast(&answers->change, NULL);
    return true;
}

enum answers_state answers_take(warren_answers *answers, warren_message **answer,
                                const warren_error **outcome) {
    while (!answers->failure) {
        /* Check for the end first, because an answer may arrive just before it. */
        const bool has_ended = warren_future_is_done(call_future(&answers->call));
        warren_message *arrived = take_oldest(answers);
        if (!arrived && !has_ended)
            return ANSWERS_PENDING;
        if (!arrived) {
            *outcome = future_outcome(call_future(&answers->call));
            return ANSWERS_ENDED;
        }
        warren_error error;
        error.kind = WARREN_OK;
        *answer = answers->read(answers, arrived, &error);
        if (*answer)
            return ANSWERS_GIVEN;
        if (error.kind != WARREN_OK) {
            answers->failure = error_clone(&error);
            warren_future_cancel(call_future(&answers->call));
        }
    }
    *outcome = answers->failure;
    return ANSWERS_ENDED;
}

static void report_end(const warren_error *outcome, warren_error *error) {
    if (outcome)
        error_copy(error, outcome);
    else if (error)
        *error = (warren_error){0};
}

static warren_message *await_next(warren_answers *answers, warren_error *error) {
    warren_future *change = NULL;
    warren_message *answer = NULL;
    const warren_error *outcome = NULL;
    enum answers_state state = ANSWERS_PENDING;
    /* It checks again after getting the condition's future, so that it misses no change. The wait
     * needs no deadline, because the call has one. */
    while (future_may_wait(error) &&
           (state = answers_take(answers, &answer, &outcome)) == ANSWERS_PENDING) {
        if (change) {
            future_await(change, NEVER);
            warren_future_release(change);
            change = NULL;
        } else if (!(change = condition_future(&answers->change, error))) {
            break;
        }
    }
    warren_future_release(change);
    if (state == ANSWERS_ENDED)
        report_end(outcome, error);
    return answer;
}

warren_message *warren_answers_next(warren_answers *answers, warren_error *error) {
    if (!handle_given(answers, "call", error) ||
        !future_can_complete(call_future(&answers->call), error))
        return NULL;
    warren_future_ref(call_future(&answers->call)); /* It may be closed meanwhile. */
    warren_message *answer = await_next(answers, error);
    warren_future_release(call_future(&answers->call));
    return answer;
}

void warren_answers_close(warren_answers *answers) {
    if (!answers)
        return;
    warren_future_cancel(call_future(&answers->call));
    warren_future_release(call_future(&answers->call));
}
