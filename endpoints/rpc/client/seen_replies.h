/* Tells a reply from its duplicate, for whatever counts replies. After a lost connection, a worker
 * sends its unconfirmed replies again, and the broker delivers the unacknowledged ones again. The
 * I/O thread owns the set. */
#ifndef ENDPOINTS_RPC_CLIENT_SEEN_REPLIES_H
#define ENDPOINTS_RPC_CLIENT_SEEN_REPLIES_H

#include <warren/message.h>

/* Zero it first. */
struct seen_replies {
    json_t *ids;
};

/* Returns false if an earlier reply had the same text in `header`. A reply without that header is
 * always new, as is one that there is no memory to remember. */
bool seen_replies_add(struct seen_replies *seen, const warren_message *reply, const char *header);

void seen_replies_free(struct seen_replies *seen);

#endif
