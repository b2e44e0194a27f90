/* Remembers which parts of a pack were done when the pack went back to its queue, so that they are
 * not handled again if it returns to this consumer. The I/O thread owns it. */
#ifndef CHANNEL_PACK_PROGRESS_H
#define CHANNEL_PACK_PROGRESS_H

#include "transport/transport.h"

#include <sys/queue.h>

/* Zero it. */
struct pack_progress {
    SLIST_HEAD(, returned_pack) packs; /* Newest first. */
};

/* Returns a flag for each of the `count` parts, all false, for the caller to set. NULL without
 * memory. */
bool *pack_progress_add(struct pack_progress *progress, const struct arrival *pack, size_t count);

/* If it knows a pack with that route and body, it calls `skip` for each part that is done, and
 * forgets it. `skip` may be NULL. */
void pack_progress_take(struct pack_progress *progress, const struct arrival *pack,
                        void (*skip)(void *state, size_t part), void *state);

void pack_progress_clear(struct pack_progress *progress);

#endif
