/*
 * A conversation reads its id, security context and trace from the message that started it. Any
 * thread may read a conversation. Each thread has its own current conversation.
 */
#ifndef CORE_CONVERSATION_H
#define CORE_CONVERSATION_H

#include "core/attachment.h"
#include "core/clock.h"
#include "core/message.h"

#include <warren/conversation.h>

enum conversation_attachment {
    CONVERSATION_CANCELLATION,
    CONVERSATION_REPLY_STREAM,

    CONVERSATION_ATTACHMENT_COUNT
};

/* It is embedded in a larger object, such as a delivery, and counts that object's references. */
struct warren_conversation {
    struct refcount refs;
    void (*destroy)(warren_conversation *conversation);
    warren_message *message; /* A reference, released before `destroy` runs. */
    instant deadline;
    struct attachment_slot attachments[CONVERSATION_ATTACHMENT_COUNT]; /* Destroyed first. */
};

/* Like warren_conversation_new, but generates no id if `options` give none. */
warren_conversation *conversation_new(const warren_conversation_options *options,
                                      warren_error *error);

/* Returns the deadline that a request carries, or NEVER. */
instant conversation_deadline_of(const warren_message *request);

/* Copies the id, security context and trace of `parent` to `message`, except those that the sender
 * has already set. `parent` may be NULL. */
void conversation_pass_on(const warren_conversation *parent, warren_message *message);

/* Makes `conversation` current on this thread. It is borrowed, and may be NULL. Returns the
 * previous one, which the caller must restore. */
warren_conversation *conversation_swap(warren_conversation *conversation);

#endif
