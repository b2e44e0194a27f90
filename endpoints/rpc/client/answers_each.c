/* Reading a call's answers through a callback. The client's control thread is their reader. */
#include "core/container.h"
#include "core/error.h"
#include "endpoints/rpc/client/answers.h"

/* After this many answers, the process's other work gets a turn. */
enum { MOST_IN_A_ROW = 64 };

struct reader {
    warren_future future; /* The reader holds one reference until it has finished. */
    warren_answers *answers;
    warren_answer_callback *callback;
    void *state;
    warren_conversation *conversation;
    struct work work;
    struct watcher on_change;
};

static struct sender *sender_of(const struct reader *reader) {
    return &reader->answers->call.client->sender;
}

static void finish(struct reader *reader, const warren_error *outcome) {
    warren_answers *answers = reader->answers;
    future_complete(&reader->future, warren_message_ref(answers->failure_message), outcome);
    wait_group_leave(&sender_of(reader)->callbacks);
    warren_future_release(&reader->future);
}

/* The post fails only if a close timed out and quit the process. The call has ended by then. */
static void read_soon(struct watcher *on_change) {
    struct reader *reader = CONTAINER_OF(on_change, struct reader, on_change);
    if (process_post(sender_of(reader)->process, &reader->work))
        return;
    warren_error closed;
    error_set(&closed, WARREN_CLOSED, "the process closed before all answers were read");
    finish(reader, &closed);
}

static enum answers_state read_some(struct reader *reader, const warren_error **outcome) {
    const warren_future *call = call_future(&reader->answers->call);
    for (unsigned count = 0; count < MOST_IN_A_ROW || warren_future_is_done(call); count++) {
        warren_message *answer = NULL;
        const enum answers_state state = warren_future_is_done(&reader->future)
                                             ? ANSWERS_ENDED
                                             : answers_take(reader->answers, &answer, outcome);
        if (state != ANSWERS_GIVEN)
            return state;
        reader->callback(answer, reader->state);
        warren_message_release(answer);
    }
    return ANSWERS_GIVEN;
}

static void read_batch(struct work *work) {
    struct reader *reader = CONTAINER_OF(work, struct reader, work);
    warren_error error;
    const warren_error *outcome = NULL;
    warren_future *change = condition_future(&reader->answers->change, &error);
    warren_conversation *outer = conversation_swap(reader->conversation);
    const enum answers_state state = change ? read_some(reader, &outcome) : ANSWERS_ENDED;
    conversation_swap(outer);
    if (state == ANSWERS_PENDING) {
        future_watch(change, &reader->on_change);
    } else if (state == ANSWERS_GIVEN) {
        read_soon(&reader->on_change);
    } else {
        warren_future_cancel(call_future(&reader->answers->call));
        completion_note_reader(&reader->answers->call.completion, false);
        finish(reader, change ? outcome : &error);
    }
    warren_future_release(change);
}

static void cancel(warren_future *future) {
    warren_future_cancel(
        &CONTAINER_OF(future, struct reader, future)->answers->call.completion.future);
}

static void destroy(warren_future *future) {
    struct reader *reader = CONTAINER_OF(future, struct reader, future);
    warren_conversation_release(reader->conversation);
    warren_future_release(call_future(&reader->answers->call));
    free(reader);
}

/* A call that has ended counts in the client's backlog until its last answer has been read. */
static void join_backlog(struct watcher *watcher) {
    warren_answers *answers = CONTAINER_OF(watcher, warren_answers, on_end_with_callback);
    completion_note_reader(&answers->call.completion, true);
}

static bool accept_callbacks(struct sender *sender, warren_error *error) {
    if (wait_group_is_closed(&sender->callbacks))
        return error_set(error, WARREN_CLOSED, "the client is closed");
    return process_expect_callbacks(sender->process, error) &&
           (wait_group_enter(&sender->callbacks) ||
            error_set(error, WARREN_CLOSED, "the client is closed"));
}

warren_future *warren_answers_each(warren_answers *answers, warren_answer_callback *callback,
                                   void *state, warren_error *error) {
    static const struct future_type type = {.cancel = cancel, .destroy = destroy};
    struct reader *reader = handle_given(answers, "call", error) && callback_given(callback, error)
                                ? allocate(sizeof *reader, error)
                                : NULL;
    if (!reader || !accept_callbacks(&answers->call.client->sender, error)) {
        free(reader);
        warren_answers_close(answers);
        return NULL;
    }
    *reader = (struct reader){
        .answers = answers,
        .callback = callback,
        .state = state,
        .conversation = warren_conversation_ref(warren_conversation_current()),
        .work.run = read_batch,
        .on_change.notify = read_soon,
    };
    future_init(&reader->future, &type);
    warren_future *future = warren_future_ref(&reader->future);
    answers->on_end_with_callback.notify = join_backlog;
    future_watch(call_future(&answers->call), &answers->on_end_with_callback);
    read_soon(&reader->on_change);
    return future;
}
