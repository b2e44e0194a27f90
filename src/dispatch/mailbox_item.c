/*
 * One message in a mailbox, and the future for its reply. The thread that holds the item owns it.
 */
#include "dispatch/mailbox_item.h"

#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"

/* The future that the receiver completes. It is separate from the requester's future, so that its
 * last release shows that no reply will come. */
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
        warren_error no_reply;
        warren_error_set(&no_reply, CODE_INTERNAL, NULL, "the receiver did not reply");
        future_complete(reply->answer, NULL, &no_reply);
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

struct mailbox_item *mailbox_item_new(warren_message *message, warren_future *answer,
                                      warren_error *error) {
    message = message_for_sending(message);
    struct mailbox_item *item =
        message_check(message, SIZE_MAX, error) ? allocate(sizeof *item, error) : NULL;
    if (!item) {
        warren_message_release(message);
        return NULL;
    }
    *item = (struct mailbox_item){
        .message = message,
        .conversation = warren_conversation_ref(warren_conversation_current()),
        .answer = warren_future_ref(answer),
    };
    return item;
}

bool mailbox_item_is_cancelled(const struct mailbox_item *item) {
    return warren_future_is_done(item->answer);
}

void mailbox_item_deliver(struct mailbox_item *item, warren_mail_callback *callback, void *state) {
    warren_error error;
    warren_future *reply = item->answer ? reply_new(item->answer, &error) : NULL;
    if (item->answer && !reply) {
        mailbox_item_discard(item, &error);
        return;
    }
    warren_conversation *outer = conversation_swap(item->conversation);
    callback(item->message, reply, state);
    conversation_swap(outer);
    warren_future_release(reply);
    item->message = NULL;
    mailbox_item_discard(item, NULL);
}

void mailbox_item_discard(struct mailbox_item *item, const warren_error *reason) {
    if (item->answer && reason)
        future_complete(item->answer, NULL, reason);
    warren_future_release(item->answer);
    warren_conversation_release(item->conversation);
    warren_message_release(item->message);
    free(item);
}
