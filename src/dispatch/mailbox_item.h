/*
 * One message in a mailbox, and the future for its reply. The thread that holds the item owns it.
 */
#ifndef DISPATCH_MAILBOX_ITEM_H
#define DISPATCH_MAILBOX_ITEM_H

#include "dispatch/round_robin.h"

#include <warren/mailbox.h>

struct mailbox_item {
    struct job job;
    warren_message *message;
    warren_conversation *conversation;
    warren_future *answer; /* The requester's, or NULL. */
};

/* Returns a new item in the current conversation. Takes ownership of `message`. `answer` may be
 * NULL. */
struct mailbox_item *mailbox_item_new(warren_message *message, warren_future *answer,
                                      warren_error *error);

/* Whether the requester has cancelled or otherwise completed its future. */
bool mailbox_item_is_cancelled(const struct mailbox_item *item);

/* Both free the item. `reason` may be NULL. */
void mailbox_item_deliver(struct mailbox_item *item, warren_mail_callback *callback, void *state);
void mailbox_item_discard(struct mailbox_item *item, const warren_error *reason);

#endif
