/* Data of your own that lives as long as a message or a future. It is for libraries that are built
 * on Warren. For example, warren-protobuf keeps a decoded body with its message. */
#ifndef WARREN_ATTACHMENT_H
#define WARREN_ATTACHMENT_H

#include <warren/message.h>

WARREN_BEGIN_API

/* Put this at the start of your own struct. It can be attached once. */
typedef struct warren_attachment {
    /* Frees your struct. It runs once, on whichever thread releases the last reference. */
    void (*destroy)(struct warren_attachment *attachment);
    const void *key;                /* Any address of yours, by which to find it again. */
    struct warren_attachment *next; /* Warren sets it. */
} warren_attachment;

/* Takes `attachment`, and destroys it when the message is freed, or its body is replaced or
 * compressed. The message may have been sent or received. A copy of the message does not have its
 * attachments. */
void warren_message_attach(warren_message *message, warren_attachment *attachment);

/* Returns the newest attachment with this key (borrowed), or NULL. */
warren_attachment *warren_message_attachment(const warren_message *message, const void *key);

WARREN_END_API

#endif
