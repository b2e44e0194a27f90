/*
 * Keeps a body that is over the node's limit in a temporary file instead of in memory. Such a body
 * is refused, but its dead letter must still have it. The file has no name, and is mapped, so the
 * message reads like any other. One thread writes a spool.
 */
#ifndef CORE_SPOOL_H
#define CORE_SPOOL_H

#include "core/message.h"

struct spool {
    bool is_open;
    int descriptor;
};

/*
 * Returns a new message whose body of `size` bytes the caller must fill with spool_append. `limit`
 * is the size that it exceeds. Returns NULL if there is no room for the file.
 */
warren_message *spool_open(struct spool *spool, size_t size, uint32_t limit, warren_error *error);
bool spool_append(struct spool *spool, const void *data, size_t size, warren_error *error);

/* The body lasts as long as its message. A zeroed or closed spool is allowed. */
void spool_close(struct spool *spool);

/* The limit that was given to spool_open, or 0 if the body is in memory. */
static inline uint32_t spool_limit_of(const warren_message *message) {
    return (message->body_owner ? message->body_owner : message)->spool_limit;
}

/*
 * Any thread. Call it after reading a part of a body. If that is spooled, its pages leave the
 * program's resident memory until they are read again.
 */
void spool_evict(const warren_message *message, const void *part, size_t size);

#endif
