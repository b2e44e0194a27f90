/* A conversation is a view of the message that began it. Any thread may read one; which one is
 * current belongs to each thread. */
#ifndef CORE_CONVERSATION_H
#define CORE_CONVERSATION_H

#include "core/attachment.h"
#include "core/clock.h"
#include "core/message.h"

#include <warren/conversation.h>

enum conversation_attachment {
    CONVERSATION_CANCELLATION,
    CONVERSATION_REPLY_STREAM,
    CONVERSATION_BROADCAST,
    CONVERSATION_ATTACHMENT_COUNT
};

/* Embedded in whatever it is about, and counting the references to that. */
struct warren_conversation {
    struct refcount refs;
    void (*destroy)(warren_conversation *conversation);
    warren_message *message; /* A reference, which is released before `destroy`. */
    instant deadline;
    struct attachment_slot attachments[CONVERSATION_ATTACHMENT_COUNT]; /* Destroyed first. */
};

/* As warren_conversation_new, but it has no id unless `options` name one. */
warren_conversation *conversation_new(const warren_conversation_options *options,
                                      warren_error *error);

/* The deadline that a request states, or NEVER. */
instant conversation_deadline_of(const warren_message *request);

/* Gives `message` the id, security context and trace of `parent`, which may be NULL. What the
 * sender set on the message itself stays. */
void conversation_pass_on(const warren_conversation *parent, warren_message *message);

/* Makes `conversation`, borrowed and possibly NULL, current on this thread. Returns the one that
 * was, to be put back. */
warren_conversation *conversation_swap(warren_conversation *conversation);

#endif
