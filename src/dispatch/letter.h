/* One message in a mailbox, with the way back for its reply. It belongs to whoever has it. */
#ifndef DISPATCH_LETTER_H
#define DISPATCH_LETTER_H

#include "dispatch/rota.h"

#include <warren/mailbox.h>

struct letter {
    struct parcel parcel;
    warren_message *message;
    warren_conversation *conversation;
    warren_future *answer; /* The requester's, or NULL. */
};

/* New, in the current conversation. Takes `message`; `answer` may be NULL. */
struct letter *letter_new(warren_message *message, warren_future *answer, warren_error *error);

/* Whether its requester has given up on it. */
bool letter_is_withdrawn(const struct letter *letter);

/* Both take the letter. `reason` may be NULL. */
void letter_deliver(struct letter *letter, warren_mail_callback *callback, void *state);
void letter_discard(struct letter *letter, const warren_error *reason);

#endif
