/*
 * The user_id that the broker has accepted on a connection. The broker closes the channel for any
 * but the login's. Only it knows which that is: a token or a certificate may name the user, and an
 * impersonator may use any. So a message with another user_id is sent alone, and its confirm or
 * refusal tells. The I/O thread owns it.
 */
#ifndef CHANNEL_USER_ID_H
#define CHANNEL_USER_ID_H

#include "core/message.h"
#include "core/text.h"

/* Zero it for each new connection. */
struct accepted_user_id {
    char name[NAME_SIZE]; /* Empty if there is none yet. */
};

static inline bool user_id_is_untried(const struct accepted_user_id *accepted,
                                      const warren_message *message) {
    if (!message->properties[PROPERTY_USER_ID])
        return false;
    const char *name = message_text(message, PROPERTY_USER_ID);
    return !name || !*name || strcmp(name, accepted->name) != 0;
}

static inline void user_id_note_confirm(struct accepted_user_id *accepted,
                                        const warren_message *message) {
    if (message->properties[PROPERTY_USER_ID])
        memcpy(accepted->name, message->properties[PROPERTY_USER_ID],
               message->property_sizes[PROPERTY_USER_ID] + 1U);
}

#endif
