/* One message in a mailbox, with the way back for its reply. It belongs to whoever has it. */
#include "dispatch/letter.h"

#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"

/* The receiver's end of a request. It is a future of its own so that its last release shows that
 * nobody is going to answer. */
struct reply {
    warren_future future;
    struct watcher watcher;
    warren_future *answer;
};

static void forward(struct watcher *watcher) {
    struct reply *reply = CONTAINER_OF(watcher, struct reply, watcher);
    future_complete(reply->answer, warren_message_ref(reply->future.result), reply->future.error);
}

static void destroy_reply(warren_future *future) {
    struct reply *reply = CONTAINER_OF(future, struct reply, future);
    if (!warren_future_is_done(reply->answer)) {
        warren_error silence;
        warren_error_set(&silence, CODE_INTERNAL, NULL, "the receiver did not reply");
        future_complete(reply->answer, NULL, &silence);
    }
    warren_future_release(reply->answer);
    free(reply);
}

static warren_future *reply_new(warren_future *answer, warren_error *error) {
    static const struct future_type type = {.destroy = destroy_reply};
    struct reply *reply = allocate(sizeof *reply, error);
    if (!reply)
        return NULL;
    *reply = (struct reply){.watcher.notify = forward, .answer = warren_future_ref(answer)};
    future_init(&reply->future, &type);
    future_watch(&reply->future, &reply->watcher);
    return &reply->future;
}

struct letter *letter_new(warren_message *message, warren_future *answer, warren_error *error) {
    message = message_for_sending(message);
    struct letter *letter =
        message_check(message, SIZE_MAX, error) ? allocate(sizeof *letter, error) : NULL;
    if (!letter) {
        warren_message_release(message);
        return NULL;
    }
    *letter = (struct letter){
        .message = message,
        .conversation = warren_conversation_ref(warren_conversation_current()),
        .answer = warren_future_ref(answer),
    };
    return letter;
}

bool letter_is_withdrawn(const struct letter *letter) {
    return warren_future_is_done(letter->answer);
}

void letter_deliver(struct letter *letter, warren_mail_callback *callback, void *state) {
    warren_error error;
    warren_future *reply = letter->answer ? reply_new(letter->answer, &error) : NULL;
    if (letter->answer && !reply) {
        letter_discard(letter, &error);
        return;
    }
    warren_conversation *outer = conversation_swap(letter->conversation);
    callback(letter->message, reply, state);
    conversation_swap(outer);
    warren_future_release(reply);
    letter->message = NULL;
    letter_discard(letter, NULL);
}

void letter_discard(struct letter *letter, const warren_error *reason) {
    if (letter->answer && reason)
        future_complete(letter->answer, NULL, reason);
    warren_future_release(letter->answer);
    warren_conversation_release(letter->conversation);
    warren_message_release(letter->message);
    free(letter);
}
