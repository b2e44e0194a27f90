/* Stores messages to read them again in any order: in memory while they are few, and then in a
 * temporary file that has no name. One thread at a time. */
#ifndef ENDPOINTS_RECEIVE_MESSAGE_STORE_H
#define ENDPOINTS_RECEIVE_MESSAGE_STORE_H

#include "core/message.h"

#include <stdio.h>

/* Zero it to start. */
struct message_store {
    size_t memory_size;
    FILE *file;
    uint64_t file_size;
};

struct stored_message {
    warren_message *message; /* NULL once it is in the file. */
    uint64_t offset;
    size_t size;
};

/* Moves `stored->message`, which is sealed, to the file if the memory is used up. */
bool message_store_add(struct message_store *store, struct stored_message *stored,
                       warren_error *error);

/* Returns a new reference, or NULL. */
warren_message *message_store_read(const struct message_store *store,
                                   const struct stored_message *stored, warren_error *error);

/* The caller releases each `message`. */
void message_store_close(struct message_store *store);

#endif
