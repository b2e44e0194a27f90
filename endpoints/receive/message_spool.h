/* Stores messages to read them again in any order: in memory while they are few, and then in a
 * temporary file that has no name. One thread at a time. */
#ifndef ENDPOINTS_RECEIVE_MESSAGE_SPOOL_H
#define ENDPOINTS_RECEIVE_MESSAGE_SPOOL_H

#include "core/message.h"

#include <stdio.h>

/* Zero it to start. */
struct message_spool {
    size_t memory_size;
    FILE *file;
    uint64_t file_size;
};

struct spooled_message {
    warren_message *message; /* NULL once it is in the file. */
    uint64_t offset;
    size_t size;
};

/* Moves `spooled->message`, which is sealed, to the file if the memory is used up. */
bool message_spool_store(struct message_spool *spool, struct spooled_message *spooled,
                         warren_error *error);

/* Returns a new reference, or NULL. */
warren_message *message_spool_read(const struct message_spool *spool,
                                   const struct spooled_message *spooled, warren_error *error);

/* The caller releases each `message`. */
void message_spool_close(struct message_spool *spool);

#endif
